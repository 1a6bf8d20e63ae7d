"""The evidence of a watch's alert: its course against its limit, and who is in it. It needs no baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

from flowminer.alerts import contents, wording
from flowminer.alerts.evidence import Context, inside, pointers
from flowminer.alerts.model import Alert, Evidence, Height, Level, Timeline, TimelineMeasure, rounded
from flowminer.alerts.model import Point as TimelinePoint
from flowminer.alerts.track import CALM_WORTH_TELLING, DESCRIBED_EVERY, Point, Track
from flowminer.projection.projector import total_within
from flowminer.schema.filters import Filter
from flowminer.schema.flows import MEASURES, Flows, Measure
from flowminer.schema.patterns import pattern_text
from flowminer.schema.times import SECOND, time_text
from flowminer.windows.panes import Pane

# The keys of a level for each measure: its share and its rate.
LEVEL_KEYS: dict[Measure, tuple[TimelineMeasure, TimelineMeasure]] = {
    "flows": ("share", "rate"),
    "bytes": ("bytes_share", "bps"),
    "packets": ("packets_share", "pps"),
}


class Threshold(NamedTuple):
    """What a watch asks of some flows."""

    where: str  # their filter
    measure: Measure
    is_rate: bool  # otherwise a share
    limit: float  # as a level has it, so in bits and not bytes
    floor: float  # the part of the limit under which it resolves

    @property
    def key(self) -> TimelineMeasure:
        return LEVEL_KEYS[self.measure][self.is_rate]


@dataclass(eq=False)
class Watched(Track):
    threshold: Threshold
    pattern: dict[str, str]
    onset: int
    ended: int  # the end of its last pane above the floor
    pane_floor: float = 0.0  # the floor, as an amount in one pane


@dataclass
class WatchesState:
    firing: dict[str, Watched] = field(default_factory=dict)


class Watches:
    _context: Context

    def __init__(self, state: WatchesState) -> None:
        self._firing = state.firing
        self._amounts = WeakKeyDictionary[Pane, dict[str, dict[Measure, int]]]()

    def slide(self, context: Context) -> None:
        """Comes before the slide's alerts are described."""
        self._context = context
        for pane in context.panes:
            for watched in self._firing.values():
                self._count_in(watched, pane)

    def described(self, alert: Alert, threshold: Threshold | None = None) -> Alert:
        """The alert with its evidence, once a slide. One that has fired need not be given its threshold again."""
        threshold = threshold or self._firing[alert["id"]].threshold
        window, level = self._context.window, self._level(threshold.where)
        value = level.get(threshold.key) or 0.0
        amounts = [self._amounts_in(pane, threshold.where).get(threshold.measure, 0) for pane in window.panes]
        # What each pane would hold if the window were just at the limit.
        at_limit = sum(amounts) / len(amounts) * threshold.limit / value if value else 0.0
        if alert["id"] not in self._firing:
            first = next((place for place, amount in enumerate(amounts) if amount >= at_limit), len(amounts) - 1)
            self._firing[alert["id"]] = self._open(alert, threshold, window.panes[first:], at_limit)
        watched = self._firing[alert["id"]]
        watched.threshold, watched.pane_floor = threshold, threshold.floor * at_limit or watched.pane_floor
        watched.add_point(point := Point(window.end, value, 1.0))
        watched.peak = max(watched.peak or point, point, key=lambda point: point.seen)
        watched.evidence = self._evidence(watched, level)
        if threshold.is_rate:
            count = sum(self._amounts_in(pane, threshold.where)["flows"] for pane in window.panes)
            alert = alert | {"count": count, "support": min(1.0, count / max(1, window.total("flows")))}
        return alert | {"evidence": watched.evidence}

    def ended(self, alert: Alert, recovered: bool = True) -> Alert:
        """An alert that `described` gave, as the line that resolves it."""
        watched = self._firing.pop(alert["id"])
        evidence = watched.evidence.copy()
        evidence.pop("calm_since", None)
        lasted = wording.duration((watched.ended - watched.onset) / SECOND)
        when = f", {lasted} after it rose" * recovered
        summary = f"{alert['summary']}{when}. It {wording.extreme('surge', watched.pattern, evidence)}"
        alert = alert | {"summary": summary, "evidence": evidence}
        return alert | {"ended": time_text(watched.ended)} if recovered else alert

    def follows(self, alert_id: str) -> bool:
        return alert_id in self._firing

    def _open(self, alert: Alert, threshold: Threshold, panes: Sequence[Pane], at_limit: float) -> Watched:
        onset = panes[0].end - self._context.window.step
        watched = Watched(threshold, alert["pattern"], onset, panes[0].end, threshold.floor * at_limit)
        parts = [self._selected(pane, threshold.where) for pane in panes]
        watched.count_in(parts, threshold.measure, not any(pane.thresholds for pane in panes))
        watched.show_census(watched.pattern)
        watched.ended = max((pane.end for pane in panes if self._is_high(watched, pane)), default=watched.ended)
        return watched

    def _count_in(self, watched: Watched, pane: Pane) -> None:
        threshold = watched.threshold
        watched.count_in([self._selected(pane, threshold.where)], threshold.measure, not pane.thresholds)
        if self._is_high(watched, pane):
            watched.ended = max(watched.ended, pane.end)
            watched.show_census(watched.pattern)

    def _is_high(self, watched: Watched, pane: Pane) -> bool:
        amount = self._amounts_in(pane, watched.threshold.where).get(watched.threshold.measure, 0)
        return amount > 0 and amount >= watched.pane_floor

    def _evidence(self, watched: Watched, level: Level) -> Evidence:
        context, threshold, window = self._context, watched.threshold, self._context.window
        points = [_point(point) for point in watched.points]
        evidence = watched.evidence | Evidence(
            now=level,
            onset=time_text(watched.onset),
            peak=_point(watched.peak or watched.points[-1]),
            timeline=Timeline(measure=threshold.key, limit=threshold.limit, points=points),
        )
        is_due = watched.ended >= window.end and window.panes[-1].at - watched.described >= DESCRIBED_EVERY
        if is_due or "height" not in evidence:
            matches = {pane: self._selected(pane, threshold.where) for pane in window.panes}
            flows, oldest = contents.newest(matches)
            height = Height(start=time_text(oldest.end - window.step), end=time_text(window.end), level=level)
            evidence |= inside(flows, flows, threshold.measure, None, context) | Evidence(height=height)
            watched.described = window.panes[-1].at
        evidence.pop("calm_since", None)
        is_low = (level.get(threshold.key) or 0.0) < threshold.floor * threshold.limit
        if is_low and (window.end - watched.ended) / SECOND >= CALM_WORTH_TELLING:
            evidence["calm_since"] = time_text(watched.ended)
        if threshold.where != pattern_text(watched.pattern):
            evidence["where"] = threshold.where
        period = watched.onset, watched.ended
        return evidence | pointers(watched.pattern, evidence, threshold.measure, period, context)

    def _level(self, where: str) -> Level:
        window, level = self._context.window, dict[str, float | None]()
        of_pane = {pane: self._amounts_in(pane, where) for pane in window.panes}
        for measure, (share, rate) in LEVEL_KEYS.items():
            if measure == "flows" or window.total(measure):
                amount = sum(amounts[measure] for amounts in of_pane.values())
                a_second = sum(amounts[measure] / window.length_for(pane) for pane, amounts in of_pane.items()) * SECOND
                total = sum(total_within(pane, measure, window.span) for pane in window.panes)
                level[share] = rounded(min(1.0, amount / max(1, total)))
                level[rate] = None if window.by_rows else rounded(a_second * (8 if measure == "bytes" else 1))
        return cast(Level, level)

    def _selected(self, pane: Pane, where: str) -> Flows:
        flows = Filter.parse(where).select(pane.flows()).within(self._context.window.span)
        self._amounts.setdefault(pane, {})[where] = {measure: flows.total(measure) for measure in MEASURES}
        return flows

    def _amounts_in(self, pane: Pane, where: str) -> dict[Measure, int]:
        if where not in self._amounts.get(pane, {}):
            self._selected(pane, where)
        return self._amounts[pane][where]


def _point(point: Point) -> TimelinePoint:
    return TimelinePoint(time=time_text(point.end), value=rounded(point.seen / point.exposure))
