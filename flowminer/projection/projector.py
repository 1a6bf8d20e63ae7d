"""Projects sliding windows, and remembers each pane's tally and projection for as long as the pane is in them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flowminer.projection.catalog import Catalog
from flowminer.projection.numbering import Codes, Numbering
from flowminer.projection.projection import Projection
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows, Measure
from flowminer.schema.patterns import Items, as_values
from flowminer.schema.values import Form, Texts, Values, form_of
from flowminer.windows.panes import Pane
from flowminer.windows.window import Window

Map: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_FEW_ROWS = 20_000  # below this, finding the rare items would cost more than mining with them
_ITEMS_A_CELL = 2  # of the window: a numbering with more starts anew, as the miner has some work for each item
_MANY_ROWS = 200_000  # worth several threads
_LEAST_SAVING = 8  # a pane's projection is kept if it has so many times fewer rows than the pane


def total_within(pane: Pane, weight: Measure, span: int) -> int:
    """What the pane adds to the total of a window. Of a flow that is longer than the window, only that part counts."""
    durations = (part.flows.numbers["duration"] for part in pane.parts if "duration" in part.flows.numbers)
    if weight == "flows" or all(duration.max(initial=0) <= span for duration in durations):
        return pane.total(weight)
    return pane.minable(span).total(weight)


@dataclass
class _Known:
    total: int
    rows: int
    flows: Flows | None  # held only where they are few
    tally: Tally | None = None
    projected: Counts | None = None  # onto the projector's catalog
    numbered: tuple[Codes, NDArray[np.int64]] | None = None  # by the projector's numbering, with the weights


class Projector:
    def __init__(self, encoding: Encoding, support: Fraction, spread: Map = map) -> None:
        self._encoding, self._support, self._spread = encoding, support, spread
        self._known: dict[Pane, _Known] = {}
        self._catalog: Catalog | None = None
        self._numbering = Numbering(encoding)
        self._span = 0

    def total(self, window: Window) -> int:
        """What supports are shares of."""
        known = self._known if window.span == self._span else {}
        self._span = window.span
        self._known = {pane: known.get(pane) or self._meet(pane) for pane in window.panes}
        return sum([known.total for known in self._known.values()])

    def project(self, window: Window, least: int, also: Iterable[Items] = ()) -> Projection:
        """Keep the items that weigh `least`, and those of some patterns that are to be counted."""
        total, rows = self.total(window), sum([known.rows for known in self._known.values()])
        if rows < _FEW_ROWS or window.panes[0].is_projected:
            return self._onto_all_items(rows)
        items = [item for items in also for item in items]
        texts = {f"{item.high:016x}{item.low:016x}": item.text for item in items if form_of(item.tag) == Form.LONG_TEXT}
        tally = self._tally(max(tally_error(self._support), error_for(least, total)))
        if 2 * tally.slack >= least:  # the panes were tallied for other windows, or thinning has made them heavier
            for known in self._known.values():
                known.tally = None
            tally = self._tally(error_for(least, tally.total))
        wanted = np.concatenate([tally.candidates(least), as_values(items)])
        catalog = self._catalog_for(wanted, tally.candidates((least + 1) // 2), tally.texts, texts)

        def project(pane: Pane) -> Counts:
            known = self._known[pane]
            counts = known.projected or catalog.project(self._flows(pane))
            if known.projected is None and _LEAST_SAVING * len(counts.keys) < known.rows:
                known.projected = Counts(counts.keys.copy(), counts.counts)
            return counts

        each = self._spread if rows > _MANY_ROWS else map
        return Projection.onto(catalog, Counts.merged(list(each(project, window.panes))))

    def _onto_all_items(self, rows: int) -> Projection:
        """With no tally, only the rows of a new pane need any work before the miner's."""
        if is_new := len(self._numbering) > (most := _ITEMS_A_CELL * rows * len(self._encoding.fields)):
            self._numbering = Numbering(self._encoding, min(most, len(self._numbering)))
        codes, weights = [], []
        for pane, known in self._known.items():
            if is_new or known.numbered is None or pane.is_projected:
                flows = self._flows(pane)
                known.numbered = self._numbering.add_rows(flows), flows.number(self._encoding.weight)
            codes.append(known.numbered[0])
            weights.append(known.numbered[1])
        return Projection(self._numbering, np.concatenate(codes, axis=1), np.concatenate(weights))

    def _meet(self, pane: Pane) -> _Known:
        weight, is_held = self._encoding.weight, pane.kept < _FEW_ROWS and not pane.is_projected
        total = pane.total(weight) if weight == "flows" else pane.derived(total_within, weight, self._span)
        return _Known(total, pane.kept, pane.minable(self._span) if is_held else None)

    def _flows(self, pane: Pane) -> Flows:
        flows = self._known[pane].flows
        return pane.minable(self._span) if flows is None else flows

    def _tally(self, error: Fraction) -> Tally:
        tallies = []
        for pane, known in self._known.items():
            known.tally = known.tally or Tally.of(self._flows(pane), self._encoding, error)
            tallies.append(known.tally)
        return Tally.merged(tallies)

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


def error_for(least: int, total: int) -> Fraction:
    """The share of the total that a tally may forget, if it is to find the items that weigh `least`."""
    return tally_error(Fraction(least, max(least, total)))
