"""When the panes of live input close. Each series has its own watermark, and none waits long for another."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from flowminer.schema.flows import Flows
from flowminer.schema.times import SECOND
from flowminer.windows import offsets
from flowminer.windows.open_panes import OpenPanes, by_key, wild_keys
from flowminer.windows.panes import Clock, Pane
from flowminer.windows.series import AllSeries, Delivery, Series
from flowminer.windows.watermark import Watermark
from flowminer.windows.window import THIN_WINDOW_FLOWS

log = logging.getLogger(__name__)

WAIT_SECONDS = 20.0  # the longest that a complete pane waits for another series
MOST_OPEN_PANES = 10_000
_SETTLING_SECONDS = 1.0  # files that are copied in come in pieces, and not at the same instant
_LOG_EVERY = 600.0
_NEVER = -(1 << 62)


class Limits(NamedTuple):
    slide: int
    span: int  # of the window
    cap: int  # rows of a pane
    max_lateness: int


class Closed(NamedTuple):
    pane: Pane
    whole: bool = True  # otherwise it holds latecomers, which join the window but are no slide of their own


@dataclass
class TimePanes:
    open: OpenPanes = field(default_factory=OpenPanes)
    latest: int | None = None  # the highest key that has closed
    shift: int = 0  # from a pane's end to its `at`
    not_before: int | None = None  # the `at` that panes of another kind had reached, until the first of these closes
    reference: int | None = None  # how far the flows' time is ahead of the wall clock
    late: int = 0  # rows that reached no window
    waiting_since: float | None = None  # when the oldest pane that waits for a series was otherwise complete
    logged: float = 0.0

    def add(self, flows: Flows, passed: Flows, series: Series, delivery: Delivery, limits: Limits) -> None:
        """`flows` go in panes. `passed` also has those that the settings leave out, since they too show the time."""
        assert flows.time is not None and passed.time is not None
        mark = series.watermark
        if delivery.clock == "event":
            mark.observe(passed.time - series.offset, limits.max_lateness, delivery.now)
        else:
            high = int(passed.time[-1]) - series.offset
            if delivery.clock == "stamp" and mark.high is not None and high > mark.high:
                series.cadence.note_period((high - mark.high) / SECOND)
            series.watermark = Watermark(high)
        self._spread(replace(flows, time=flows.time - series.offset), series, delivery.clock, limits)

    def due(self, everyone: AllSeries, now: float, waiting: Collection[str], limits: Limits) -> Iterator[Closed]:
        """Close the panes that are complete. `waiting` are the series with lines still unread."""
        first_read = min((series.cadence.first_read for series in everyone.series.values()), default=now)
        if self.latest is None and 0 <= now - first_read < _SETTLING_SECONDS:
            return
        for series in everyone.series.values():
            series.watermark.caught_up = series.name not in waiting
        if any(name not in everyone.series for name in waiting) and self.latest is None:
            return
        if not waiting:
            yield from self._agree_on_time(everyone, now, limits)
        yield from self._close_complete(everyone, now, waiting, limits)
        if not waiting and len(self.open.panes) > MOST_OPEN_PANES:
            yield from self.close_all(limits, self.open.keys()[:-MOST_OPEN_PANES], everyone)

    def close_all(self, limits: Limits, keys: list[int], everyone: AllSeries) -> Iterator[Closed]:
        wild = self._wild(limits)
        for key in keys:
            yield from self._close(key, list(self.open.panes[key]), key in wild, everyone, limits)

    def unfinished(self, everyone: AllSeries, limits: Limits) -> list[Pane]:
        """The open panes that a window would hold if they closed now, oldest first."""
        marks = [s.watermark for s in everyone.series.values() if s.off_since is None]
        # One row proves nothing, but two in a row are enough for a window that is only provisional.
        reached = max((max(mark.high or 0, min(mark.tail[-2:], default=0)) for mark in marks), default=0)
        wild, plausible = self._wild(limits), []
        for key in self.open.keys():
            if key not in wild and key * limits.slide <= reached + limits.span:
                plausible.append(key)
                reached = max(reached, key * limits.slide)
        panes: list[Pane] = []
        for key in reversed(plausible):
            is_current = (plausible[-1] - key) * limits.slide < limits.span
            stamped = any("stamp" in pane.clocks.values() for pane in self.open.panes[key].values())
            if not (is_current or stamped) and sum(pane.rows for pane in panes) >= THIN_WINDOW_FLOWS:
                break
            panes.append(self._placed(self.open.peek(key, limits.cap), key, limits))
        return panes[::-1]

    def _spread(self, flows: Flows, series: Series, clock: Clock, limits: Limits) -> None:
        assert flows.time is not None
        for key, some in by_key(flows.time // limits.slide, flows):
            self.open.add(key, some, series.name, clock, limits.cap)

    def _ready_before(self, series: Series, everyone: AllSeries, now: float, limits: Limits) -> int:
        """The key of the first pane that the series may still add to."""
        mark, silence = series.watermark, everyone.silence(series, now)
        others = _NEVER if self.latest is None else self.latest + 1
        if silence > series.cadence.timeout:
            return max(others, self._complete_before(series, silence, now, limits))
        ready = self._complete_before(series, silence, now, limits)
        if mark.high is not None and silence > WAIT_SECONDS and mark.allowance(limits.max_lateness) <= limits.slide:
            return max(ready, min(others, mark.high // limits.slide + 1))  # its last rows, once others are past them
        return ready

    def _complete_before(self, series: Series, silence: float, now: float, limits: Limits) -> int:
        mark = series.watermark
        if mark.high is None:
            return _NEVER
        if series.clock == "event":
            return (mark.high - mark.allowance(limits.max_lateness)) // limits.slide
        if series.clock == "stamp":
            return mark.high // limits.slide + (mark.caught_up and silence >= _SETTLING_SECONDS)
        return (int(now * SECOND) - series.offset) // limits.slide

    def _close_complete(
        self, everyone: AllSeries, now: float, waiting: Collection[str], limits: Limits
    ) -> Iterator[Closed]:
        known = everyone.series
        ready = {name: self._ready_before(series, everyone, now, limits) for name, series in known.items()}
        # While it may be that a series' clock is wrong, its panes stay open, so that they can still be moved.
        doubted = {
            name for name, series in known.items() if series.off_since is not None or self._is_set_back(series, limits)
        }
        trusted = {name: key for name, key in ready.items() if name not in doubted}
        # A series that was left out of the last pane is not waited for again until it has caught up.
        awaited = [
            name
            for name, key in trusted.items()
            if name in waiting or everyone.is_delivering(known[name], now)
            if self.latest is None or key > self.latest
        ]
        keys = [key for key in self.open.keys() if key < max(trusted.values(), default=_NEVER)]
        wild = self._wild(limits) if keys else set()
        for key in keys:
            complete = [name for name in self.open.panes[key] if name not in known or trusted.get(name, _NEVER) > key]
            if not complete:
                continue
            if key not in wild and (missing := [name for name in awaited if ready[name] <= key]):
                self.waiting_since = now if self.waiting_since is None else self.waiting_since
                if any(name in waiting for name in missing) or abs(now - self.waiting_since) < WAIT_SECONDS:
                    return
                awaited = [name for name in awaited if name not in missing]
            if self.latest is None or key > self.latest:
                self.waiting_since = None
            yield from self._close(key, complete, key in wild, everyone, limits)
        self.waiting_since = None

    def _close(self, key: int, names: list[str], wild: bool, everyone: AllSeries, limits: Limits) -> Iterator[Closed]:
        known = everyone.series
        again = [name for name in names if name in known and key < (known[name].closed_before or _NEVER)]
        if wild or again:
            pane = self._placed(self.open.take(key, limits.cap, names if wild else again), key, limits)
            if wild or ((self.latest or 0) - key + 1) * limits.slide >= limits.span:
                self._count_late(pane, everyone.now or 0.0, limits)
            else:
                yield Closed(pane, whole=False)
        if not wild and (fresh := [name for name in names if name not in again]):
            for name in known.keys() & fresh:
                known[name].closed_before = key + 1
            if self.not_before is not None:
                self.shift += max(0, self.not_before - key * limits.slide - self.shift)
                self.not_before = None
            self.latest = max(key, _NEVER if self.latest is None else self.latest)
            yield Closed(self._placed(self.open.take(key, limits.cap, fresh), key, limits))

    def _placed(self, pane: Pane, key: int, limits: Limits) -> Pane:
        return replace(pane, end=(key + 1) * limits.slide, at=(key + 1) * limits.slide + self.shift)

    def _wild(self, limits: Limits) -> set[int]:
        rows: dict[int, float] = {key: self.open.rows(key) for key in self.open.panes}
        return wild_keys(rows | ({} if self.latest is None else {self.latest: np.inf}), limits.slide) if rows else set()

    def _is_set_back(self, series: Series, limits: Limits) -> bool:
        high, closed = series.watermark.high, series.closed_before
        return high is not None and closed is not None and high < closed * limits.slide - offsets.WRONG_CLOCK

    def _agree_on_time(self, everyone: AllSeries, now: float, limits: Limits) -> Iterator[Closed]:
        """Shift each series whose time stays far from the others'. If the time of all has moved, follow it."""
        delivering = [series for series in everyone.series.values() if everyone.is_delivering(series, now)]
        self.reference = reference = offsets.reference_lead(delivering, self.reference)
        if reference is None:
            return
        for series in everyone.series.values():
            if series not in delivering:
                if series.off_since is not None:
                    self._give_up(series, now, limits)
                continue
            off_by = offsets.distance(series, reference, limits.max_lateness)
            if not off_by and self._is_set_back(series, limits):
                off_by = (series.lead or 0) - reference
            if abs(off_by) < offsets.WRONG_CLOCK // 2:
                series.off_since = None
            elif offsets.is_steady(series, off_by):
                wanted = series.offset + round(off_by, -3)
                self._move(series, wanted * (abs(wanted) > offsets.WRONG_CLOCK), limits)
        if delivering and all(series.offset for series in delivering):
            common = min((series.offset for series in delivering), key=abs)
            for series in delivering:
                self._move(series, series.offset - common, limits)
            self.reference = reference + common
        if set_back := [s for s in delivering if s.off_since is None and self._is_set_back(s, limits)]:
            yield from self._follow_back(set_back, everyone, limits)

    def _follow_back(self, set_back: list[Series], everyone: AllSeries, limits: Limits) -> Iterator[Closed]:
        """The time that most series agree on lies before panes that have closed."""
        log.warning("the flows' clock was set back; windows follow it")
        assert self.latest is not None
        for series in set_back:
            keys, closed = self.open.keys(series.name), series.closed_before or 0
            for key in (key for key in keys if closed <= key <= closed + limits.span // limits.slide):
                yield from self._close(key, [series.name], False, everyone, limits)
            series.closed_before = None
        highest = max(series.watermark.high or 0 for series in set_back) // limits.slide
        if highest < self.latest and (
            keys := sorted(
                set(self.open.keys())
                - wild_keys({key: self.open.rows(key) for key in self.open.panes} or {0: 1}, limits.slide)
            )
        ):
            first = min(keys[0], highest)
            self.shift += (self.latest + 1 - first) * limits.slide
            self.latest = first - 1
            for series in everyone.series.values():
                series.closed_before = None

    def _move(self, series: Series, offset: int, limits: Limits) -> None:
        """Give a series another offset, and its open panes that were far off their new place."""
        step, high = offset - series.offset, series.watermark.high or 0
        series.offset, series.off_since = offset, None
        series.watermark = replace(series.watermark, high=high - step, tail=[t - step for t in series.watermark.tail])
        near = [
            key
            for key in self.open.keys(series.name)
            if abs(key * limits.slide - high) < abs(key * limits.slide - high + step)
        ]
        for pane in [self.open.take(key, limits.cap, [series.name]) for key in near]:
            flows = pane.flows()
            assert flows.time is not None
            self._spread(replace(flows, time=flows.time - step), series, series.clock, limits)
        if self._is_set_back(series, limits) and self.latest is not None and high - step >= self.latest * limits.slide:
            series.closed_before = self.latest + 1

    def _give_up(self, series: Series, now: float, limits: Limits) -> None:
        """It stopped while far from the others, as a stray file does. Rows of the future must not move the time."""
        if series.off_since is not None and series.off_since[0] > 0:
            for key in self.open.keys(series.name):
                self._count_late(self._placed(self.open.take(key, limits.cap, [series.name]), key, limits), now, limits)
            series.watermark = Watermark()
        series.off_since = None

    def _count_late(self, pane: Pane, now: float, limits: Limits) -> None:
        self.late += pane.rows
        if abs(now - self.logged) >= _LOG_EVERY:
            self.logged = now
            log.warning(
                "%s: %d flows are %.0f s from the time of the others, and in no window. Lateness is learned up to "
                "max_lateness (%.0f s), and a longer window reaches further back.",
                *(", ".join(pane.clocks), pane.rows, abs((self.latest or 0) * limits.slide - pane.end) / SECOND),
                limits.max_lateness / SECOND,
            )
