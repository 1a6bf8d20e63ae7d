"""Where flows meet the miner: projected rows as weighted transactions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from flowminer.config import Config
from flowminer.mining.kinds import Kind
from flowminer.mining.miner import mine
from flowminer.mining.transactions import Hierarchy, Itemsets, Transactions, count_sets, needed
from flowminer.projection.catalog import Catalog
from flowminer.projection.tally import Counts, Tally
from flowminer.schema.encoding import Encoding, item_text
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import ordered
from flowminer.schema.values import Values
from flowminer.windows.panes import Pane

Item: TypeAlias = tuple[int, int, int]
Items: TypeAlias = tuple[Item, ...]  # a pattern, in a form that outlives any table
Map: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_TALLY_ERROR = Fraction(1, 5)  # of the support: more would let needless items through, less would remember them


def as_items(rows: Iterable[Sequence[int]]) -> Items:
    return tuple(sorted((tag, high, low) for tag, high, low in rows))


def as_values(items: Iterable[Sequence[int]]) -> Values:
    return np.array(list(items), np.uint64).reshape(-1, 3)


def as_pattern(items: Items) -> dict[str, str]:
    return ordered(dict(item_text(*item) for item in items))


def tally_error(support: Fraction) -> Fraction:
    return support * _TALLY_ERROR


def least_count(config: Config, total: int) -> int:
    return max(needed(config.support, total), config.min_count or 1)


class Projection:
    def __init__(self, catalog: Catalog, rows: Counts) -> None:
        self.catalog, self.rows = catalog, len(rows.counts)
        self.transactions = Transactions.from_matrix(catalog.matrix(rows), rows.counts, len(catalog))
        self.hierarchy = None if catalog.encoding.exact else Hierarchy(catalog.parent)

    def mine(self, least: int, kind: Kind = "maximal") -> Itemsets:
        return mine(self.transactions, least, kind, hierarchy=self.hierarchy)

    def largest(self, sets: Itemsets, most: int) -> list[tuple[Items, int]]:
        """The sets of the highest counts; ties go by their items."""
        if len(sets) > most:
            sets = sets.where(sets.counts >= np.partition(sets.counts, -most)[-most])
        ranked = sorted(sets, key=lambda found: (-found[1], found[0]))[:most]
        return [(as_items(self.catalog.items[list(numbers)].tolist()), count) for numbers, count in ranked]

    def counts(self, patterns: Sequence[Items]) -> list[int]:
        """Of patterns whose items were asked for; one that the encoding no longer makes counts 0."""
        if not patterns or not len(self.catalog):
            return [0] * len(patterns)
        numbers = self.catalog.find(as_values(item for items in patterns for item in items))
        starts = np.cumsum([0, *map(len, patterns)])
        counts = count_sets(Itemsets(starts, numbers.clip(0), np.zeros(len(patterns), np.int64)), self.transactions)
        known: list[int] = (counts * (np.minimum.reduceat(numbers, starts[:-1]) >= 0)).tolist()
        return known


class Projector:
    """Projects windows, and remembers each pane's tally and projection for as long as the pane is in them."""

    def __init__(self, encoding: Encoding, support: Fraction, spread: Map = map) -> None:
        self._encoding, self._error, self._spread = encoding, tally_error(support), spread
        self._tallies: dict[str, Tally] = {}
        self._catalog: Catalog | None = None
        self._projected: dict[str, Counts] = {}

    def project(self, panes: Sequence[Pane], least: int, also: Iterable[Items] = ()) -> Projection:
        """Keep the items that occur `least` times, and those of some patterns that are to be counted."""
        # Where a least count is more than the support asks for, it says how much a tally may forget.
        error = max(self._error, tally_error(Fraction(least, max(least, sum(pane.total for pane in panes)))))
        tally = self._tally(panes, error)
        if tally.slack >= least:  # the panes were tallied for other windows
            self._tallies = {}
            tally = self._tally(panes, error)
        asked = as_values(item for items in also for item in items)
        # Only a thinned pane's weight, which is an estimate, can lift the slack to the threshold.
        wanted = np.concatenate([tally.candidates(max(least, tally.slack + 1)), asked])
        rows = sum(len(pane.minable) for pane in panes)
        if rows < 20_000:  # the calls would cost more than the rows
            catalog = Catalog(wanted, self._encoding)
            return Projection(catalog, catalog.project(_as_one(panes)))
        catalog = self._catalog_for(wanted, tally.candidates(max(least // 2, tally.slack + 1)))

        def project(pane: Pane) -> Counts:
            if pane.name in self._projected:
                return self._projected[pane.name]
            rows = catalog.project(pane.minable)
            return Counts(rows.keys.copy(), rows.counts * pane.stride)

        parts = list((self._spread if rows > 200_000 else map)(project, panes))
        self._projected = {
            pane.name: part for pane, part in zip(panes, parts, strict=True) if 8 * len(part.keys) < len(pane.minable)
        }
        return Projection(catalog, Counts.merged(parts))

    def _catalog_for(self, wanted: Values, nearly: Values) -> Catalog:
        """Items that are not needed change no result. So the last catalog serves, with the panes projected onto it,
        for as long as it lacks none and holds few needless ones."""
        old = self._catalog
        if old is not None and (old.find(wanted) >= 0).all() and len(old) <= len(wanted) + len(nearly):
            return old
        kept = wanted[:0] if old is None else nearly[old.find(nearly) >= 0]
        self._catalog, self._projected = Catalog(np.concatenate([wanted, kept]), self._encoding), {}
        return self._catalog

    def _tally(self, panes: Sequence[Pane], error: Fraction) -> Tally:
        self._tallies = {
            pane.name: self._tallies.get(pane.name) or Tally.of(pane.minable, self._encoding, error).scaled(pane.stride)
            for pane in panes
        }
        return Tally.merged(list(self._tallies.values()))


def _as_one(panes: Sequence[Pane]) -> Flows:
    parts = [pane.minable for pane in panes]
    offsets = np.cumsum([0, *(len(part.values) for part in parts)], dtype=np.int32)
    lengths = [len(part) for part in parts]
    codes = np.concatenate([part.codes for part in parts], axis=1) + np.repeat(offsets[:-1], lengths)
    weight = np.repeat([pane.stride for pane in panes], lengths)
    if any(part.weight is not None for part in parts):
        weight *= np.concatenate(
            [np.ones(len(part), np.int64) if part.weight is None else part.weight for part in parts]
        )
    return Flows(codes, np.concatenate([part.values for part in parts]), None, weight)
