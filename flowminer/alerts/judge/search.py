"""Finding the pattern that best explains a change, among closed patterns mined by FP-growth.

A pattern scores what it gains over its expected count, less a charge for its usual flows. The score adds up
over flows, so the best pattern takes in every part that changed and no part that did not.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.judge.naming import ENDS, asks, both_ways, most_specific, names_somebody, replies
from flowminer.alerts.judge.rules import Change, Horizon, Margins
from flowminer.alerts.judge.scene import Floats, Scene
from flowminer.alerts.judge.steps import COLUMNS, Rows, depth_of, field_of, matching
from flowminer.mining.miner import mine
from flowminer.mining.transactions import Itemsets, Transactions, count_sets
from flowminer.projection.projection import Items, as_items
from flowminer.schema.columns import evenly, recode, sum_by_code
from flowminer.schema.encoding import Encoding
from flowminer.schema.values import ERSPAN_IP, FIELDS

Matrix = NDArray[np.int32]

# A narrower pattern that keeps so much of the best score is the better name: if it names somebody, or at all.
_AS_GOOD, _JUST_AS_GOOD = 0.9, 0.99
_MOST_HOSTS, _MOSTLY = 2, 0.8
_NEARLY_ALL = 0.9
_NEARLY_ENOUGH = 0.7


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
        swing = scene.swing(horizon.length).to_stand_out(one_host=False) if kind != "slow" else 0
        self._least_rows = max(margins.flows, swing * (2 if kind == "drop" else 1)) * sampled

    def best(self, explained: Sequence[Items]) -> Suspect | None:
        suspect = self._best(explained, somebody=False)
        if suspect is None or self.kind != "surge" or names_somebody(suspect.items):
            return suspect
        # A probe or a port gains all that passes through it. If one or two hosts account for that, they are the cause.
        gain, rest = self._gain(suspect.items, explained), list(explained)
        hosts: list[Suspect] = []
        while len(hosts) < _MOST_HOSTS and (host := self._best(rest, somebody=True)):
            hosts.append(host)
            rest += both_ways(host.items)
            if self._gain(suspect.items, rest) <= (1 - _MOSTLY) * gain:
                return hosts[0]
        return suspect

    def _sides(self, explained: Sequence[Items]) -> tuple[Rows, Matrix, Matrix, NDArray[np.float32]]:
        """The rows of the present with their items, and the items and rtts of the pool."""
        scene, reference, rows = self.scene, self.scene.reference, self._rows
        now, pool, pool_rtt = scene.present.items.take(rows, axis=1), reference.pool, reference.pool_rtt
        if not explained:
            return rows, now, pool, pool_rtt
        kept, usual = scene.unexplained(now, explained), scene.unexplained(pool, explained)
        return rows[kept], now.compress(kept, 1), pool.compress(usual, 1), pool_rtt[usual]

    def _count(self, rows: Matrix, pattern: Items) -> int:
        return len(matching(rows, self.scene.baseline.coded(pattern)))

    def _gain(self, pattern: Items, explained: Sequence[Items]) -> float:
        _, now, pool, _ = self._sides(explained)
        count, usual = (np.array([self._count(rows, pattern)], np.float64) for rows in (now, pool))
        return float((count - self._expected(count, usual, now, pool))[0])

    def _best(self, explained: Sequence[Items], somebody: bool) -> Suspect | None:
        rows, now, pool, pool_rtt = self._sides(explained)
        # Patterns just too small to page are candidates too, or a broader one would be named in their place.
        least = _NEARLY_ENOUGH * max(self._least_rows, self.margins.share * len(rows), self.margins.evidence / 2)
        if not pool.shape[1] or not self._columns:
            return None
        if self.kind == "surge":
            scored = self._surges(now, pool, least)
        elif self.kind == "drop":
            scored = self._drops(now, pool, max(least / 2, self.margins.evidence * 0.75), tuple(explained))
        else:
            judged, slow = (mask[rows] for mask in self.scene.slowness)
            scored = self._slowdowns(now.compress(judged, 1), slow[judged], pool, pool_rtt, least / 2)
        items = None if scored is None else self._choose(*scored, somebody)
        return None if items is None else self._named(items, now, pool)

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
        candidates = self._mine(now.compress(slow, 1), max(least * _NEARLY_ENOUGH, self.margins.evidence / 3))
        count, measured = candidates.sets.counts, candidates.count(now)
        # By its definition, up to a tenth of usual flows are slow.
        odds = self.margins.slow_odds**0.7 / 9
        if not (count > measured * odds / (1 + odds)).any():
            return None
        judged, was_slow = self.scene.reference.slowness(pool, pool_rtt)
        usual_slow, usual_other = (candidates.count(pool.compress(rows, 1)) for rows in (was_slow, judged & ~was_slow))
        own_odds = odds * np.maximum(1, 9 * (usual_slow + 1) / (usual_other + 9))
        return candidates, count - measured * own_odds / (1 + own_odds)

    def _choose(self, candidates: _Candidates, scores: Floats, somebody: bool) -> Items | None:
        keys = self.scene.baseline.table.keys
        named: dict[Items, float] = {}
        for index in sorted(np.flatnonzero(scores > 0).tolist(), key=lambda index: -scores[index]):
            if named and scores[index] < _AS_GOOD * max(named.values()):
                break
            items = as_items(keys[candidates.codes(index)].tolist())
            if not somebody or names_somebody(items):
                named[items] = scores[index]
        if not named:
            return None
        best = max(named, key=lambda items: (named[items], items))

        def merit(items: Items) -> tuple[int, int, float, Items]:
            named_hosts = sum(names_somebody((item,)) for item in items)  # a host comes with its prefix, so counts more
            return named_hosts, len(items) if named[items] >= _JUST_AS_GOOD * named[best] else 0, named[items], items

        return most_specific(max((items for items in named if set(best) <= set(items)), key=merit))

    def _named(self, items: Items, now: Matrix, pool: Matrix) -> Suspect:
        count = self._count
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
