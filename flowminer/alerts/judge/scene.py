"""One slide as the judge sees it: the present beside the past, less the flows that are already explained."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.judge.baseline import Baseline
from flowminer.alerts.judge.reference import Reference
from flowminer.alerts.judge.rules import Change
from flowminer.alerts.judge.steps import Ints, Mask, Steps, matching
from flowminer.alerts.judge.swing import Swing
from flowminer.projection.projection import Items

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Trace:
    """A pattern in every step, in sampled rows. For `slow`, its slow rows and its other measured rows."""

    hits: Ints
    others: Ints


def window_sums(values: Floats | Ints | Mask, starts: NDArray[np.intp]) -> Floats:
    """For each step, the sum from the step at its entry in `starts` up to itself."""
    running = np.concatenate([[0.0], np.cumsum(values)])
    sums: Floats = running[1:] - running[starts]
    return sums


class Scene:
    def __init__(self, baseline: Baseline, reference: Reference, step: int, lump: int | None, has_rates: bool) -> None:
        self.step = step
        self.baseline, self.reference, self.lump, self.has_rates = baseline, reference, lump, has_rates
        self.past, self.present = reference.past, Steps.joined(baseline.present)

    def _both(self, name: str) -> Ints:
        return np.concatenate([getattr(self.past, name), getattr(self.present, name)])

    @cached_property
    def at(self) -> Ints:
        return self._both("at")

    @cached_property
    def end(self) -> Ints:
        return self._both("end")

    @cached_property
    def span(self) -> Ints:
        return self._both("span")

    @cached_property
    def total(self) -> Ints:
        return self._both("total")

    @cached_property
    def scale(self) -> Floats:
        """Flows that one sampled row of each step stands for."""
        return self.total / np.maximum(self._both("sizes"), 1)

    @cached_property
    def clean(self) -> Mask:
        """The steps of the past outside incidents that have ended."""
        return np.concatenate([self.reference.clean, np.zeros(len(self.present), np.bool_)])

    @cached_property
    def age(self) -> Ints:
        """How long before the last step each ended. Lumps count as evenly spaced."""
        return np.arange(len(self.at))[::-1] * self.lump if self.lump else self.at[-1] - self.at

    def within(self, length: int) -> Mask:
        """The steps of the present that are younger than `length`."""
        return self.age[len(self.past) :] < length

    def window_starts(self, length: int) -> NDArray[np.intp]:
        return np.searchsorted(-self.age, -self.age - length, side="right")

    def swing(self, length: int) -> Swing:
        memo, key = self.reference.memo, ("swing", length, self.lump, self.step, self.has_rates)
        if key not in memo:
            age, calm = self.age[: len(self.past)], self.reference.calm
            usable = calm if 3 * calm.sum() > len(calm) else np.ones_like(calm)
            memo[key] = Swing.of(age - age[-1], self.past.total, usable, length, self.lump or self.step)
            if not self.has_rates:
                steps = length // (self.lump or self.step)
                flows = float(np.median(self.past.total)) * steps
                memo[key] = memo[key].with_mix(self.reference.busiest_sources[usable], flows, steps)
        known: Swing = memo[key]
        return known

    @cached_property
    def slowness(self) -> tuple[Mask, Mask]:
        """Which rows of the present can be judged by their rtt, and which of them are slow."""
        if not (measured := self.present.rtt >= 0).any():
            return measured, measured
        judged, slow = self.reference.slowness(self.present.items, self.present.rtt)
        judged[self.reference.repeats_of_strangers(self.present)] = False
        return judged, slow & judged

    def unexplained(self, items: NDArray[np.int32], explained: Iterable[Items]) -> Mask:
        kept = np.ones(items.shape[1], np.bool_)
        for pattern in explained:
            kept[matching(items, self.baseline.coded(pattern))] = False
        return kept

    def trace(self, kind: Change, items: Items, explained: Sequence[Items], tried: Sequence[Items] = ()) -> Trace:
        """Explained flows count for nothing. Those already tried are not the pattern's, but are traffic still."""
        hits, others = [], []
        for steps in (self.past, self.present):
            rows = matching(steps.items, self.baseline.coded(items))
            rest = steps.sizes
            if explained:
                kept = self.unexplained(steps.items, explained)
                rows, rest = rows[kept[rows]], rest - steps.per_step(np.flatnonzero(~kept))
            if tried:
                rows = rows[self.unexplained(steps.items.take(rows, axis=1), tried)]
            if kind == "slow":
                if steps is self.present:
                    judged, slow = (mask[rows] for mask in self.slowness)
                else:
                    judged, slow = self.reference.slowness(steps.items.take(rows, axis=1), steps.rtt[rows])
                rows, rest = rows[slow], steps.per_step(rows[judged])
            hits.append(steps.per_step(rows))
            others.append(rest - hits[-1])
        return Trace(np.concatenate(hits), np.concatenate(others))
