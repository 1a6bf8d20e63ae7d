"""The open panes of live input, and what becomes of them: they close, move with their series, or are given up."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from flowminer.schema.flows import Flows
from flowminer.schema.times import SECOND
from flowminer.windows.open_panes import OpenPanes, by_key, wild_keys
from flowminer.windows.panes import Clock, Pane
from flowminer.windows.series import AllSeries, Series
from flowminer.windows.watermark import WRONG_CLOCK
from flowminer.windows.window import THIN_WINDOW_FLOWS

log = logging.getLogger(__name__)

_LOG_EVERY = 600.0  # seconds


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
    given_up: list[Pane] = field(default_factory=list)  # with those rows, until the history takes them

    def add(self, flows: Flows, series: str, clock: Clock, offset: int, limits: Limits) -> None:
        """`offset` is taken off their times."""
        assert flows.time is not None
        times = flows.time - offset
        for key, some in by_key(times // limits.slide, replace(flows, time=times)):
            self.open.add(key, some, series, clock, limits.cap)

    def move(self, series: Series, step: int, limits: Limits) -> None:
        """Take `step` off the times of a series' rows since its clock jumped: the run of panes that it is in now."""
        keys = np.array(self.open.keys(series.name), np.int64)
        if not len(keys):
            return
        runs = np.split(keys, np.flatnonzero(np.diff(keys) * limits.slide > max(abs(step) / 2, limits.slide)) + 1)
        run = min(runs, key=lambda run: np.abs(run * limits.slide - (series.watermark.high or 0)).min())
        for pane in [self.open.take(key, limits.cap, [series.name]) for key in run.tolist()]:
            self.add(pane.flows(), series.name, series.clock, step, limits)

    def joins(self, series: Series, time: int, limits: Limits) -> bool:
        """Whether a series' open panes reach without a gap from this time, or the last that closed, to its own."""
        time = max(time, (self.latest or 0) * limits.slide)
        starts = [start for key in self.open.keys(series.name) if time < (start := key * limits.slide) < series.high]
        return bool(np.diff([time, *starts, series.high]).max() <= WRONG_CLOCK + limits.slide)

    def close(self, key: int, names: Collection[str], everyone: AllSeries, limits: Limits) -> Iterator[Closed]:
        """What these series have in a pane. Rows of a series that has closed it before are latecomers."""
        again = [name for name in names if name in everyone.series and everyone.series[name].has_closed(key)]
        if again and ((self.latest or 0) - key + 1) * limits.slide >= limits.span:
            self.give_up(key, again, everyone.now, limits)
        elif again:
            yield Closed(self._take(key, again, limits), whole=False)
        if fresh := [name for name in names if name not in again]:
            for name in everyone.series.keys() & fresh:
                everyone.series[name].closed_before = key + 1
            if self.not_before is not None:
                self.shift += max(0, self.not_before - key * limits.slide - self.shift)
                self.not_before = None
            self.latest = key if self.latest is None else max(key, self.latest)
            yield Closed(self._take(key, fresh, limits))

    def close_all(self, everyone: AllSeries, limits: Limits) -> Iterator[Closed]:
        """Close what the input has reached, and give up the rest."""
        for key in self._reached(everyone, limits):
            yield from self.close(key, list(self.open.panes[key]), everyone, limits)
        for key in self.open:
            self.give_up(key, None, everyone.now, limits)

    def go_back(self, key: int, limits: Limits) -> None:
        """The pane of this key follows the last that closed, though its time is earlier."""
        assert self.latest is not None
        self.shift += (self.latest + 1 - key) * limits.slide
        self.latest = key - 1

    def give_up(self, key: int, names: Collection[str] | None, now: float | None, limits: Limits) -> None:
        """Count as late what these series, or all, have in a pane."""
        pane = self._take(key, names, limits)
        self.late += pane.rows
        self.given_up.append(pane)
        if now is not None and abs(now - self.logged) >= _LOG_EVERY:
            self.logged = now
            log.warning(
                "%s: %d flows are %.0f s from the time of the others, and in no window. Lateness is learned up to "
                "max_lateness (%.0f s), and a longer window reaches further back.",
                *(", ".join(pane.clocks), pane.rows, abs((self.latest or 0) * limits.slide - pane.end) / SECOND),
                limits.max_lateness / SECOND,
            )

    def wild(self, limits: Limits) -> set[int]:
        """The keys of panes with a few rows that lie far from all others."""
        rows: dict[int, float] = {key: self.open.rows(key) for key in self.open.panes}
        return wild_keys(rows | ({} if self.latest is None else {self.latest: np.inf}), limits.slide) if rows else set()

    def unfinished(self, everyone: AllSeries, limits: Limits) -> list[Pane]:
        """The open panes that a window would hold if they closed now, oldest first."""
        keys, panes = self._reached(everyone, limits), list[Pane]()
        for key in reversed(keys):
            is_current = (keys[-1] - key) * limits.slide < limits.span
            stamped = any("stamp" in pane.clocks.values() for pane in self.open.panes[key].values())
            if not (is_current or stamped) and sum(pane.rows for pane in panes) >= THIN_WINDOW_FLOWS:
                break
            panes.append(self._placed(self.open.peek(key, limits.cap), key, limits))
        return panes[::-1]

    def _reached(self, everyone: AllSeries, limits: Limits) -> list[int]:
        """The open keys, less those of wild times and of the future."""
        marks = [series.watermark for series in everyone.series.values() if series.doubt is None]
        # One row proves nothing, but two in a row are enough for a window that is only provisional.
        reached = max((max(mark.high or 0, min(mark.tail[-2:], default=0)) for mark in marks), default=0)
        keys = []
        for key in sorted(self.open.panes.keys() - self.wild(limits)):
            if key * limits.slide <= reached + limits.span:
                keys.append(key)
                reached = max(reached, key * limits.slide)
        return keys

    def _take(self, key: int, names: Collection[str] | None, limits: Limits) -> Pane:
        return self._placed(self.open.take(key, limits.cap, names), key, limits)

    def _placed(self, pane: Pane, key: int, limits: Limits) -> Pane:
        return replace(pane, end=(key + 1) * limits.slide, at=(key + 1) * limits.slide + self.shift)
