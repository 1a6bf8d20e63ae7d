"""Event time: each series has its own watermark, and the slowest live one rules."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from flowminer.schema.columns import join
from flowminer.schema.flows import Flows
from flowminer.windows.clock import DAY, Clock, Closed, Delivery
from flowminer.windows.series import LEAST_PATIENCE
from flowminer.windows.shelf import Load, Shelf, State, new_name, shelve, unshelve
from flowminer.windows.watermark import JUMP_ROWS, LEAST_ALLOWANCE, Watermark, earliest

log = logging.getLogger(__name__)

_SETTLING_SECONDS = 1.0  # files that are copied in together do not appear at the same instant
MOST_STRAY_PANES = 1000
MOST_OPEN_PANES = 10_000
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
        self._successions_known = False
        self._ruling: list[str] = []  # the series that panes wait for

    def add(self, flows: Flows, delivery: Delivery) -> None:
        series = delivery.series
        if self._first_read is None:
            self._first_read = delivery.now
        self.pass_over(flows, delivery)
        if flows.time is None:
            flows = replace(flows, time=np.full(len(flows), self._time_for(delivery)))
        assert flows.time is not None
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

    def pass_over(self, flows: Flows, delivery: Delivery) -> None:
        series = delivery.series
        # A name that comes round again, as flows-09.csv does, starts afresh.
        if series not in self._marks or self._marks[series].moved < self.roster[series].first_read - LEAST_PATIENCE:
            self._marks[series] = Watermark(moved=delivery.now)
        # Rows with neither a time nor a stamp follow the clock, and have no say in it.
        if flows.time is not None or delivery.stamp is not None:
            times = np.full(len(flows), delivery.stamp) if flows.time is None else flows.time
            self._marks[series].observe(times, self.max_lateness, delivery.now)
            self._successions_known = False

    def missed(self, flows: Flows, delivery: Delivery) -> bool:
        first = delivery.stamp if flows.time is None else earliest(flows.time, DAY)
        return first is not None and self.closed_before is not None and first < self.closed_before * self.slide

    def due(self, now: float, waiting: Collection[str]) -> Iterator[Closed]:
        if self.closed_before is None and 0 <= now - (self._first_read or 0) < _SETTLING_SECONDS:
            return
        self._marks = {series: mark for series, mark in self._marks.items() if series in self.roster}
        self._behind = {series: run for series, run in self._behind.items() if series in self.roster}
        for series, mark in self._marks.items():
            mark.caught_up = series not in waiting
        self._note_successions()
        live = self.roster.live(now, waiting)
        set_back = [series for series in live if self._is_set_back(series)]
        if set_back and all(series in self._behind for series in live):
            yield from self._start_over(now)
        elif all(series in self._marks for series in (*live, *waiting)):
            self._ruling = [s for s in live if s not in set_back and (s in waiting or self._may_move(s))]
            if (floor := self._floor()) is not None:
                yield from self.due_before(floor)
        if not waiting and len(self.open) > MOST_STRAY_PANES:
            yield from self._shed()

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

    def _may_move(self, name: str) -> bool:
        series, mark = self.roster[name], self._marks[name]
        if series.last_read - mark.moved > series.patience:  # its rows keep coming, and their time stands still
            return False
        if series.timed or series.recurs or series.stamp is None:
            return True
        # A lone stamped file. The next would land two periods after this stamp, and the others are past that.
        return (self._highest() or 0) - series.stamp <= 2 * series.patience * 1000

    def _positions(self) -> list[tuple[int, Watermark]]:
        highest = self._highest()
        marks = [self._marks[series] for series in self._ruling if series in self._marks]
        positions = [] if highest is None else [(mark.position(highest), mark) for mark in marks]
        return [(position, mark) for position, mark in positions if position is not None]

    def _floor(self) -> int | None:
        """The time before which no more rows are expected."""
        if positions := self._positions():
            return min(position - mark.allowance(self.max_lateness) for position, mark in positions)
        if self._ruling:
            return None
        marks = [mark for series, mark in self._marks.items() if series not in self._behind]
        return max((m.high - max(LEAST_ALLOWANCE, m.learned) for m in marks if m.high is not None), default=None)

    def _time_for(self, delivery: Delivery) -> int:
        """For a file with no time column among files that have one."""
        slowest = min((position for position, _ in self._positions()), default=self._highest())
        reached = max(slowest or 0, (self.closed_before or 0) * self.slide)
        return delivery.stamp or reached or int(delivery.now * 1000)

    def _note_successions(self) -> None:
        """A series that begins where another ends takes its place, as hourly files under new names do."""
        if self._successions_known:
            return
        self._successions_known = True
        events = []
        for series, mark in self._marks.items():
            if mark.began is not None:
                high = max(mark.tail[-1] if mark.high is None else mark.high, mark.began)
                end = max(high - self.slide - mark.allowance(self.max_lateness), (mark.began + high) // 2)
                events += [(mark.began, False, series), (end, True, series)]
            self.roster[series].succeeded = False
        ended: list[str] = []
        for _, ends, series in sorted(events):
            if not ends and ended:
                self.roster[ended.pop()].succeeded = True
            elif ends and not (self.roster[series].recurs or self.roster[series].lapsed):
                ended.append(series)

    def _shed(self) -> Iterator[Closed]:
        """Bound the open panes: give up those of a clock that is days ahead, and stop waiting for one that lags."""
        keys = np.array(list(self.open))
        steady = [self._marks[s].high for s in self._ruling if s in self._marks and self.roster[s].established]
        if reached := [high // self.slide for high in steady if high is not None]:
            ahead = np.append(min(reached), keys[keys > min(reached)])
            leaps = np.flatnonzero(np.diff(ahead) > DAY // self.slide)
            if len(leaps) and len(strays := ahead[leaps[0] + 1 :]) > MOST_STRAY_PANES:
                self.late += self.open.discard(strays.tolist())
        if len(self.open) > MOST_OPEN_PANES:
            yield from self.due_before(list(self.open)[-MOST_OPEN_PANES] * self.slide)

    def _plausible(self) -> list[int]:
        """The open panes that the slowest series has reached, or that follow closely on one that it has."""
        keys = list(self.open)
        wild = self._wild(keys)
        marks = [self._marks[series] for series in self._ruling if series in self._marks] or self._marks.values()
        # One row proves nothing, but two in a row are enough for a window that is only provisional.
        reached = min((max(mark.high or 0, min(mark.tail[-2:])) for mark in marks if mark.tail), default=None)
        plausible = []
        for key in keys:
            if key not in wild and (reached is None or key * self.slide <= reached + self.span):
                plausible.append(key)
                reached = reached and max(reached, key * self.slide)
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
        if abs(delivery.now - self._logged) >= _LOG_EVERY:
            self._logged = delivery.now
            behind = ((self.closed_before or 0) * self.slide - latest) / 1000
            log.warning(
                "%s: %d flows came %.0f s or more after their pane had closed, too late for any window. Lateness is "
                "learned up to max_lateness (%.0f s), and a longer window reaches further back.",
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
        self._ruling = []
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
