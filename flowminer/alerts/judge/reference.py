"""What is derived from the past once, and used on every slide until the past changes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.judge.baseline import HOUR, Baseline
from flowminer.alerts.judge.rules import Change
from flowminer.alerts.judge.steps import COLUMNS, Mask, Rows, Steps, matching
from flowminer.alerts.projection import Items
from flowminer.formats.values import DST_IP, SRC_IP

USUAL_SPAN = HOUR  # a pattern's usual level is its mean over so much of the past
_POOL_ROWS = 24_000
_NORM_ROWS = 60_000
_LEAST_READINGS = 8
_SLOW_QUANTILE = 0.9
_SLOW_FACTOR = 1.5  # times the median, so that a very steady path is not slow at the first wobble
_NORM_COLUMNS = [COLUMNS.index(column) for column in ((DST_IP, 0), (DST_IP, 1), (DST_IP, 2), (SRC_IP, 0))]


@dataclass(frozen=True)
class Episode:
    """An incident's interval, which is not usual; or, once it is accepted, the start of what is."""

    kind: Change
    items: Items
    start: int
    end: int | None  # None while it fires
    accepted: bool = False

    def unusual(self, at: NDArray[np.int64]) -> Mask:
        if self.accepted:
            return at <= self.start
        return (at > self.start) & (at <= (at.max(initial=0) if self.end is None else self.end))


def last_span(span: NDArray[np.int64], chosen: Mask, length: int) -> Mask:
    """The latest of the chosen steps that together cover `length`."""
    later = np.cumsum((span * chosen)[::-1])[::-1] - span
    within: Mask = chosen & (later < length)
    return within


class Reference:
    def __init__(self, baseline: Baseline, episodes: Sequence[Episode]) -> None:
        self.baseline, self.past, self.episodes = baseline, baseline.past, tuple(episodes)
        self.clean = np.ones(len(self.past), np.bool_)
        for episode in episodes:
            if episode.end is not None and not episode.accepted:
                self.clean &= ~episode.unusual(self.past.at)
        usual = last_span(self.past.span, self.clean, USUAL_SPAN)
        rows = self.past.in_proportion(usual, _POOL_ROWS)
        self.pool = self.past.items.take(rows, axis=1)
        self.pool_rtt = self.past.rtt[rows]
        # Flows a millisecond that one row of the pool stands for.
        self.row_rate = float(self.past.total[usual].sum() / max(1, len(rows)) / max(1, self.past.span[usual].sum()))
        self.memo: dict[Any, Any] = {}

    @cached_property
    def _norms(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For each address, the median rtt and the rtt above which a flow is slow; NaN with too few readings."""
        past = self.past
        rows = past.spread(past.sizes * min(1.0, _NORM_ROWS / max(1, past.sizes.sum())))
        items, rtt = past.items.take(rows, axis=1), past.rtt[rows]
        at = np.repeat(past.at, past.per_step(rows))
        for episode in self.episodes:
            if episode.kind == "slow" or (episode.kind == "surge" and not episode.accepted):
                own = matching(items, self.baseline.coded(episode.items))
                rtt[own[episode.unusual(at[own])]] = np.nan
        measured = np.flatnonzero(rtt >= 0)
        codes = items[_NORM_COLUMNS].take(measured, axis=1).astype(np.int64)
        readings = np.sort((codes << 32 | rtt[measured].view(np.uint32)).ravel())
        starts = np.flatnonzero(np.diff(readings >> 32, prepend=-1))
        counts = np.diff(starts, append=len(readings))
        known = (counts >= _LEAST_READINGS) & (readings[starts] >> 32 != 0)
        starts, counts = starts[known], counts[known]
        middle, high = (
            readings[starts + (counts * share).astype(np.int64)].astype(np.uint32).view(np.float32)
            for share in (0.5, _SLOW_QUANTILE)
        )
        # The last entry serves every address that is newer than the past.
        median, limit = np.full((2, int(codes.max(initial=0)) + 2), np.nan, np.float32)
        median[readings[starts] >> 32], limit[readings[starts] >> 32] = middle, np.maximum(high, _SLOW_FACTOR * middle)
        return median, limit

    def usual_rtt(self, items: NDArray[np.int32]) -> NDArray[np.float32]:
        return self._nearest(self._norms[0], items)

    def slowness(self, items: NDArray[np.int32], rtt: NDArray[np.float32]) -> tuple[Mask, Mask]:
        """Which rows can be judged, and which of them are slow."""
        limit = self._nearest(self._norms[1], items)
        return (rtt >= 0) & (limit >= 0), rtt > limit

    def repeats_of_strangers(self, steps: Steps) -> Rows:
        """Rows to a destination with no history, but for its first in each step: one far newcomer is no incident."""
        destination = steps.items[_NORM_COLUMNS[0]]
        strangers = np.flatnonzero(np.isnan(self._norms[1].take(destination, mode="clip")) & (destination != 0))
        step = np.repeat(np.arange(len(steps)), steps.per_step(strangers))
        return np.delete(strangers, np.unique(step << 32 | destination[strangers], return_index=True)[1])

    @staticmethod
    def _nearest(norm: NDArray[np.float32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        """The destination's own figure, else its prefix's, else the source's."""
        figures = norm.take(items[_NORM_COLUMNS[0]], mode="clip")
        for column in _NORM_COLUMNS[1:]:
            unknown = np.flatnonzero(np.isnan(figures))
            figures[unknown] = norm.take(items[column][unknown], mode="clip")
        return figures
