"""Projects sliding windows, and remembers each pane's tally and projection for as long as the pane is in them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from flowminer.projection.catalog import Catalog
from flowminer.projection.projection import Projection
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.schema.columns import concatenate
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import Items, as_values
from flowminer.schema.values import Form, Texts, Values, form_of
from flowminer.windows.panes import Pane
from flowminer.windows.window import Window

Map: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_FEW_ROWS = 20_000  # below this, a call for each pane would cost more than the rows
_MANY_ROWS = 200_000  # worth several threads


@dataclass
class _Known:
    flows: Flows | None  # held only where they are few
    total: int
    rows: int
    tally: Tally | None = None
    projected: Counts | None = None


class Projector:
    def __init__(self, encoding: Encoding, support: Fraction, spread: Map = map) -> None:
        self._encoding, self._error, self._spread = encoding, tally_error(support), spread
        self._known: dict[Pane, _Known] = {}
        self._catalog: Catalog | None = None
        self._span = 0

    def total(self, window: Window) -> int:
        """What supports are shares of. Of a flow that is longer than the window, only that part counts."""
        known = self._known if window.span == self._span else {}
        self._span = window.span
        self._known = {pane: known.get(pane) or self._meet(pane) for pane in window.panes}
        return sum(known.total for known in self._known.values())

    def project(self, window: Window, least: int, also: Iterable[Items] = ()) -> Projection:
        """Keep the items that weigh `least`, and those of some patterns that are to be counted."""
        total, items = self.total(window), [item for items in also for item in items]
        asked = as_values(items)
        texts = {f"{item.high:016x}{item.low:016x}": item.text for item in items if form_of(item.tag) == Form.LONG_TEXT}
        # Where a least count is more than the support asks for, it says how much a tally may forget.
        error = max(self._error, tally_error(Fraction(least, max(least, total))))
        rows = sum(known.rows for known in self._known.values())
        if rows < _FEW_ROWS:
            flows = concatenate([self._flows(pane) for pane in window.panes])
            tally = Tally.of(flows, self._encoding, Fraction(0) if any(p.is_projected for p in window.panes) else error)
            catalog = Catalog(
                np.concatenate([tally.candidates(max(least, tally.slack + 1)), asked]),
                self._encoding,
                tally.texts,
                texts,
            )
            return Projection(catalog, catalog.project(flows))
        tally = self._tally(error)
        if tally.slack >= least:  # the panes were tallied for other windows
            for known in self._known.values():
                known.tally = None
            tally = self._tally(error)
        # Only a thinned pane's weight, which is an estimate, can lift the slack to the threshold.
        wanted = np.concatenate([tally.candidates(max(least, tally.slack + 1)), asked])
        catalog = self._catalog_for(wanted, tally.candidates(max(least // 2, tally.slack + 1)), tally.texts, texts)

        def project(pane: Pane) -> Counts:
            known = self._known[pane]
            counts = known.projected or catalog.project(self._flows(pane))
            if known.projected is None and 8 * len(counts.keys) < known.rows:
                known.projected = Counts(counts.keys.copy(), counts.counts)
            return counts

        return Projection(
            catalog, Counts.merged(list((self._spread if rows > _MANY_ROWS else map)(project, window.panes)))
        )

    def _meet(self, pane: Pane) -> _Known:
        flows, total = pane.minable(self._span), pane.total(self._encoding.weight)
        if "duration" in flows.numbers or pane.is_projected:
            total = flows.total(self._encoding.weight) if self._encoding.weight != "flows" else total
        known = _Known(flows if len(flows) < _FEW_ROWS else None, total, len(flows))
        if known.flows is None:
            known.tally = Tally.of(flows, self._encoding, Fraction(0) if pane.is_projected else self._error)
        return known

    def _flows(self, pane: Pane) -> Flows:
        flows = self._known[pane].flows
        return pane.minable(self._span) if flows is None else flows

    def _catalog_for(self, wanted: Values, nearly: Values, *texts: Texts) -> Catalog:
        """Items that are not needed change no result. So the last catalog serves, with the panes projected onto it,
        for as long as it lacks none and holds few needless ones."""
        old = self._catalog
        if old is not None and (old.find(wanted) >= 0).all() and len(old) <= len(wanted) + len(nearly):
            return old
        kept = wanted[:0] if old is None else nearly[old.find(nearly) >= 0]
        self._catalog = Catalog(np.concatenate([wanted, kept]), self._encoding, *texts)
        for known in self._known.values():
            known.projected = None
        return self._catalog

    def _tally(self, error: Fraction) -> Tally:
        tallies: Sequence[Tally] = []
        for pane, known in self._known.items():
            known.tally = known.tally or Tally.of(
                self._flows(pane), self._encoding, Fraction(0) if pane.is_projected else error
            )
            tallies = [*tallies, known.tally]
        return Tally.merged(tallies)
