"""How much the network's total usually swings. What is an event in a data centre is noise in an office."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flowminer.alerts.judge.baseline import HOUR
from flowminer.alerts.judge.steps import Ints, Mask

_LATELY = 2 * HOUR
_BURSTY = 0.15  # of the total, by which it typically strays
_BURSTY_MIX = 0.05  # of the total, by which the hosts together stray from their shares
_HOST_STRAYS, _CROWD_STRAYS = 3.0, 2.0  # a change must be so many times what the total strays by
_BUSY_QUANTILE = 0.9
_LEAST_WINDOWS = 6  # with fewer, a shorter length has to tell
_GRIDS = 4  # of windows, so that a burst on an edge is seen whole in one of them
# A second difference of independent totals has 6 times their variance, and the median of its square is 0.455 of that.
_MEDIAN_TO_VARIANCE = 1 / (6 * 0.455)


@dataclass(frozen=True)
class Swing:
    """Of the total over one length of time, in flows."""

    strays: float  # beyond chance and trend; a median, so that a job now and then does not count
    busy: float  # the total at a busy moment
    bursty: bool

    @staticmethod
    def of(age: Ints, total: Ints, usable: Mask, length: int, step: int) -> Swing:
        bends, totals, ages = [], [], []
        for grid in range(_GRIDS):
            window = (age + grid * length // _GRIDS) // length
            sums, spoilt = np.bincount(window, total)[1:-1], np.bincount(window, ~usable)[1:-1] > 0
            # Three empty windows say nothing: it is night, or the input was down.
            sound = np.flatnonzero(~(spoilt[2:] | spoilt[1:-1] | spoilt[:-2]) & (sums[2:] + sums[1:-1] + sums[:-2] > 0))
            bends.append(np.diff(sums, 2)[sound])
            totals.append((sums[2:] + sums[1:-1] + sums[:-2])[sound] / 3)
            ages.append(sound * length)
        bend, mean, old = (np.concatenate(parts) for parts in (bends, totals, ages))
        if len(bend) < _LEAST_WINDOWS * _GRIDS and length >= 2 * step:
            shorter = length // step // 2 * step
            known = Swing.of(age, total, usable, shorter, step)
            return Swing(known.strays * length / shorter, known.busy * length / shorter, known.bursty)
        if not len(bend):
            return Swing(0.0, 0.0, bursty=False)
        lately = old <= old.min() + _LATELY

        def strays(chosen: Mask | slice) -> tuple[float, float]:
            typical = float(np.median(mean[chosen]))
            return max(0.0, float(np.median(bend[chosen] ** 2)) * _MEDIAN_TO_VARIANCE - typical) ** 0.5, typical

        # An office is calm at night, but it is an office again in the morning.
        spans = [strays(lately), strays(mean >= np.median(mean))]
        bursty = any(stray > _BURSTY * typical for stray, typical in spans)
        busy = max(float(np.quantile(mean[chosen], _BUSY_QUANTILE)) for chosen in (lately, slice(None)))
        return Swing(max(stray for stray, _ in spans) if bursty else spans[0][0], busy, bursty)

    def with_mix(self, of_hosts: Ints, flows: float, steps: int) -> Swing:
        """Without event time the total says little, and in panes of rows nothing. How the busiest sources' shares
        swing tells an office then. `of_hosts` has their sampled rows in each step, and last those of all the rest."""
        steps = max(1, min(steps, len(of_hosts) // _LEAST_WINDOWS))
        counts = np.add.reduceat(of_hosts, np.arange(0, len(of_hosts), steps))
        rows = np.maximum(counts.sum(1, keepdims=True), 1)
        shares = counts[:, :-1] / rows
        if len(shares) < 3 or not shares.size:
            return self
        chance = float(np.median((shares * (1 - shares) / rows).sum(1)))
        # Two clusters that deliver in turn differ from one window to the next, but not from the one after.
        spread = min(float(np.median(((shares[lag:] - shares[:-lag]) ** 2).sum(1))) / 2 for lag in (1, 2))
        strays = max(0.0, spread - chance) ** 0.5
        if strays <= _BURSTY_MIX:
            return self
        busy = float(np.quantile(shares.max(1), _BUSY_QUANTILE))
        return Swing(max(self.strays, strays * flows), max(self.busy * self.bursty, busy * flows), bursty=True)

    def to_stand_out(self, one_host: bool) -> float:
        """The least change that is news. Where hosts come and go, one must be as busy as all at a busy moment."""
        if one_host:
            return max(_HOST_STRAYS * self.strays, self.busy if self.bursty else 0.0)
        return _CROWD_STRAYS * self.strays if self.bursty else 0.0
