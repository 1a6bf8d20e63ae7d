"""What is kept from slide to slide only to be shown: the window's patterns with their trends, and the traffic."""

from __future__ import annotations

from flowminer.alerts.judge.contents import percentiles, rounded
from flowminer.alerts.model import Percentiles
from flowminer.alerts.projection import Items, as_pattern
from flowminer.items.columns import rtts
from flowminer.items.names import Names
from flowminer.items.text import pattern_text
from flowminer.outputs.view import PatternView, TrafficPoint
from flowminer.windows.panes import SAMPLE_ROWS, Pane
from flowminer.windows.shelf import State
from flowminer.windows.window import time_text

_TREND_SLIDES = 30
_TRAFFIC_POINTS = 360


class Picture:
    def __init__(self, whole_run: bool) -> None:
        """For a whole run, points are merged to make room; otherwise the oldest go."""
        self._whole_run = whole_run
        self._points: list[tuple[int, int, int, Percentiles | None]] = []  # end, flows, milliseconds, rtt
        self._panes_per_point = 1
        self._panes_in_last = 0
        self._supports: list[dict[Items, float]] = []

    def add_pane(self, pane: Pane, milliseconds: int) -> None:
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

    def add_patterns(self, found: list[tuple[Items, int]], total: int) -> None:
        self._supports = [*self._supports[1 - _TREND_SLIDES :], {items: count / total for items, count in found}]

    def patterns(self, found: list[tuple[Items, int]], total: int, names: Names) -> list[PatternView]:
        views = []
        for items, count in found:
            pattern, trend = as_pattern(items), [supports.get(items) for supports in self._supports]
            support = min(1.0, count / total)
            views.append(
                PatternView(pattern, pattern_text(pattern), count, support, trend, names.within(pattern.items()))
            )
        return sorted(views, key=lambda view: (-view.count, view.text))

    def traffic(self, has_rates: bool) -> list[TrafficPoint]:
        return [
            TrafficPoint(time_text(end), flows, rounded(1000 * flows / length) if has_rates else None, rtt)
            for end, flows, length, rtt in self._points
        ]

    def save(self) -> State:
        return {"points": self._points}

    def restore(self, state: State) -> None:
        self._points = [tuple(point) for point in state["points"]]
        self._panes_in_last = 1
