"""What a pattern had at this time of day on earlier days."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from flowminer.detect.baseline import OLD_STEP
from flowminer.detect.naming import holds, share_a_host
from flowminer.detect.reference import Episode
from flowminer.detect.sample import Mask, Rows, Sample
from flowminer.records import Floats
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Items
from flowminer.schema.times import DAY, MINUTE

_LEEWAY = 30 * MINUTE  # people are only so punctual
_ALIKE = 1.5  # a day is like this one if its total was within so many times
_DEVIATIONS = 1.5  # of sampling error are taken off what a thin sample shows


class Season:
    def __init__(self, days: Sample, now: int, episodes: Sequence[Episode]) -> None:
        self._days, self._episodes = days, episodes
        # For each step near this time of day, its window: twice the days ago, and one more if it is the later half.
        ago, within = np.divmod(now + _LEEWAY - (days.at - OLD_STEP // 2), DAY)
        self._near = (within < 2 * _LEEWAY) & (ago > 0)
        self._window = np.where(self._near, 2 * ago + (within < _LEEWAY), 0).clip(0, 99)
        self._seconds = days.seconds.max(axis=1, initial=0)

    def highest(self, items: Items, measure: Measure) -> float:
        """The highest rate of any earlier day."""
        rates, samples, known = self._rates(items, measure)
        sure = rates * (1 - _DEVIATIONS / np.sqrt(np.maximum(samples, _DEVIATIONS**2)))
        return float(sure[known].max(initial=0))

    def lowest(self, items: Items, measure: Measure) -> float:
        """The rate to which it falls on most days, or infinity if there are too few."""
        rates, samples, known = self._rates(items, measure)
        days = known.all(axis=1)
        typical = self._days[measure].mean() / (OLD_STEP / 1000) if days.any() else 0
        high = rates * (1 + _DEVIATIONS / np.sqrt(np.maximum(samples, 1))) + typical
        return float(np.median(high[days].min(axis=1))) if days.sum() >= 2 else np.inf

    def days_like(self, rate: float) -> Mask:
        """The earlier days on which all flows had about this rate. There are none unless last week's is among them."""
        rates, _, known = self._rates((), "flows")
        alike: Mask = known.all(axis=1) & (rates[:, 0] < _ALIKE * rate) & (rate < _ALIKE * rates[:, 0])
        return alike if alike[7] and alike.sum() >= 2 else np.zeros_like(alike)

    def rows_of(self, days: Mask) -> Rows:
        return np.flatnonzero((self._near & days[self._window // 2])[self._days["step"]])

    def least_share(self, items: Items, days: Mask) -> float:
        """The share of flows that it had even on the weakest of these days."""
        (rates, _, known), (totals, _, _) = self._rates(items, "flows"), self._rates((), "flows")
        days = days & known.all(axis=1)
        return float((rates[days] / np.maximum(totals[days], 1e-9)).min()) if days.sum() >= 2 else 0.0

    def _rates(self, items: Items, measure: Measure) -> tuple[Floats, Floats, Mask]:
        """For each day and half of its window: the rate, the rows that it rests on, and whether it is known."""
        days, usable = self._days, self._near.copy()
        for episode in self._episodes:
            is_own = holds(episode.items, items) or share_a_host(episode.items, items)
            if (
                episode.kind != "slow"
                and (episode.alerted or episode.end is None)
                and is_own
                and (episode.items or not episode.accepted)
            ):
                first, last = (days.at - OLD_STEP, days.at)
                if episode.accepted:
                    usable &= last > episode.start
                else:
                    usable &= (last <= episode.start) | (first >= (episode.end or 1 << 62))
        rows = days.matching(items) if usable.any() else np.empty(0, np.intp)
        rows = rows[usable[days["step"][rows]]]
        windows = self._window[days["step"][rows]]
        weights = days[measure][rows]
        seen, squares = (np.bincount(windows, x, 100).reshape(-1, 2) for x in (weights, weights**2))
        seconds = np.bincount(self._window, self._seconds * usable, 100).reshape(-1, 2)
        return seen / np.maximum(seconds, 1), seen**2 / np.maximum(squares, 1e-9), seconds >= OLD_STEP / 2000
