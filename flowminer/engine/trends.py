"""What is kept from slide to slide only to be shown: the window's patterns with their trends, and the traffic."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowminer.alerts.contents import percentiles, rounded
from flowminer.alerts.model import Percentiles
from flowminer.engine.view import Coverage, PatternView, TrafficPoint
from flowminer.mining.transactions import Itemsets
from flowminer.projection.projection import Projection
from flowminer.schema.columns import evenly, rtts
from flowminer.schema.names import Names
from flowminer.schema.patterns import Items, as_pattern, pattern_text
from flowminer.schema.times import MINUTE, SECOND, time_text
from flowminer.windows.panes import Pane

_RTT_ROWS = 2000  # of a part of a pane
_TREND_SLIDES = 30
_TRAFFIC_POINTS = 360
_MOST_TREND_ROWS = 30_000  # of a projection that is kept
_ADVANCES_KEPT, _HABIT = 12, 3  # a time between panes is usual if so many of the last ones were as long
_GAP_FACTOR = 2.5  # times that: one file that is skipped makes no gap, and two do
_SHORTEST_GAP = MINUTE  # bursty traffic pauses for less all the time
_MISSED_ROWS = 30  # a silence that should have held fewer may be chance


class Found:
    """A window's largest patterns. They are named only when they are looked at, which for most windows is never."""

    def __init__(self, projection: Projection, maximal: Itemsets, most: int) -> None:
        self.projection, self.maximal, self._most = projection, maximal, most

    @cached_property
    def largest(self) -> list[tuple[Items, int]]:
        return self.projection.largest(self.maximal, self._most)


@dataclass
class _Past:
    """A past window, in which a pattern that is maximal now can still be counted if its items were kept."""

    counts: dict[Items, int]
    total: int
    projection: Projection | None

    def supports(self, patterns: list[Items]) -> list[float | None]:
        if self.projection is not None:
            unknown = [items for items in patterns if items not in self.counts]
            self.counts.update(zip(unknown, self.projection.counts(unknown), strict=True))
        return [min(1.0, self.counts.get(items, 0) / self.total) or None for items in patterns]


class Point(NamedTuple):
    end: int
    flows: int
    milliseconds: int
    rtt: tuple[float, float, float] | None


@dataclass
class Traffic:
    points: list[Point] = field(default_factory=list)
    panes_per_point: int = 1
    panes_in_last: int = 0
    start: int | None = None
    learning_flows: int = 0
    learning_end: int | None = None
    advances: list[int] = field(default_factory=list)  # the milliseconds from each of the last panes to the next
    gaps: list[tuple[int, int]] = field(default_factory=list)


def rtt_of(pane: Pane) -> tuple[float, float, float] | None:
    some = [
        rtts(part.flows.take(evenly(part.kept, _RTT_ROWS * part.kept // max(1, pane.kept) + 1))) for part in pane.parts
    ]
    found = percentiles(np.concatenate(some))
    return found and (found["p50"], found["p90"], found["p99"])


class Trends:
    def __init__(self, traffic: Traffic, whole_run: bool) -> None:
        """For a whole run, points are merged to make room; otherwise the oldest go."""
        self._state, self._whole_run = traffic, whole_run
        self._past = deque[_Past](maxlen=_TREND_SLIDES)
        self._traffic: list[TrafficPoint] | None = None
        self._views: tuple[object, Names, list[PatternView]] | None = None

    def add_pane(self, pane: Pane, milliseconds: int, learning: bool) -> None:
        """A pane that comes late has no `milliseconds` of its own, and joins the point of its time."""
        state, points, self._traffic = self._state, self._state.points, None
        if not points:
            state.start = pane.end - milliseconds
        if learning:
            state.learning_flows += pane.rows
            state.learning_end = max(pane.end, state.learning_end or 0)
        # A gap goes when it leaves the chart, or when a series that lags turns out to have flows in it.
        state.gaps = [gap for gap in state.gaps if gap[1] > points[0].end and not gap[0] < pane.end <= gap[1]]
        gap = self._gap_before(pane, milliseconds) if milliseconds else 0
        milliseconds -= gap
        if points and not gap and (not milliseconds or state.panes_in_last < state.panes_per_point):
            place = len(points) - 1
            while not milliseconds and place and pane.end <= points[place - 1].end < points[place].end:
                place -= 1
            end, flows, length, rtt = points[place]
            points[place] = Point(pane.end if milliseconds else end, flows + pane.rows, length + milliseconds, rtt)
            state.panes_in_last += bool(milliseconds)
            return
        if len(points) == _TRAFFIC_POINTS and self._whole_run:
            pairs = zip(points[::2], points[1::2], strict=True)
            points = [Point(b[0], a[1] + b[1], a[2] + b[2], max(a, b, key=lambda p: p.flows).rtt) for a, b in pairs]
            state.panes_per_point *= 2
        state.points = [
            *points[1 - _TRAFFIC_POINTS :],
            Point(pane.end, pane.rows, max(milliseconds, 1), pane.derived(rtt_of)),
        ]
        state.panes_in_last = 1

    def _gap_before(self, pane: Pane, milliseconds: int) -> int:
        """How much of the time since the last pane was a silence that neither the cadence nor chance explains."""
        state, advances = self._state, sorted(self._state.advances)
        state.advances = [*state.advances[1 - _ADVANCES_KEPT :], milliseconds]
        if len(advances) < _HABIT or milliseconds <= max(_GAP_FACTOR * advances[-_HABIT], _SHORTEST_GAP):
            return 0
        recent, gap = state.points[-_ADVANCES_KEPT:], milliseconds - advances[len(advances) // 2]
        if gap * sum(point.flows for point in recent) / sum(point.milliseconds for point in recent) < _MISSED_ROWS:
            return 0
        start = pane.end - milliseconds
        state.gaps = [*state.gaps[1 - _TRAFFIC_POINTS :], (start, start + gap)]
        return gap

    @property
    def coverage(self) -> Coverage:
        state = self._state
        start, learning_end = (time and time / SECOND for time in (state.start, state.learning_end))
        gaps = [(first / SECOND, last / SECOND) for first, last in state.gaps]
        return Coverage(start, state.learning_flows, learning_end, gaps)

    def add_patterns(self, found: Found | None, total: int) -> None:
        if found and found.projection.rows <= _MOST_TREND_ROWS:
            self._past.append(_Past({}, total, found.projection))
        else:
            self._past.append(_Past(dict(found.largest if found else ()), total, None))

    def patterns(self, found: Found | None, total: int, names: Names) -> list[PatternView]:
        if found is None:
            return []
        if self._views is None or self._views[0] is not found or self._views[1] is not names:
            past = [window.supports([items for items, _ in found.largest]) for window in self._past]
            views = []
            for number, (items, count) in enumerate(found.largest):
                pattern, trend = as_pattern(items), [supports[number] for supports in past]
                support, named = min(1.0, count / total), names.within(pattern.items())
                views.append(PatternView(pattern, pattern_text(pattern), count, support, trend, named))
            self._views = found, names, sorted(views, key=lambda view: (-view.count, view.text))
        return self._views[2]

    def traffic(self, has_rates: bool) -> list[TrafficPoint]:
        if self._traffic is None:
            self._traffic = [
                TrafficPoint(
                    time_text(end),
                    flows,
                    rounded(1000 * flows / length) if has_rates else None,
                    rtt and Percentiles(p50=rtt[0], p90=rtt[1], p99=rtt[2]),
                )
                for end, flows, length, rtt in self._state.points
            ]
        return self._traffic
