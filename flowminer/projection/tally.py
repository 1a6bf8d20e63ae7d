"""The first pass of mining: finding the items that may be frequent, in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.columns import sum_by_code
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable, RowTable
from flowminer.schema.values import Texts, Values, texts_of

_ERROR = Fraction(1, 5)  # of the support: more would let needless items through, less would remember them


def tally_error(support: Fraction) -> Fraction:
    return support * _ERROR


@dataclass(frozen=True, eq=False)
class Counts:
    """Keys with a count each: items here, and projected rows in the second pass."""

    keys: Values
    counts: NDArray[np.int64]

    @staticmethod
    def merged(parts: Sequence[Counts]) -> Counts:
        parts = [part for part in parts if len(part.keys)] or [
            Counts(np.empty((0, 3), np.uint64), np.empty(0, np.int64))
        ]
        table = RowTable(parts[0].keys.shape[1], max(len(part.keys) for part in parts))
        codes = table.add(np.concatenate([part.keys for part in parts]))
        counts = np.concatenate([part.counts for part in parts])
        return Counts(table.keys, sum_by_code(codes, counts, len(table)))

    def above(self, floor: int) -> Counts:
        kept = np.flatnonzero(self.counts > floor)
        return Counts(self.keys.take(kept, axis=0), self.counts[kept])


@dataclass(frozen=True, eq=False)
class Tally:
    """Lossy counts: an item's true count is at least its count here and at most `slack` more.

    Rare items are forgotten as they come, so a flood of spoofed addresses takes no room. The slack stays
    within `error` of the total, and the second pass counts the candidates exactly.
    """

    items: Counts
    total: int
    slack: int
    texts: Texts = field(default_factory=dict)

    @staticmethod
    def of(flows: Flows, encoding: Encoding, error: Fraction) -> Tally:
        total, weights = flows.total(encoding.weight), flows.weights(encoding.weight)
        slack = int(total * error / 2)  # the other half is for merging
        chosen = [field in encoding.fields for field in flows.fields]
        of_value = sum_by_code(flows.codes if all(chosen) else flows.codes[chosen], weights, len(flows.values))
        levels, nested = [], encoding.with_prefixes(flows.values)

        def counted(places: NDArray[np.intp], depth: int) -> NDArray[np.bool_]:
            """Returns which of these values are in a rare item."""
            table = KeyTable(min(len(places), 1 << 16) if depth == 0 else 0)
            codes = table.add(encoding.items(flows.values.take(places, axis=0), depth))
            counts = sum_by_code(codes, of_value[places], len(table))
            levels.append(Counts(table.keys[1:], counts[1:]).above(slack))
            counts[0] = slack + 1
            return (counts <= slack).take(codes)

        # Widest first: the hosts of a rare prefix are rare, and need no table.
        for depth in reversed(range(1, encoding.depths)):
            is_rare = counted(nested, depth)
            of_value[nested[is_rare]], nested = 0, nested[~is_rare]
        counted(np.flatnonzero(of_value), 0)
        keys = np.concatenate([level.keys for level in levels])
        items = Counts(keys, np.concatenate([level.counts for level in levels]))
        return Tally(items, total, slack, texts_of(keys, flows.texts))

    @staticmethod
    def merged(parts: Sequence[Tally], error: Fraction = Fraction(0)) -> Tally:
        """The tally of all the parts' flows, which forgets more where `error` leaves room."""
        items = Counts.merged([part.items for part in parts])
        total, slack = sum(part.total for part in parts), sum(part.slack for part in parts)
        room = max(0, int(total * error) - slack)
        items = Counts(items.keys, items.counts - room).above(0)
        return Tally(items, total, slack + room, texts_of(items.keys, *(part.texts for part in parts)))

    def candidates(self, least: int) -> Values:
        """Every item that occurs `least` times, and a few that nearly do."""
        assert least > self.slack, "a forgotten item might be frequent"
        return self.items.above(least - self.slack - 1).keys
