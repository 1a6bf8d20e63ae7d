"""Where flows meet the miner: projected rows as weighted transactions."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from flowminer.mining.kinds import Kind
from flowminer.mining.miner import mine
from flowminer.mining.transactions import Hierarchy, Itemsets, count_sets
from flowminer.projection.catalog import Catalog
from flowminer.projection.numbering import Codes, Numbering
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import Items, as_values


class Projection:
    def __init__(self, numbering: Numbering, codes: Codes, weights: NDArray[np.int64]) -> None:
        self.numbering, self.rows = numbering, len(weights)
        self.transactions = numbering.transactions(codes, weights)
        self.hierarchy = None if numbering.encoding.exact else Hierarchy(numbering.parent)

    @staticmethod
    def onto(catalog: Catalog, rows: Counts) -> Projection:
        return Projection(catalog, catalog.flows(rows).codes, rows.counts)

    @staticmethod
    def of(flows: Flows, encoding: Encoding, least: int) -> Projection:
        """Onto the items that weigh `least`."""
        tally = Tally.of(flows, encoding, tally_error(Fraction(least, max(least, flows.total(encoding.weight)))))
        catalog = Catalog(tally.candidates(least), encoding, tally.texts)
        return Projection.onto(catalog, catalog.project(flows))

    def mine(self, least: int, kind: Kind = "maximal") -> Itemsets:
        return mine(self.transactions, least, kind, hierarchy=self.hierarchy)

    def largest(self, sets: Itemsets, most: int) -> list[tuple[Items, int]]:
        """The sets of the highest counts; ties go by their items."""
        if len(sets) > most:
            sets = sets.where(sets.counts >= np.partition(sets.counts, -most)[-most])
        items, bounds = self.numbering.named(sets.items.tolist()), pairwise(sets.starts.tolist())
        patterns = [tuple(sorted(items[start:stop])) for start, stop in bounds]
        return [
            (pattern, -count) for count, pattern in sorted(zip((-sets.counts).tolist(), patterns, strict=True))[:most]
        ]

    def counts(self, patterns: Sequence[Items]) -> list[int]:
        """Of patterns whose items were asked for; one that the encoding no longer makes counts 0."""
        if not patterns:
            return []
        numbers = self.numbering.find(as_values(item for items in patterns for item in items))
        starts = np.array([0, *accumulate(map(len, patterns))])
        counts: list[int] = count_sets(
            Itemsets(starts, numbers, np.zeros(len(patterns), np.int64)), self.transactions
        ).tolist()
        return counts
