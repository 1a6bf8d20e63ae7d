"""What is kept from slide to slide only to be shown: the window's patterns with their trends, and the traffic."""

from __future__ import annotations

from dataclasses import dataclass

from flowminer.alerts.judge.contents import percentiles, rounded
from flowminer.alerts.model import Percentiles
from flowminer.engine.view import PatternView, TrafficPoint
from flowminer.projection.projection import Items, Projection, as_pattern
from flowminer.schema.columns import rtts
from flowminer.schema.names import Names
from flowminer.schema.patterns import pattern_text
from flowminer.windows.panes import SAMPLE_ROWS, Pane
from flowminer.windows.shelf import State
from flowminer.windows.window import time_text

_TREND_SLIDES = 30
_TRAFFIC_POINTS = 360
_MOST_TREND_ROWS = 30_000  # of a projection that is kept


@dataclass
class _Past:
    """A past window, in which a pattern that is maximal now can still be counted if its items were frequent."""

    counts: dict[Items, int]
    total: int
    projection: Projection | None

    def supports(self, patterns: list[Items]) -> list[float | None]:
        if self.projection is not None:
            unknown = [items for items in patterns if items not in self.counts]
            self.counts.update(zip(unknown, self.projection.counts(unknown), strict=True))
        return [min(1.0, self.counts.get(items, 0) / self.total) or None for items in patterns]


class Picture:
    def __init__(self, whole_run: bool) -> None:
        """For a whole run, points are merged to make room; otherwise the oldest go."""
        self._whole_run = whole_run
        self._points: list[tuple[int, int, int, Percentiles | None]] = []  # end, flows, milliseconds, rtt
        self._panes_per_point = 1
        self._panes_in_last = 0
        self._past: list[_Past] = []
        self._traffic: list[TrafficPoint] | None = None
        self._views: tuple[object, Names, list[PatternView]] | None = None

    def add_pane(self, pane: Pane, milliseconds: int) -> None:
        self._traffic = None
        if self._points and self._panes_in_last < self._panes_per_point:
            _, flows, length, rtt = self._points.pop()
            self._points.append((pane.end, flows + pane.rows, length + milliseconds, rtt))
            self._panes_in_last += 1
            return
        if len(self._points) == _TRAFFIC_POINTS and self._whole_run:
            pairs = zip(self._points[::2], self._points[1::2], strict=True)
            self._points = [(b[0], a[1] + b[1], a[2] + b[2], max(a, b, key=lambda p: p[1])[3]) for a, b in pairs]
            self._panes_per_point *= 2
        some = pane.sample(SAMPLE_ROWS)
        self._points = [
            *self._points[1 - _TRAFFIC_POINTS :],
            (pane.end, pane.rows, milliseconds, percentiles(rtts(some))),
        ]
        self._panes_in_last = 1

    def add_patterns(self, found: list[tuple[Items, int]], total: int, projection: Projection | None) -> None:
        kept = projection if projection is not None and projection.rows <= _MOST_TREND_ROWS else None
        self._past = [*self._past[1 - _TREND_SLIDES :], _Past(dict(found), total, kept)]

    def patterns(self, found: list[tuple[Items, int]], total: int, names: Names) -> list[PatternView]:
        if self._views is None or self._views[0] is not found or self._views[1] is not names:
            past = [window.supports([items for items, _ in found]) for window in self._past]
            views = []
            for number, (items, count) in enumerate(found):
                pattern, trend = as_pattern(items), [supports[number] for supports in past]
                support, named = min(1.0, count / total), names.within(pattern.items())
                views.append(PatternView(pattern, pattern_text(pattern), count, support, trend, named))
            self._views = found, names, sorted(views, key=lambda view: (-view.count, view.text))
        return self._views[2]

    def traffic(self, has_rates: bool) -> list[TrafficPoint]:
        if self._traffic is None:
            self._traffic = [
                TrafficPoint(time_text(end), flows, rounded(1000 * flows / length) if has_rates else None, rtt)
                for end, flows, length, rtt in self._points
            ]
        return self._traffic

    def save(self) -> State:
        return {"points": self._points}

    def restore(self, state: State) -> None:
        self._points = [tuple(point) for point in state["points"]]
        self._traffic = None
        self._panes_in_last = 1
