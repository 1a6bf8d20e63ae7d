"""Scoring the patterns that may explain a change.

A pattern scores its evidence, which adds up over flows: it gains for each that changed and is charged for each usual
one. So the best pattern takes in every part that changed and no part that did not.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowminer.detect import model
from flowminer.detect.assessment import Suspect
from flowminer.detect.candidates import Candidates
from flowminer.detect.comparison import LEAST_REST, Comparison
from flowminer.detect.model import Change, Sensitivity
from flowminer.detect.sample import Mask, Rows
from flowminer.records import Floats
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Measure

NEARLY_ALL = 0.9  # an item that so many of the usual flows have says nothing
_LEAST_ROWS = 4  # of a candidate
_LEAST_SHARE, _LEAST_SLOW_SHARE = 0.002, 0.02  # of the flows that are mined
# Patterns just too small to page are candidates too, or a broader one would be named in their place.
_NEARLY_ENOUGH = 0.7


@dataclass(frozen=True)
class Scored:
    """Candidates with their scores, and the same score for any other rows."""

    suspect: Suspect  # with no items yet
    candidates: Candidates
    scores: Floats
    now: Rows
    pool: Rows
    score: Callable[[Mask, Mask], float]  # from masks over `now` and `pool`


@dataclass
class Search:
    """Over some steps of the present, on at most about `most_rows` of them and as many usual ones."""

    comparison: Comparison
    steps: Rows
    encoding: Encoding
    most_rows: int
    held_to: list[int]  # gets the length of each search's patterns, where they had to be shortened

    def scored(
        self, kind: Change, measure: Measure, grade: int, sensitivity: Sensitivity, at_least: float
    ) -> Scored | None:
        """None if no pattern can have the evidence `at_least`."""
        if not len(self._pool[0]):
            return None
        if kind == "slow":
            return self._slowdowns(grade, sensitivity.slow_odds, at_least)
        return self._counts(kind, measure, sensitivity, at_least)

    @cached_property
    def _rows(self) -> Rows:
        rows = self.comparison.sample.rows_in(self.steps)
        return rows[self.comparison.kept(rows)]

    @cached_property
    def _counts_by_grade(self) -> Floats:
        grades = self.comparison.reference.grades(self._rows)
        gross = np.flatnonzero(grades > 1)
        return np.asarray(np.bincount(grades[gross], self.comparison.sample["count"][self._rows[gross]]), np.float64)

    @cached_property
    def _now(self) -> tuple[Rows, Floats]:
        """Rows, and how many each stands for."""
        return self.comparison.sample.some(self._rows, self.most_rows)

    @cached_property
    def _pool(self) -> tuple[Rows, Floats]:
        """Usual rows, and how many of each to expect in these steps."""
        comparison, (rows, strides) = self.comparison, self.comparison.reference.pool(self.most_rows)
        scales = strides * self._presence[comparison.sample["source"][rows]]
        kept = comparison.kept(rows) & (scales > 0)
        return rows[kept], scales[kept]

    @cached_property
    def _presence(self) -> Floats:
        seconds = self.comparison.seconds()
        usual = np.maximum(seconds[self.comparison.usual].sum(axis=0), 1e-9)
        presence: Floats = seconds[self.steps].sum(axis=0) / usual
        return presence

    @cached_property
    def _lines(self) -> Rows:
        """The columns that patterns may hold. A field that some source has begun or ceased to fill is left out."""
        comparison, sample = self.comparison, self.comparison.sample
        fields = {
            f for f in sample.fields if f in self.encoding.fields and not any(comparison.fill_changes(f, self.steps))
        }
        wanted = (
            line
            for column, line in sample.columns.items()
            if column.field in fields and column.depth < self.encoding.depths
        )
        return np.fromiter(wanted, np.intp)

    def _mined(self, rows: Rows, weights: Floats, least: float) -> Candidates:
        candidates = Candidates(
            self.comparison.sample,
            self._lines,
            rows,
            weights,
            least,
            self.comparison.reference.common_codes(NEARLY_ALL),
        )
        self.held_to += filter(None, [candidates.held_to])
        return candidates

    def _counts(self, kind: Change, measure: Measure, sensitivity: Sensitivity, at_least: float) -> Scored | None:
        sample, has_rates = self.comparison.sample, self.comparison.has_rates
        (now, strides), (pool, scales) = self._now, self._pool
        seen, usual = sample[measure][now] * strides, sample[measure][pool] * scales
        total, usual_total = float(seen.sum()), float(usual.sum())
        if not has_rates and usual_total:
            usual, usual_total = usual * total / usual_total, total
        least = sensitivity.least_share(measure) * usual_total

        def evidence(count: Floats, by_rate: Floats) -> Floats:
            rest = usual_total - by_rate
            by_share = by_rate * (total - count) / np.maximum(rest, 1e-9)
            by_share = np.where(rest > LEAST_REST * usual_total, by_share, by_rate if has_rates else count)
            expected = model.nearer(kind, by_rate, by_share) if has_rates else by_share
            return model.count_evidence(kind, count, expected, least, sensitivity.factor)

        if kind == "surge":
            smallest = max(
                _NEARLY_ENOUGH * least, at_least / 2, _LEAST_SHARE * total, _LEAST_ROWS * seen.min(initial=total)
            )
            if not 0 < smallest <= total:
                return None
            candidates = self._mined(now, seen, smallest)
            scores = evidence(candidates.counts, candidates.count(pool, usual))
        else:
            if not 0 < usual_total >= at_least:
                return None
            telling = 2 ** np.floor(np.log2(max(at_least, 1) / usual_total))  # rounded, so that it seldom changes
            candidates = self._usual_patterns(measure, usual, max(_NEARLY_ENOUGH * least / usual_total, telling))
            scores = evidence(candidates.count(now, seen), candidates.counts * usual_total / candidates.counts[-1])

        def score(in_now: Mask, in_pool: Mask) -> float:
            return float(evidence(np.array([seen[in_now].sum()]), np.array([usual[in_pool].sum()]))[0])

        return Scored(Suspect(kind, measure, ()), candidates, scores, now, pool, score)

    def _usual_patterns(self, measure: Measure, usual: Floats, share: float) -> Candidates:
        comparison, pool = self.comparison, self._pool[0]
        mix = np.round(self._presence[comparison.learned] / self._presence.max(), 9).tobytes()
        key = (
            "usual patterns",
            measure,
            round(share, 9),
            mix,
            tuple(comparison.explained),
            self._lines.tobytes(),
            self.most_rows,
        )
        least = max(share, _LEAST_ROWS / len(pool)) * float(usual.sum())
        return comparison.reference.cached(key, lambda: self._mined(pool, usual, least))

    def _slowdowns(self, grade: int, odds: float, at_least: float) -> Scored | None:
        comparison, sample, least_share = self.comparison, self.comparison.sample, model.SLOW_SHARES[grade - 1]
        # Grossly slow flows are few, so all of them are looked at, however small a part of the traffic they are.
        now, pool = self._rows if grade > 1 else self._now[0], self._pool[0]
        best_case = float(model.share_evidence(np.ones(1), np.ones(1), least_share, odds)[0])
        if grade > 1 and self._counts_by_grade[grade:].sum() < at_least / best_case:
            return None
        (judged, slow), counts = comparison.grades(now, grade), sample["count"][now]
        all_slow = float(counts[slow].sum())
        if all_slow < (smallest := max(_LEAST_ROWS, _LEAST_SLOW_SHARE * all_slow, at_least / best_case)):
            return None
        candidates = self._mined(now[slow], counts[slow], smallest)
        measured = candidates.count(now[judged], counts[judged])
        if model.share_evidence(candidates.counts, measured, least_share, odds).max() < at_least:
            return None
        (was_judged, was_slow), pool_counts = comparison.grades(pool, grade), sample["count"][pool]

        def evidence(slow: Floats, measured: Floats, slow_before: Floats, measured_before: Floats) -> Floats:
            return model.share_evidence(
                slow, measured, model.usual_slow_share(slow_before, measured_before, grade), odds
            )

        def score(in_now: Mask, in_pool: Mask) -> float:
            sums = [counts[in_now & mask].sum() for mask in (slow, judged)]
            sums += [pool_counts[in_pool & mask].sum() for mask in (was_slow, was_judged)]
            return float(evidence(*np.array(sums)[:, None])[0])

        before = [candidates.count(pool[mask], pool_counts[mask]) for mask in (was_slow, was_judged)]
        scores = evidence(candidates.counts, measured, before[0], before[1])
        return Scored(Suspect("slow", "flows", (), grade), candidates, scores, now, pool, score)
