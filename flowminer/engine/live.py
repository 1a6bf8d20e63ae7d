"""The engine as the daemon drives it: lines come in pieces, and the wall clock is an argument."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flowminer.alerts.actions import Action
from flowminer.alerts.input import review_clocks, review_columns
from flowminer.alerts.model import Alert, Span
from flowminer.alerts.stale import review_stale
from flowminer.config import Config
from flowminer.engine.engine import Engine, EngineState
from flowminer.engine.followed import FileState, FollowedFiles
from flowminer.engine.intake import select, stamp_time
from flowminer.engine.recording import Recording
from flowminer.engine.view import SeriesView, View
from flowminer.files.chunk import Chunk
from flowminer.formats.hints import NO_TIME
from flowminer.formats.layout import Header, Learned
from flowminer.schema.flows import Flows
from flowminer.schema.times import SECOND, time_text
from flowminer.windows import closing
from flowminer.windows.panes import Clock, Pane, Source
from flowminer.windows.row_panes import RowPanes
from flowminer.windows.series import LEAST_SILENCE, AllSeries, Series
from flowminer.windows.skew import rows_of
from flowminer.windows.time_panes import Closed, Limits, TimePanes
from flowminer.windows.window import ROW_SLIDE

log = logging.getLogger(__name__)

PAUSE_SECONDS = 2.0
# Seconds over which a stamped file has grown, before it counts as appended to and not as copied in: at first, and
# once some files of its series have come whole.
_APPENDED_AFTER, _APPENDED_AFTER_ALL = 4.0, 120.0
_MOST_WARNINGS = 100  # about values and columns; each is logged once, and so has to be remembered
_LOG_EVERY = 600.0
_IDLE_SECONDS = 0.25  # between looks at the panes while nothing is read


@dataclass
class LiveState:
    """All that the daemon stores of the way from lines to alerts."""

    engine: EngineState = field(default_factory=EngineState)
    series: AllSeries = field(default_factory=AllSeries)
    slide: int = 0  # that the open panes were cut by: milliseconds, or rows
    by_time: TimePanes | None = None
    by_rows: RowPanes | None = None
    files: dict[int, FileState] = field(default_factory=dict)
    headers: dict[int, Header] = field(default_factory=dict)
    series_layouts: dict[str, Learned] = field(default_factory=dict)
    appended: list[str] = field(default_factory=list)  # series whose stamped files go on growing
    unused_times: dict[str, tuple[str, str]] = field(default_factory=dict)  # by series: its last rows' warning and file
    history: Recording = field(default_factory=Recording)


class Pipeline:
    def __init__(self, config: Config, state: LiveState | None = None) -> None:
        self.state = state or LiveState()
        self._engine = Engine(config, self.state.engine, live=True)
        self.files = FollowedFiles(
            self.state.files, self.state.headers, self.state.series_layouts, self.state.engine.account
        )
        self._closing: Iterator[Closed] | None = None  # the due panes that `advance` has had no time for
        self._warned: set[str] = set()
        self._side_logs: set[str] = set()  # series that lie beside a log of flows, and have had none themselves
        self._last_read: float | None = None
        self._rejects_logged = self._pruned = float("-inf")
        self._unknown_logged: set[str] = set()
        self._unread: set[str] = set()
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        state, engine = self.state, self._engine
        window, slide = config.extents(rows=False)
        self._closing = None
        self.files.configure(config.reading)
        for name in self.files.series_of_other_logs():
            state.series.series.pop(name, None)
        if (state.slide, state.by_rows is not None) != (slide.size, slide.rows):
            self._start_panes(slide.size, slide.rows)
        engine.configure(config)
        engine.set_extents(window, slide)
        engine.ledger.review_mutes()
        engine.show([])
        self._unshown = True  # open panes have rows that no window has shown
        self._looked: float | None = None  # when the panes were last looked at, if nothing has changed since
        self.view = self._view()

    @property
    def has_unjudged(self) -> bool:
        """Whether flows are unread, or complete panes are yet to close."""
        panes = self.state.by_time
        return bool(self._unread) or self.is_behind or (panes is not None and panes.waiting_since is not None)

    @property
    def is_behind(self) -> bool:
        """Whether due panes are left for the next `advance`. Until they have closed, nothing more may be ingested."""
        return self._closing is not None

    @property
    def open_rows(self) -> int:
        panes = self.state.by_time or self.state.by_rows
        return panes.open.held if panes else 0

    def progress(self, name: str) -> float:
        """Sorts series into the order in which to read them: the furthest behind first."""
        if (series := self.state.series.series.get(name)) is None:
            return np.inf if name in self._side_logs else -np.inf
        reached = series.flows if self.state.by_rows else series.watermark.high
        return -np.inf if reached is None else reached

    def ingest(self, chunk: Chunk, now: float) -> None:
        assert not self.is_behind
        self.state.series.tick(now)
        self._looked = None
        batch, file = self.files.read(chunk)
        kept = self._add(batch.flows, chunk, file, now) if len(batch.flows) else 0
        if chunk.is_side_log and chunk.series not in self.state.series.series:
            self._side_logs.add(chunk.series)
        else:
            self._side_logs.discard(chunk.series)
        self._log(self.state.engine.account.take(batch, kept, chunk.path, file.lines), now)
        if len(batch.flows):
            self.state.unused_times.pop(chunk.series, None)
        for warning in batch.warnings:
            if warning.startswith(NO_TIME):
                self.state.unused_times[chunk.series] = warning, chunk.path
            if warning not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(warning)
                log.warning("%s: %s", chunk.path, warning)

    def advance(self, now: float, waiting: Collection[str], has_time: Callable[[], bool] = lambda: True) -> list[Alert]:
        """Close the panes that are due, for as long as there is time, and return the feed's new lines."""
        state, engine = self.state, self._engine
        if not waiting and self._looked is not None and 0 <= now - self._looked < _IDLE_SECONDS:
            return []
        self._unread = waiting = set(waiting) - self._side_logs
        if self._closing is None:
            self._review_series(now, waiting)
            self._closing = self._due(now, waiting)
        for pane, whole in self._closing:
            engine.slide(pane, whole, now)
            for part in pane.parts:
                part.narrow()
            state.history.waiting.append(pane)
            self._unshown = True
            if not has_time():
                break
        else:
            self._closing = None
        self._record_given_up()
        is_busy = bool(waiting) or self.is_behind
        self._looked = None if is_busy else now
        moment = time_text(int(now) * SECOND)
        span = Span(start=moment, end=moment, flows=0)
        review_clocks(self._offsets(), engine.ledger, span)
        if not waiting:  # a file that is still to be read may have the column
            review_columns(state.engine.account.unknown(engine.config.schema_fields), engine.ledger, span)
        self._last_read = now if self._last_read is None else self._last_read
        if self._unshown and not is_busy and self.is_paused(now):
            self._unshown = False
            unfinished = state.by_time.unfinished(state.series, self._limits) if state.by_time else []
            engine.show(state.by_rows.unfinished(self._limits.cap) if state.by_rows else unfinished, now)
        self.view = self._view()
        return engine.ledger.take_lines()

    def is_paused(self, now: float) -> bool:
        return self._last_read is not None and abs(now - self._last_read) >= PAUSE_SECONDS

    def open_panes(self, most_rows: float) -> list[Pane] | None:
        """None if they have more rows."""
        panes = self.state.by_rows or self.state.by_time
        assert panes is not None
        return [panes.open.peek(key, self._limits.cap) for key in panes.open] if panes.open.held <= most_rows else None

    def flow_time(self, now: float) -> int | None:
        """How far the flows have come, by their own clock if they have one."""
        window = self.state.engine.window
        if window is None or not window.panes:
            return None
        return int(now * SECOND) if window.panes[-1].parts[-1].last_time is None else window.end

    def act(self, action: Action, now: float) -> dict[str, Any]:
        """The next `advance` gives its lines."""
        self._looked = None
        self._engine.ledger.set_wall_time(int(now) * SECOND)
        return action.apply(self._engine.ledger, int(now * SECOND))

    def _record_given_up(self) -> None:
        if (panes := self.state.by_time) is not None:
            self.state.history.waiting += panes.given_up
            panes.given_up = []

    def _review_series(self, now: float, waiting: Collection[str]) -> None:
        state = self.state
        state.series.tick(now)
        if abs(now - self._pruned) >= _LOG_EVERY:
            self._pruned = now
            state.series.prune(now)
            self.files.prune(state.series.series)
            state.unused_times = {
                name: each for name, each in state.unused_times.items() if name in state.series.series
            }
            state.appended = [name for name in state.appended if name in state.series.series]
        review_stale(state.series, self._engine.ledger, now, waiting, state.engine.detector.sources.has_successor)

    @property
    def _limits(self) -> Limits:
        config, window = self._engine.config, self.state.engine.window
        return Limits(self.state.slide, window.span if window else 0, config.max_pane_flows, config.max_lateness)

    def _add(self, passed: Flows, chunk: Chunk, file: FileState, now: float) -> int:
        """Give each row its time, and put those that the settings ask for in panes. Returns how many those are."""
        state, config = self.state, self._engine.config
        stamp, clock = stamp_time(chunk.stamp, config), self._clock_of(passed, chunk, file)
        if not state.series.series and self._engine.detector.learned < 1:
            log.info(
                "learning the baseline: incidents are judged after %g minutes of traffic", config.learning / 60_000
            )
        self._last_read, self._unshown, kept = now, True, 0
        for series, rows in self._by_series(passed, state.series.heard(chunk.series, clock, chunk.modified, now), file):
            flows = select(rows, config, stamp)
            series.flows, kept = series.flows + len(flows), kept + len(flows)
            if state.by_rows is not None:
                state.by_rows.add(flows, state.slide, config.max_pane_flows)
            else:
                self._add_by_time(flows, rows, series, stamp)
        return kept

    def _add_by_time(self, flows: Flows, passed: Flows, series: Series, stamp: int | None) -> None:
        """`passed` also has the rows that the settings leave out, since they too show the time."""
        state, clock, now = self.state, series.clock, series.cadence.last_read
        assert state.by_time is not None
        if passed.time is None:
            times = np.full(len(passed), stamp if clock == "stamp" else series.arrival(now, state.slide))
            flows = replace(flows, time=times[: len(flows)])
        else:
            times = passed.time[~rows_of(passed, off)] if (off := series.skew.undecided) else passed.time
        if clock == "arrival" and (not series.watermark.caught_up or now - series.written > LEAST_SILENCE):
            clock = "rows"  # they have piled up in the file, and did not arrive when they are read
        if len(times):
            series.observe(times, self._engine.config.max_lateness)
        state.by_time.add(flows, series.name, clock, series.offset, self._limits)

    def _by_series(self, flows: Flows, series: Series, file: FileState) -> Iterator[tuple[Series, Flows]]:
        """With its exporters' clocks corrected. One that writes in batches gets a series, and so a watermark."""
        everyone = self.state.series
        if not file.lines:
            series.skew.begin_file()
        offsets, flows = series.skew.offsets, series.skew.corrected(flows, int(series.written * SECOND))
        if any(offset != offsets.get(exporter, 0) for exporter, offset in series.skew.offsets.items()):
            series.watermark.forget_lateness()
        # In a file that came whole, one batch of each exporter is only the order of its rows.
        batched = series.skew.batched(1 if series.written - file.modified > _APPENDED_AFTER else 2)
        for exporter in series.skew.exporters if self.state.by_time and series.clock == "event" else ():
            name = Source(series.name, exporter).own_series
            if (exporter in batched or name in everyone.series) and (own := rows_of(flows, [exporter])).any():
                apart = everyone.heard(name, series.clock, series.written, series.cadence.last_read)
                apart.within = series.name
                yield apart, flows.where(own)
                flows = flows.where(~own)
        yield series, flows

    def _clock_of(self, flows: Flows, chunk: Chunk, file: FileState) -> Clock:
        """A row's time is its own, else its file's stamp, else its arrival. A stamp does not date what is appended."""
        if flows.time is not None or chunk.stamp is None:
            return "arrival" if flows.time is None else "event"
        series = self.state.series.series.get(chunk.series)
        limit = _APPENDED_AFTER_ALL if series and len(series.cadence.periods) > 1 else _APPENDED_AFTER
        if chunk.growing and chunk.modified - file.modified > limit and chunk.series not in self.state.appended:
            log.info(
                "the files of %s are being appended to, so their rows now take the time of their arrival", chunk.series
            )
            self.state.appended.append(chunk.series)
        return "arrival" if chunk.series in self.state.appended else "stamp"

    def _due(self, now: float, waiting: Collection[str]) -> Iterator[Closed]:
        state = self.state
        if state.by_rows is not None:
            yield from map(Closed, state.by_rows.due(state.slide, self._limits.cap))
        elif state.by_time is not None:
            yield from closing.due(state.by_time, state.series, now, waiting, self._limits)
            state.engine.late, state.by_time.late = state.engine.late + state.by_time.late, 0

    def _start_panes(self, slide: int, by_rows: bool) -> None:
        """The open panes close, and the new ones go on from where they end."""
        state, closed = self.state, list[Closed]()
        if state.by_rows is not None:
            closed += map(Closed, state.by_rows.due(state.slide, self._limits.cap, everything=True))
        if state.by_time is not None:
            closed += state.by_time.close_all(state.series, self._limits)
            state.engine.late += state.by_time.late
        shift = state.by_time.shift if state.by_time else 0
        for pane, whole in closed:
            self._engine.slide(pane, whole)
            state.history.waiting.append(pane)
        self._record_given_up()
        for series in state.series.series.values():
            series.closed_before = None
        latest = state.engine.detector.latest
        state.engine.window, state.slide, state.engine.rows = None, slide, 0
        state.by_rows = RowPanes(shift=(latest or 0) // ROW_SLIDE * ROW_SLIDE) if by_rows else None
        state.by_time = None if by_rows else TimePanes(shift=shift, not_before=latest)

    def _offsets(self) -> dict[Source, int]:
        offsets = {}
        for series in self.state.series.series.values():
            offsets[Source(series.name, "")] = 0 if series.clock == "arrival" else series.offset  # it has no clock
            offsets |= {Source(series.name, name): offset for name, offset in series.skew.offsets.items() if name}
        return offsets

    def _log(self, examples: list[str], now: float) -> None:
        if examples and abs(now - self._rejects_logged) >= _LOG_EVERY:
            self._rejects_logged = now
            for example in examples:
                log.warning("skipped %s", example)
        for name, message in self.state.engine.account.unknown(self._engine.config.schema_fields).items():
            if name not in self._unknown_logged:
                self._unknown_logged.add(name)
                log.error("%s", message)

    def _view(self) -> View:
        everyone, is_replaced = self.state.series, self.state.engine.detector.sources.has_successor
        now = everyone.now or 0.0
        awaited = {each.name for each in everyone.overdue(now) if not is_replaced(each.name)} - self._unread
        lateness = self._engine.config.max_lateness
        series = [
            SeriesView(
                each.name,
                each.flows,
                each.cadence.last_read,
                each.watermark.allowance(lateness) / SECOND if each.clock == "event" and self.state.by_time else 0.0,
                each.stale,
                each.name in awaited,
            )
            for each in everyone.series.values()
            if not is_replaced(each.name) or now - each.cadence.last_read <= each.cadence.timeout
        ]
        # An exporter with a series of its own cannot deliver while the files that it shares do not.
        stopped = bool(awaited) and not any(
            everyone.is_delivering(each, now) and each.within not in awaited for each in everyone.series.values()
        )
        offsets = {(source.series, source.exporter): offset / SECOND for source, offset in self._offsets().items()}
        unused_times = (self.state.unused_times.get(each.name) for each in series if not each.stale)
        return replace(
            self._engine.view(),
            series=series,
            known_series=len(everyone.series),
            input_stopped=stopped,
            offsets=offsets,
            refused_files=self.files.faults,
            warnings=dict(filter(None, unused_times)),
        )
