"""Where flows meet the miner: projected rows as weighted transactions."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from flowminer.mining.kinds import Kind
from flowminer.mining.miner import mine
from flowminer.mining.transactions import Hierarchy, Itemsets, Transactions, count_sets
from flowminer.projection.catalog import Catalog
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import Items, as_values


class Projection:
    def __init__(self, catalog: Catalog, rows: Counts) -> None:
        self.catalog, self.rows = catalog, len(rows.counts)
        self.transactions = Transactions.from_matrix(catalog.matrix(rows), rows.counts, len(catalog))
        self.hierarchy = None if catalog.encoding.exact else Hierarchy(catalog.parent)

    @staticmethod
    def of(flows: Flows, encoding: Encoding, least: int) -> Projection:
        """Onto the items that weigh `least`."""
        tally = Tally.of(flows, encoding, tally_error(Fraction(least, max(least, flows.total(encoding.weight)))))
        catalog = Catalog(tally.candidates(least), encoding, tally.texts)
        return Projection(catalog, catalog.project(flows))

    def mine(self, least: int, kind: Kind = "maximal") -> Itemsets:
        return mine(self.transactions, least, kind, hierarchy=self.hierarchy)

    def largest(self, sets: Itemsets, most: int) -> list[tuple[Items, int]]:
        """The sets of the highest counts; ties go by their items."""
        if len(sets) > most:
            sets = sets.where(sets.counts >= np.partition(sets.counts, -most)[-most])
        ranked = sorted(sets, key=lambda found: (-found[1], found[0]))[:most]
        used = sorted({number for numbers, _ in ranked for number in numbers})
        items = dict(zip(used, self.catalog.named(used), strict=True))
        return [(tuple(items[number] for number in numbers), count) for numbers, count in ranked]

    def counts(self, patterns: Sequence[Items]) -> list[int]:
        """Of patterns whose items were asked for; one that the encoding no longer makes counts 0."""
        if not patterns or not len(self.catalog):
            return [0] * len(patterns)
        numbers = self.catalog.find(as_values(item for items in patterns for item in items))
        starts = np.cumsum([0, *map(len, patterns)])
        counts = count_sets(Itemsets(starts, numbers.clip(0), np.zeros(len(patterns), np.int64)), self.transactions)
        known: list[int] = (counts * (np.minimum.reduceat(numbers, starts[:-1]) >= 0)).tolist()
        return known
