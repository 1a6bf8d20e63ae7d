"""Finding the pattern that best explains a change, among closed patterns mined by FP-growth.

A pattern scores what it gains over its expected count, less a charge for its usual flows. The score adds up
over flows, so the best pattern takes in every part that changed and no part that did not.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.judge.naming import ENDS, asks, most_specific, replies
from flowminer.alerts.judge.rules import Change, Horizon, Margins
from flowminer.alerts.judge.scene import Floats, Scene
from flowminer.alerts.judge.steps import COLUMNS, depth_of, field_of, matching
from flowminer.alerts.projection import Items, as_items
from flowminer.formats.values import ERSPAN_IP, FIELDS
from flowminer.items.columns import evenly, recode, sum_by_code
from flowminer.items.encoding import Encoding
from flowminer.mining.miner import mine
from flowminer.mining.transactions import Itemsets, Transactions, count_sets

Matrix = NDArray[np.int32]

_AS_GOOD = 0.9  # of the best score: a narrower pattern that keeps this much is the better name
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Suspect:
    items: Items
    answered: bool  # about as many flows go the other way


class _Candidates:
    """The closed patterns of some rows, to be counted in others."""

    def __init__(self, rows: Matrix, columns: Sequence[int], least: int, codes: int, everything: bool) -> None:
        self._columns = columns
        counts = sum_by_code(rows[columns], None, codes)
        self._codes = np.flatnonzero(counts[1:] >= least) + 1
        # Codes that are newer than these candidates fall on the last entry.
        self._number = np.full(codes + 1, -1, np.int32)
        self._number[self._codes] = np.arange(len(self._codes))
        self.sets = mine(self._transactions(rows), least, "closed")
        if everything:
            self.sets = Itemsets.joined([self.sets, Itemsets.of([[]], [rows.shape[1]])])

    def _transactions(self, rows: Matrix) -> Transactions:
        numbers = recode(np.minimum(rows[self._columns], np.int32(len(self._number) - 1)), self._number)
        return Transactions.from_matrix(numbers.T, np.ones(rows.shape[1], np.int64), len(self._codes))

    def count(self, rows: Matrix) -> Floats:
        return count_sets(self.sets, self._transactions(rows)).astype(np.float64)

    def codes(self, index: int) -> NDArray[np.intp]:
        return self._codes[self.sets.items[self.sets.starts[index] : self.sets.starts[index + 1]]]


class Search:
    """For one kind of change over one horizon."""

    def __init__(
        self, scene: Scene, kind: Change, horizon: Horizon, margins: Margins, encoding: Encoding, most_rows: int
    ) -> None:
        self.scene, self.kind, self.margins = scene, kind, margins
        self._columns = [
            column
            for column, (field, depth) in enumerate(COLUMNS)
            if FIELDS[field] in encoding.fields and depth < encoding.depths
        ]
        steps = scene.within(horizon.length)
        self._rows = scene.present.in_proportion(steps, most_rows)
        self._most_rows = most_rows
        sampled = len(self._rows) / scene.present.total[steps].sum()
        # Rows to expect now for each row of the pool, if rates have not changed.
        self._at_usual_rate = scene.reference.row_rate * horizon.length * sampled
        self._least_rows = margins.flows * sampled

    def best(self, explained: Sequence[Items]) -> Suspect | None:
        scene, reference = self.scene, self.scene.reference
        rows = self._rows
        now, pool, pool_rtt = scene.present.items.take(rows, axis=1), reference.pool, reference.pool_rtt
        if explained:
            kept, usual = scene.unexplained(now, explained), scene.unexplained(pool, explained)
            rows, now, pool, pool_rtt = rows[kept], now.compress(kept, 1), pool.compress(usual, 1), pool_rtt[usual]
        least = max(self._least_rows, self.margins.share * len(rows), self.margins.evidence / 2)
        if not pool.shape[1] or not self._columns:
            return None
        if self.kind == "surge":
            scored = self._surges(now, pool, least)
        elif self.kind == "drop":
            scored = self._drops(now, pool, max(least / 2, self.margins.evidence * 0.75), tuple(explained))
        else:
            judged, slow = (mask[rows] for mask in scene.slowness)
            scored = self._slowdowns(now.compress(judged, 1), slow[judged], pool, pool_rtt, least / 2)
        if scored is None or not (scored[1] > 0).any():
            return None
        return self._named(self._choose(*scored), now, pool)

    def _mine(self, rows: Matrix, least: float) -> _Candidates:
        return _Candidates(
            rows, self._columns, int(np.ceil(least)), len(self.scene.baseline.table), self.kind == "slow"
        )

    def _expected(self, count: Floats, usual: Floats, now: Matrix, pool: Matrix) -> Floats:
        """What the rest of the traffic and, with event time, the clock lead one to expect: whichever is nearer."""
        rest = pool.shape[1] - usual
        by_share = np.where(rest > 0.02 * pool.shape[1], usual * (now.shape[1] - count) / np.maximum(rest, 1), count)
        if not self.scene.has_rates:
            return by_share
        nearer = np.maximum if self.kind == "surge" else np.minimum
        expected: Floats = nearer(by_share, usual * self._at_usual_rate)
        return expected

    def _surges(self, now: Matrix, pool: Matrix, least: float) -> tuple[_Candidates, Floats] | None:
        if now.shape[1] < least:
            return None
        candidates = self._mine(now, least)
        count = candidates.sets.counts.astype(np.float64)
        expected = self._expected(count, candidates.count(pool), now, pool)
        return candidates, (count - self.margins.factor**0.5 * expected) * (count - expected >= least)

    def _drops(
        self, now: Matrix, pool: Matrix, least: float, explained: tuple[Items, ...]
    ) -> tuple[_Candidates, Floats] | None:
        if now.shape[1] < least / 4:
            return None
        memo, key = self.scene.reference.memo, ("drop", explained, self.margins, tuple(self._columns))
        if key not in memo:
            rows = pool.take(evenly(pool.shape[1], self._most_rows), axis=1)
            candidates = self._mine(rows, max(self.margins.share / 2 * rows.shape[1], self.margins.evidence / 2))
            memo[key] = candidates, candidates.count(pool)
        candidates, usual = memo[key]
        count = candidates.count(now)
        expected = self._expected(count, usual, now, pool)
        return candidates, (expected / self.margins.factor**0.75 - count) * (expected - count >= least)

    def _slowdowns(
        self, now: Matrix, slow: NDArray[np.bool_], pool: Matrix, pool_rtt: NDArray[np.float32], least: float
    ) -> tuple[_Candidates, Floats] | None:
        if slow.sum() < least:
            return None
        candidates = self._mine(now.compress(slow, 1), max(least, self.margins.evidence / 2))
        count, measured = candidates.sets.counts, candidates.count(now)
        # By its definition, up to a tenth of usual flows are slow.
        odds = self.margins.slow_odds**0.7 / 9
        if not (count > measured * odds / (1 + odds)).any():
            return None
        judged, was_slow = self.scene.reference.slowness(pool, pool_rtt)
        usual_slow, usual_other = (candidates.count(pool.compress(rows, 1)) for rows in (was_slow, judged & ~was_slow))
        own_odds = odds * np.maximum(1, 9 * (usual_slow + 1) / (usual_other + 9))
        return candidates, count - measured * own_odds / (1 + own_odds)

    def _choose(self, candidates: _Candidates, scores: Floats) -> Items:
        keys = self.scene.baseline.table.keys
        good = np.flatnonzero(scores >= _AS_GOOD * scores.max())
        named = {as_items(keys[candidates.codes(index)].tolist()): scores[index] for index in good}
        best = set(max(named, key=lambda items: (named[items], items)))

        def ends(items: Items) -> int:
            return sum(field_of(item) in (*ENDS, ERSPAN_IP) for item in items)

        narrower = [items for items in named if best <= set(items)]
        return most_specific(max(narrower, key=lambda items: (ends(items), named[items], items)))

    def _named(self, items: Items, now: Matrix, pool: Matrix) -> Suspect:
        def count(rows: Matrix, pattern: Items) -> int:
            return len(matching(rows, self.scene.baseline.coded(pattern)))

        # An item that nearly every flow has says nothing, unless it is a host or the only address.
        for item in sorted(items, key=depth_of, reverse=True):
            rest = tuple(other for other in items if other != item)
            located = any(field_of(other) in (*ENDS, ERSPAN_IP) for other in rest)
            needed = field_of(item) in ENDS and (depth_of(item) == 0 or not located)
            vacuous = count(pool, (item,)) >= _NEARLY_ALL * pool.shape[1]
            if rest and vacuous and not needed and count(now, items) >= _NEARLY_ALL * count(now, rest):
                items = rest
        back = replies(items)
        if back is None:
            return Suspect(items, answered=False)
        rows = pool if self.kind == "drop" else now
        answered = count(rows, back) >= 0.6 * count(rows, items)
        turn = answered and self.kind != "slow" and asks(back) and not asks(items)
        return Suspect(back if turn else items, answered)
