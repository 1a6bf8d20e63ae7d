"""Event time: each series has its own watermark, and the slowest live one rules."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from flowminer.formats.flows import Flows
from flowminer.items.columns import join
from flowminer.windows.clock import DAY, Clock, Closed, Delivery
from flowminer.windows.shelf import Load, Shelf, State, new_name, shelve, unshelve
from flowminer.windows.watermark import JUMP_ROWS, Watermark, earliest

log = logging.getLogger(__name__)

_SETTLING_SECONDS = 1.0  # files that are copied in together do not appear at the same instant
_MOST_STRAY_PANES = 1000
_MOST_KEPT_BEHIND = 64  # reads
_LOG_EVERY = 600.0


class EventClock(Clock):
    name = "event"
    has_rates = True
    saved = (*Clock.saved, "closed_before")

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.closed_before: int | None = None  # a key
        self._marks: dict[str, Watermark] = {}
        # The latest run of each series' rows that were too late for any window. If it lasts, the clock was set back.
        self._behind: dict[str, list[tuple[str, Flows]]] = {}
        self._first_read: float | None = None
        self._logged = -np.inf

    def add(self, flows: Flows, delivery: Delivery) -> None:
        series = delivery.series
        if self._first_read is None:
            self._first_read = delivery.now
        if flows.time is None:
            flows = replace(flows, time=np.full(len(flows), self._time_for(delivery)))
        assert flows.time is not None
        if series not in self._marks:
            self._note_succession(earliest(flows.time, self.max_lateness))
        self._marks.setdefault(series, Watermark()).observe(flows.time, self.max_lateness)
        keys = flows.time // self.slide
        if self.closed_before is not None:
            in_reach = keys > self.closed_before - self.span // self.slide
            timely = np.flatnonzero(in_reach)
            if len(timely):
                self._behind.pop(series, None)
            if len(timely) < len(flows):
                self._count_late(len(flows) - len(timely), int(flows.time[~in_reach].max()), delivery)
                self._keep_behind(series, flows.take(slice(timely[-1] + 1 if len(timely) else 0, None)))
                flows, keys = flows.take(timely), keys[timely]
        if len(flows):
            self.open.spread(keys, flows, series)

    def due(self, now: float, waiting: Collection[str]) -> Iterator[Closed]:
        if self.closed_before is None and 0 <= now - (self._first_read or 0) < _SETTLING_SECONDS:
            return
        self._marks = {series: mark for series, mark in self._marks.items() if series in self.roster}
        self._behind = {series: run for series, run in self._behind.items() if series in self.roster}
        for series, mark in self._marks.items():
            mark.caught_up = series not in waiting
        live = [series for series in self.roster.live(now, waiting) if series in self._marks]
        set_back = [series for series in live if self._is_set_back(series)]
        if live and set_back == live:
            yield from self._start_over(now)
        elif all(series in self.roster for series in waiting):
            marks = [self._marks[series] for series in live if series not in set_back]
            reached = [mark.high - mark.allowance(self.max_lateness) for mark in marks if mark.high is not None]
            if reached:
                yield from self.due_before(min(reached))
        if not waiting and len(self.open) > _MOST_STRAY_PANES:
            strays = set(self.open).difference(self._plausible())
            self.late += self.open.discard(key for key in strays if self.open.rows(key) < JUMP_ROWS)

    def due_before(self, floor: int | None) -> Iterator[Closed]:
        keys = list(self.open)
        ready = [key for key in keys if floor is None or self.end_of(key) <= floor]
        if not ready or (floor is not None and self.closed_before is not None and ready[-1] < self.closed_before):
            return
        wild = self._wild(keys)
        for key in ready:
            if key in wild:
                self.late += self.open.discard([key])
            elif self.closed_before is not None and key < self.closed_before:
                yield self.close([key], whole=False)
            else:
                self.closed_before = key + 1
                yield self.close([key])

    def progress(self, series: str) -> float:
        mark = self._marks.get(series)
        return -np.inf if mark is None or mark.high is None else mark.high

    def allowance(self, series: str) -> int:
        return self._marks[series].allowance(self.max_lateness) if series in self._marks else 0

    def _highest(self) -> int | None:
        return max((mark.high for mark in self._marks.values() if mark.high is not None), default=None)

    def _time_for(self, delivery: Delivery) -> int:
        """For a file with no time column among files that have one."""
        return delivery.stamp or self._highest() or int(delivery.now * 1000)

    def _note_succession(self, first: int) -> None:
        for series, mark in self._marks.items():
            if series in self.roster and mark.tail and first >= sorted(mark.tail)[len(mark.tail) // 2] - self.slide:
                self.roster[series].succeeded = True

    def _plausible(self) -> list[int]:
        """The open panes that the clock has reached, or that follow closely on one that it has."""
        keys = list(self.open)
        wild, reached = self._wild(keys), self._highest()
        plausible = []
        for key in keys:
            if key not in wild and (reached is None or key * self.slide <= reached + self.max_lateness):
                plausible.append(key)
                reached = max(reached or 0, key * self.slide)
        return plausible

    def _wild(self, keys: list[int]) -> set[int]:
        """The panes of a few rows that lie more than a day from all the others."""
        anchor = [] if self.closed_before is None else [self.closed_before - 1]
        known = np.array(sorted({*keys, *anchor}))
        groups = np.split(known, np.flatnonzero(np.diff(known) > DAY // self.slide) + 1)
        if len(groups) == 1:
            return set()
        rows = [np.inf if anchor and anchor[0] in g else sum(map(self.open.rows, g.tolist())) for g in groups]
        few = min(JUMP_ROWS, max(rows) / 4)
        return {key for group, count in zip(groups, rows, strict=True) if count < few for key in group.tolist()}

    def _count_late(self, rows: int, latest: int, delivery: Delivery) -> None:
        self.late += rows
        if delivery.now - self._logged >= _LOG_EVERY:
            self._logged = delivery.now
            behind = ((self._highest() or latest) - latest) / 1000
            log.warning(
                "%s: %d flows came %.0f s or more behind the newest, too late for any window. Lateness is learned up "
                "to max_lateness (%.0f s), and a longer window reaches further back.",
                *(delivery.series, rows, behind, self.max_lateness / 1000),
            )

    def _keep_behind(self, series: str, flows: Flows) -> None:
        if not len(flows):
            return
        run = self._behind.setdefault(series, [])
        run.append((new_name(), join([flows])))
        if len(run) > _MOST_KEPT_BEHIND:
            run[:] = [(new_name(), join([flows for _, flows in run]))]
        while len(run) > 1 and sum(len(flows) for _, flows in run) > self.open.cap:
            del run[0]

    def _is_set_back(self, series: str) -> bool:
        run = [flows.time for _, flows in self._behind.get(series, ()) if flows.time is not None]
        rows = sum(map(len, run))
        if rows < 4 * JUMP_ROWS:
            return False
        return bool(rows > self.open.cap // 2 or run[-1][-1] - run[0][0] >= self.span)

    def _start_over(self, now: float) -> Iterator[Closed]:
        log.warning("the flows' clock was set back; windows follow it")
        yield from self.due_before(None)
        behind, self._behind, self._marks = self._behind, {}, {}
        self.closed_before = self.last_end = None
        for series, run in behind.items():
            self.add(join([flows for _, flows in run]), Delivery(series, now))

    def save(self, shelf: Shelf) -> State:
        return super().save(shelf) | {
            "marks": {series: dict(vars(mark)) for series, mark in self._marks.items()},
            "behind": {series: [shelve(shelf, *read) for read in run] for series, run in self._behind.items()},
        }

    def restore(self, state: State, load: Load) -> None:
        super().restore(state, load)
        self._marks = {series: Watermark(**mark) for series, mark in state["marks"].items()}
        self._behind = {series: [(n, unshelve(load, n)) for n in run] for series, run in state["behind"].items()}
