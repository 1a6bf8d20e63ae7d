"""Finding the pattern that best explains a change, among closed patterns that FP-growth proposes.

A pattern scores its evidence, which adds up over flows: it gains for each that changed and is charged for each usual
one. So the best pattern takes in every part that changed and no part that did not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flowminer.detect import model
from flowminer.detect.assessment import Suspect, usual_slow_share
from flowminer.detect.comparison import Comparison
from flowminer.detect.model import Change, Floats, Sensitivity
from flowminer.detect.sample import Rows, Sample
from flowminer.mining.miner import mine
from flowminer.mining.transactions import Itemsets, Transactions, count_sets
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Items
from flowminer.schema.table import mixed

_WEIGHT_UNITS = float(1 << 40)  # the miner counts in whole numbers
_LEAST_ROWS = 4  # of a candidate
_LEAST_SLOW_SHARE = 0.02  # of the slow flows
_NEARLY_ENOUGH = (
    0.7  # patterns just too small to page are candidates too, or a broader one would be named in their place
)


class Candidates:
    """The closed patterns of some rows, and the empty one, to be counted in others."""

    def __init__(self, sample: Sample, lines: Sequence[int], rows: Rows, weights: Floats, least: float) -> None:
        self._sample, self._lines = sample, np.array(lines, np.intp)
        self._codes, self._number = sample.frequent(self._lines, rows, weights, least)
        transactions, unit = self._transactions(rows, weights)
        sets = mine(transactions, max(1, int(least / unit)), "closed")
        self.sets = Itemsets.joined([sets, Itemsets.of([[]], [transactions.total])])
        self.counts = self.sets.counts * unit

    def count(self, rows: Rows, weights: Floats) -> Floats:
        transactions, unit = self._transactions(rows, weights)
        counts: Floats = count_sets(self.sets, transactions) * unit
        return counts

    def items(self, index: int) -> Items:
        return self._sample.named(self._codes[self.sets.items[self.sets.starts[index] : self.sets.starts[index + 1]]])

    def _transactions(self, rows: Rows, weights: Floats) -> tuple[Transactions, float]:
        unit = max(float(weights.sum()), 1e-9) / _WEIGHT_UNITS
        starts, items = self._sample.transactions(self._lines, rows, self._number)
        return Transactions(starts, items, np.ceil(weights / unit).astype(np.int64), len(self._codes)), unit


@dataclass(frozen=True)
class Scored:
    """Candidates with their scores, and the same score for any other rows."""

    suspect: Suspect  # with no items yet
    candidates: Candidates
    scores: Floats
    now: Rows
    pool: Rows
    score: Callable[[NDArray[np.bool_], NDArray[np.bool_]], float]  # from masks over `now` and `pool`


@dataclass
class Search:
    """Over some steps of the present."""

    comparison: Comparison
    steps: Rows
    sensitivity: Sensitivity
    encoding: Encoding
    most_rows: int = 6000

    def scored(self, kind: Change, measure: Measure, grade: int = 0, at_least: float = 0.0) -> Scored | None:
        """None if no pattern can have the evidence `at_least`."""
        if not len(self._pool[0]):
            return None
        return self._slowdowns(grade, at_least) if kind == "slow" else self._counts(kind, measure, at_least)

    @cached_property
    def _now(self) -> tuple[Rows, Floats]:
        """Rows, and how many each stands for."""
        sample = self.comparison.sample
        rows = sample.rows_in(self.steps)
        rows = rows[self.comparison.kept(rows)]
        if len(rows) <= self.most_rows:
            return rows, np.ones(len(rows))
        shares = [weights / max(weights.sum(), 1e-9) for weights in (sample[m][rows] for m in sample.measures)]
        chances = np.minimum(1, np.max(shares, axis=0, initial=1 / len(rows)) * self.most_rows)
        kept = mixed(rows) < chances
        return rows[kept], 1 / chances[kept]

    @cached_property
    def _pool(self) -> tuple[Rows, Floats]:
        """Usual rows, and how many of each to expect in these steps."""
        comparison, (rows, strides) = self.comparison, self.comparison.reference.pool
        scales = strides * self._presence[comparison.sample["source"][rows]]
        kept = comparison.kept(rows) & (scales > 0)
        return rows[kept], scales[kept]

    @cached_property
    def _presence(self) -> Floats:
        seconds = self.comparison.seconds()
        presence: Floats = seconds[self.steps].sum(axis=0) / np.maximum(
            seconds[self.comparison.usual].sum(axis=0), 1e-9
        )
        return presence

    @cached_property
    def _lines(self) -> list[int]:
        """The columns that patterns may hold. A field that some source has begun or ceased to fill is left out."""
        comparison, sample = self.comparison, self.comparison.sample
        fields = {column.field for column in sample.columns if column.field in self.encoding.fields}
        changed = {field for field in fields if any(map(len, comparison.fill_changes(field, self.steps)))}
        return [
            line
            for column, line in sample.columns.items()
            if column.field in fields - changed and column.depth < self.encoding.depths
        ]

    def _counts(self, kind: Change, measure: Measure, at_least: float) -> Scored | None:
        sample, factor = self.comparison.sample, self.sensitivity.factor
        (now, strides), (pool, scales) = self._now, self._pool
        seen, usual = sample[measure][now] * strides, sample[measure][pool] * scales
        total, usual_total = float(seen.sum()), float(usual.sum())
        if not self.comparison.has_rates and usual_total:
            usual, usual_total = usual * total / usual_total, total
        least = self.sensitivity.share * (1 if measure == "flows" else model.VOLUME_SHARE) * usual_total

        def evidence(count: Floats, by_rate: Floats) -> Floats:
            rest = usual_total - by_rate
            by_share = np.where(
                rest > 0.02 * usual_total,
                by_rate * (total - count) / np.maximum(rest, 1e-9),
                by_rate if self.comparison.has_rates else count,
            )
            nearer = np.maximum if kind == "surge" else np.minimum
            return model.count_evidence(
                kind, count, nearer(by_rate, by_share) if self.comparison.has_rates else by_share, least, factor
            )

        if kind == "surge":
            smallest = max(
                _NEARLY_ENOUGH * least, at_least / 2, _LEAST_ROWS * float(np.median(seen)) if len(now) else 0
            )
            if not total or total < smallest:
                return None
            candidates = Candidates(sample, self._lines, now, seen, max(smallest, total / 500))
            scores = evidence(candidates.counts, candidates.count(pool, usual))
        else:
            if not usual_total or usual_total < at_least:
                return None
            candidates = self._usual_patterns(
                measure,
                pool,
                usual,
                max(_NEARLY_ENOUGH * least / 2 / usual_total, 2 ** np.floor(np.log2(max(at_least, 1) / usual_total))),
            )
            scores = evidence(candidates.count(now, seen), candidates.counts * usual_total / candidates.counts[-1])

        def score(in_now: NDArray[np.bool_], in_pool: NDArray[np.bool_]) -> float:
            return float(evidence(np.array([seen @ in_now]), np.array([usual @ in_pool]))[0])

        return Scored(Suspect(kind, measure, ()), candidates, scores, now, pool, score)

    def _usual_patterns(self, measure: Measure, pool: Rows, usual: Floats, share: float) -> Candidates:
        comparison, presence = self.comparison, self._presence
        mix = np.round(presence[: comparison.reference.seconds.shape[1]] / presence.max(), 9).tobytes()
        key = ("usual patterns", measure, round(share, 9), mix, tuple(comparison.explained), tuple(self._lines))
        cache = comparison.reference.cache
        if key not in cache:
            if len(cache) > 100:
                cache.clear()
            cache[key] = Candidates(
                comparison.sample, self._lines, pool, usual, max(share, _LEAST_ROWS / len(pool)) * usual.sum()
            )
        known: Candidates = cache[key]
        return known

    def _slowdowns(self, grade: int, at_least: float) -> Scored | None:
        comparison, sample, odds = self.comparison, self.comparison.sample, self.sensitivity.slow_odds
        now, pool = self._now[0], self._pool[0]
        (judged, slow), counts = comparison.grades(now, grade), sample["count"][now]
        smallest = max(_LEAST_ROWS, _LEAST_SLOW_SHARE * float(counts @ slow))
        best_case = float(model.share_evidence(np.ones(1), np.ones(1), model.SLOW_SHARES[grade - 1], odds)[0])
        smallest = max(smallest, at_least / best_case)
        if counts @ slow < smallest:
            return None
        candidates = Candidates(sample, self._lines, now[slow], counts[slow], smallest)
        measured = candidates.count(now[judged], counts[judged])
        if model.share_evidence(candidates.counts, measured, model.SLOW_SHARES[grade - 1], odds).max() < at_least:
            return None
        (was_judged, was_slow), pool_counts = comparison.grades(pool, grade), sample["count"][pool]
        usual = usual_slow_share(
            *(candidates.count(pool[mask], pool_counts[mask]) for mask in (was_slow, was_judged)), grade
        )

        def score(in_now: NDArray[np.bool_], in_pool: NDArray[np.bool_]) -> float:
            share = usual_slow_share(
                *(np.array([pool_counts @ (in_pool & mask)]) for mask in (was_slow, was_judged)), grade
            )
            return float(
                model.share_evidence(*(np.array([counts @ (in_now & mask)]) for mask in (slow, judged)), share, odds)[0]
            )

        scores = model.share_evidence(candidates.counts, measured, usual, odds)
        return Scored(Suspect("slow", "flows", (), grade), candidates, scores, now, pool, score)
