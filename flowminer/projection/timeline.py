"""Some flows over time: their measures and their rtt in each of some equal steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowminer.records import Floats
from flowminer.schema.columns import sum_by_code
from flowminer.schema.fields import RTT
from flowminer.schema.flows import MEASURES, Flows, Measure
from flowminer.schema.times import HOUR, SECOND

# An rtt is counted in a bin that is 2% wide. The bins hold any unit from nanoseconds to seconds; the first is for 0.
_BINS_AN_OCTAVE, _LOWEST_OCTAVE, _OCTAVES = 32, -24, 64
_BINS = _BINS_AN_OCTAVE * _OCTAVES
_USUAL = (5, 50, 95)  # percentiles of the steps
_LEAST_GAPS = 3  # fewer may have a large common divisor by chance


class Steps(NamedTuple):
    start: int
    length: int
    number: int

    @property
    def end(self) -> int:
        return self.start + self.length * self.number


class Usual(NamedTuple):
    low: float
    middle: float
    high: float

    @staticmethod
    def of(levels: Floats, estimated: bool = False) -> Usual | None:
        """Nine in ten of these lie between `low` and `high`. NaN is no level."""
        known = levels[~np.isnan(levels)]
        if not len(known):
            return None
        usual = Usual(*np.percentile(known, _USUAL).tolist())
        # A sample that misses whole steps has a median far too low, but the right mean.
        return usual._replace(middle=float(known.mean())) if estimated and not usual.low else usual


@dataclass(frozen=True, eq=False)
class Timeline:
    steps: Steps
    sums: NDArray[np.int64]  # shape (measures, steps)
    rtt_bins: NDArray[np.int64]  # flows, by step and bin

    @staticmethod
    def empty(steps: Steps) -> Timeline:
        sums, bins = (np.zeros(shape, np.int64) for shape in ((len(MEASURES), steps.number), (steps.number, _BINS)))
        return Timeline(steps, sums, bins)

    def add(self, flows: Flows) -> None:
        """Rows outside its steps are left out."""
        assert flows.time is not None
        start, length, number = self.steps
        flows = flows.where((flows.time >= start) & (flows.time < self.steps.end))
        assert flows.time is not None
        steps = ((flows.time - start) // length).astype(np.int32)
        for sums, measure in zip(self.sums, MEASURES, strict=True):
            if measure == "flows" or measure in flows.numbers:
                sums += sum_by_code(steps, flows.weights(measure), number)
        if RTT in flows.fields:
            with np.errstate(divide="ignore", invalid="ignore"):
                octaves = np.log2(flows.values[:, 2].view(np.float64)) - _LOWEST_OCTAVE
            bins = (
                np.rint(np.nan_to_num(octaves).clip(0, _OCTAVES) * _BINS_AN_OCTAVE).clip(0, _BINS - 1).astype(np.int32)
            )
            measured, weights = flows.column(RTT) != 0, flows.weights("flows")
            cells = (steps * _BINS + bins[flows.column(RTT)])[measured]
            np.add.at(self.rtt_bins.reshape(-1), cells, 1 if weights is None else weights[measured])

    def total(self, measure: Measure) -> int:
        return int(self.sums[MEASURES.index(measure)].sum())

    def rates(self, measure: Measure) -> Floats:
        """A second."""
        rates: Floats = self.sums[MEASURES.index(measure)] * (SECOND / self.steps.length)
        return rates

    def rtts(self, percentile: float, together: bool = False) -> Floats:
        """Of each step, or of all `together`; NaN where no flow has one."""
        below = np.cumsum(self.rtt_bins.sum(axis=0, keepdims=True) if together else self.rtt_bins, axis=1)
        bins = (below < below[:, -1:] * percentile / 100).sum(axis=1)
        return np.where(below[:, -1] > 0, (bins > 0) * 2.0 ** (bins / _BINS_AN_OCTAVE + _LOWEST_OCTAVE), np.nan)

    def coarser(self, times: int) -> Timeline:
        """With steps so many times as long, and the same end."""
        number, length = self.steps.number // times, self.steps.length * times
        firsts = self.steps.number - times * np.arange(number, 0, -1)
        sums, bins = np.add.reduceat(self.sums, firsts, axis=1), np.add.reduceat(self.rtt_bins, firsts)
        return Timeline(Steps(self.steps.end - number * length, length, number), sums, bins)


def interval_of(times: NDArray[np.int64]) -> int:
    """Of some rows of one series. Those of a stamped file all have one time, so a level needs so long a step."""
    gaps = np.diff(np.unique(times))
    return min(int(np.gcd.reduce(gaps)), HOUR) if len(gaps) >= _LEAST_GAPS else 1
