"""The present beside the past, less the flows that are already explained: what a pattern had and should have had."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flowminer.detect.reference import Reference
from flowminer.detect.sample import Mask, Rows
from flowminer.records import Floats
from flowminer.schema.fields import Field, field_named
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Items

LEAST_REST = 0.02  # of all traffic: less than that beside a pattern says nothing of its share
_STEADYING_ROWS = 10
_TELLING_ROWS, _MOSTLY_FILLED = 10, 0.5
_MOST_LACKING = 0.2  # of a source's usual rows: a usual level is then too low by so much, which is far from a surge


@dataclass(frozen=True)
class Trace:
    """A pattern's measure in every step."""

    seen: Floats
    by_rate: Floats  # expected from its usual rate in the sources that are present
    by_share: Floats  # expected from the rest of the traffic
    total: Floats  # of all traffic
    usual_total: Floats
    seconds: Floats  # that the step covers of the pattern's sources
    squares: Floats  # the sum of its rows' squared weights, which is the variance that chance alone gives it
    noise: Floats  # the part of that which is due to sampling
    mix: Floats  # the part of it that is in each source


@dataclass
class Comparison:
    reference: Reference
    now: int  # steps after this time, which a lagging source has not reached, are left out
    has_rates: bool  # otherwise only shares are judged
    explained: Sequence[Items] = ()
    # Slow flows are as many as ever, so they hide only slowness, and only up to their own grade.
    explained_slow: Sequence[tuple[Items, int]] = ()
    within: Items = ()  # only the flows of this pattern are judged
    new_steps: int = 0  # the last of the sample, which have not been judged before
    _totals: dict[Measure, tuple[Floats, Floats]] = field(default_factory=dict, init=False)
    _traces: dict[tuple[Items, Measure], Trace] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.sample, self.learned = self.reference.sample, self.reference.learned

    @cached_property
    def present(self) -> Rows:
        """Its steps in order."""
        steps = np.arange(self.reference.steps, len(self.sample.at))
        steps = steps[np.argsort(self.sample.at[steps], kind="stable")]
        return steps[self.sample.at[steps] <= self.now]

    @cached_property
    def usual(self) -> Mask:
        return np.append(self.reference.usual, np.zeros(len(self.sample.at) - self.reference.steps, np.bool_))

    @cached_property
    def measures(self) -> list[Measure]:
        """Those that can be judged. One that a source has lately begun to report has no usual level yet."""
        rows = self.sample.sums("rows")[self.usual]

        def is_new(measure: Measure) -> bool:
            sums = self.sample.sums(measure)
            lacking = (rows * (sums[self.usual] == 0)).sum(axis=0)
            return bool((sums.any(axis=0) & (lacking > _TELLING_ROWS + _MOST_LACKING * rows.sum(axis=0))).any())

        return [measure for measure in self.sample.measures if measure == "flows" or not is_new(measure)]

    @cached_property
    def _unexplained(self) -> Mask | None:
        patterns = [*self.explained, *self.reference.set_aside]
        if self.within:
            return self.sample.outside(patterns) & ~self.sample.outside([self.within])
        return self.sample.outside(patterns) if patterns else None

    def kept(self, rows: Rows) -> Mask:
        """Which of these rows are judged."""
        kept: Mask = self.learned[self.sample["source"][rows]]
        return kept if self._unexplained is None else kept & self._unexplained[rows]

    def rows(self, items: Items) -> Rows:
        rows = self.sample.matching(items)
        return rows[self.kept(rows)]

    def grades(self, rows: Rows, grade: int) -> tuple[Mask, Mask]:
        """Which of these rows can be judged at a grade of slowness, and which reach it."""
        grades = self.reference.grades(rows)
        judged = grades >= 0
        if patterns := [items for items, explained_grade in self.explained_slow if explained_grade >= grade]:
            judged &= self.sample.outside(patterns)[rows]
        return judged, judged & (grades >= grade)

    def seconds(self, fields: Sequence[Field] = ()) -> Floats:
        """For each step and source. A source that fills a field in none of a step's rows is absent for that field."""
        seconds: Floats = self.sample.seconds * self.learned
        for each in self.sample.sometimes_missing.intersection(fields):
            seconds = seconds * ~self.sample.unfilled(each)
        return seconds

    def fill_changes(self, wanted: Field, steps: Rows, telling: int = _TELLING_ROWS) -> tuple[list[int], list[int]]:
        """The sources that have ceased to fill a field in these steps, and those that have begun to."""
        sample = self.sample
        if wanted not in sample.sometimes_missing:
            return [], []
        rows, filled = sample.sums("rows") * self.learned, sample.filled(wanted)
        now, usual = (filled[some].sum(axis=0) / np.maximum(rows[some].sum(axis=0), 1) for some in (steps, self.usual))
        ceased = (now == 0) & (usual * rows[steps].sum(axis=0) >= telling) & (usual >= _MOSTLY_FILLED)
        before_first = (rows * (np.cumsum(filled, axis=0) == 0))[self.usual].sum(axis=0)
        is_new = (usual == 0) | (before_first > _MOST_LACKING * rows[self.usual].sum(axis=0))
        begun = (now > 0) & is_new & (now * rows[self.usual].sum(axis=0) >= telling)
        return np.flatnonzero(ceased).tolist(), np.flatnonzero(begun).tolist()

    def totals(self, measure: Measure) -> tuple[Floats, Floats]:
        """Of all judged traffic: its sum in each step, and its usual rate in each source."""
        if measure not in self._totals:
            sample, sums = self.sample, self.sample.sums(measure) * self.learned
            if self._unexplained is not None:
                left_out = np.flatnonzero(~self._unexplained)
                sums = np.maximum(
                    0, sums - sample.per_step_and_source(left_out, sample[measure][left_out]) * self.learned
                )
            self._totals[measure] = sums.sum(axis=1), self._rates(sums, self.seconds([field_named(measure)]))
        return self._totals[measure]

    def trace(self, items: Items, measure: Measure) -> Trace:
        if (items, measure) not in self._traces:
            self._traces[items, measure] = self._trace(items, measure)
        return self._traces[items, measure]

    def _trace(self, items: Items, measure: Measure) -> Trace:
        sample, rows = self.sample, self.rows(items)
        fields = [field_named(item.field) for item in items]
        weights, seconds = sample[measure][rows], self.seconds([*fields, field_named(measure)])
        sums = sample.per_step_and_source(rows, weights) * (seconds > 0)
        rates, (total, total_rates) = self._rates(sums, seconds), self.totals(measure)
        seen, by_rate, usual_total = (
            sums.sum(axis=1),
            seconds @ rates,
            self.seconds([field_named(measure)]) @ total_rates,
        )
        # Its sources count by what it usually has in them, and by what it has there now.
        lately = self.present[sample.at[self.present] > self.now - 600_000]
        mix = rates + sums[lately].sum(axis=0) / np.maximum(seconds[lately].sum(axis=0), 1)
        mix = mix if mix.any() else total_rates.copy()
        mix /= max(mix.sum(), 1e-30)
        own_seconds = seconds @ mix
        usual_rest = np.maximum(usual_total - by_rate, 0)
        steadying = _STEADYING_ROWS * max(sample.mean_weight(measure), 1e-9)
        by_share = by_rate * (total - seen + steadying) / (usual_rest + steadying)
        by_share = np.where(usual_rest > LEAST_REST * usual_total, by_share, by_rate if self.has_rates else seen)
        squares = sample.per_step(rows, weights**2)
        noise = sample.per_step(
            rows, weights**2 * (1 - sample["count"][rows] / np.maximum(sample["flows"][rows], 1e-9))
        )
        if measure != "flows" and sample["duration"][rows].max(initial=0) > 0:
            seen = self._spread(rows, weights, own_seconds)
        return Trace(
            seen,
            by_rate if self.has_rates else by_share,
            by_share,
            total,
            usual_total,
            own_seconds,
            squares,
            noise,
            mix,
        )

    def _rates(self, sums: Floats, seconds: Floats) -> Floats:
        covered = seconds[self.usual].sum(axis=0)
        rates: Floats = (sums * (seconds > 0))[self.usual].sum(axis=0) / np.maximum(covered, 1e-9)
        return rates

    def _spread(self, rows: Rows, weights: Floats, seconds: Floats) -> Floats:
        """A long flow is reported when it ends or times out. Its volume counts at its own rate for as long again, so
        that what a router reports every two minutes is steady, as it was on the wire."""
        sample = self.sample
        order = np.argsort(sample.at, kind="stable")
        ends = np.empty(len(order))
        ends[order] = np.cumsum(seconds[order])
        steps = sample["step"][rows]
        lengths = np.maximum(sample["duration"][rows] / 1000, seconds[steps])
        rows_kept = seconds[steps] > 0
        starts, lengths, rates = (
            (ends - seconds)[steps][rows_kept],
            lengths[rows_kept],
            (weights / np.maximum(lengths, 1e-9))[rows_kept],
        )
        edges = np.concatenate([starts, starts + lengths, [0.0]])
        by_time = np.argsort(edges, kind="stable")
        edges, rate = edges[by_time], np.cumsum(np.concatenate([rates, -rates, [0.0]])[by_time])
        volume = np.append(0, np.cumsum(np.diff(edges) * rate[:-1]))
        spread: Floats = np.maximum(0, np.interp(ends, edges, volume) - np.interp(ends - seconds, edges, volume))
        return spread
