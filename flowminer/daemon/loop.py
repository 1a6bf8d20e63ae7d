"""The main loop: scan, read, advance, commit, publish."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count

from flowminer.alerts.model import Alert
from flowminer.config import Config
from flowminer.daemon.backlog import Backlog
from flowminer.daemon.history import HistoryFeed
from flowminer.daemon.inbox import Inbox
from flowminer.daemon.memory import release_freed_memory
from flowminer.daemon.publisher import Publisher
from flowminer.engine.live import Pipeline
from flowminer.engine.view import Health
from flowminer.files.paths import is_side_log
from flowminer.files.tailer import Tailer

SCAN_SECONDS = 1.0  # the periodic scan is the truth; the watcher only brings it forward
LEAST_SCAN_SECONDS = 0.1  # lets a chatty writer's lines gather into reads that are worth their fixed cost
SCAN_SHARE = 0.1  # of the time, however slow the disk is
_TIMED_SCANS = 3  # the quickest of so many sets the pace, so that finding many new files once delays no later scan
_MOST_WRITTEN = 10_000  # paths that the watcher has named and no scan has taken; the scan finds the others in time
STEP_SECONDS = 0.25  # of reading, and then of closing panes, before signals, the watchdog and the page have their turn
STEP_BYTES = 8 << 20
COMMIT_SECONDS = 5.0
PANE_COMMIT_SECONDS = 1.0
STUCK_SECONDS = 60.0


class Loop:
    def __init__(
        self,
        tailer: Tailer,
        pipeline: Pipeline,
        publisher: Publisher,
        history: HistoryFeed,
        on_alert: Callable[[Alert], None] | None,
    ) -> None:
        self.view = pipeline.view
        self.publisher = publisher
        self._tailer = tailer
        self._pipeline = pipeline
        self._history = history
        self._on_alert = on_alert
        self._health = Health(ready=True)
        self._dirty = self._must_align = self._files_changed = True
        self._next_scan = self._earliest_scan = 0.0
        self._written: deque[str] = deque(maxlen=_MOST_WRITTEN)
        self._scan_seconds: deque[float] = deque([0.0], maxlen=_TIMED_SCANS)
        self._stepped_at = self._committed_at = self._changed_at = time.monotonic()
        self._behind_since: float | None = self._stepped_at  # input may have been waiting since then
        self._pane_closed = False  # since the last commit
        self._backlog = Backlog()
        self._uncommitted: list[Alert] = []

    def files_changed(self, paths: Iterable[str]) -> bool:
        """Brings the next scan forward, from any thread. Returns whether that is news."""
        self._written.extend(paths)
        if not (known := self._files_changed):
            self._changed_at, self._files_changed = time.monotonic(), True
        return not known

    def reconfigure(self, config: Config) -> None:
        if config.history is None and self._history.health() is not None:
            self._flush()  # what has closed so far still belongs in the history
        self._pipeline.reconfigure(config)
        self._history.configure(config.history)
        self._tailer.set_paths(config.paths)
        self.publisher.feed.settings = config.feed
        self._dirty = self._must_align = True
        self._next_scan = self._earliest_scan = 0.0

    def health(self) -> Health:
        """Safe to call from any thread."""
        behind_since, now = self._behind_since, time.monotonic()
        return replace(
            self._health,
            alive=now - self._stepped_at < STUCK_SECONDS,
            lag_seconds=0.0 if behind_since is None else now - behind_since,
            degraded=self.publisher.degraded(),
            history=self._history.health(),
            receivers=[worker.health() for worker in self.publisher.workers],
        )

    def act(self, inbox: Inbox) -> None:
        """Does what operators have asked for, and commits it before they are answered."""
        with inbox.applied(lambda action: self._pipeline.act(action, time.time()), self.publisher.unsaved) as changed:
            if changed:
                self._flush()
                self.view = self._pipeline.view

    def step(self) -> float:
        """Does a bounded share of the work that waits. Returns how long the loop may rest."""
        began, pipeline = time.monotonic(), self._pipeline
        if began >= self._scan_due():
            self._scan()
        waiting = self._tailer.waiting()
        if waiting and not pipeline.is_behind:
            self._read(waiting)
            waiting = self._tailer.waiting()
        deadline = time.monotonic() + STEP_SECONDS
        alerts = pipeline.advance(time.time(), waiting, lambda: time.monotonic() < deadline)
        slid = pipeline.view.slides != self.view.slides
        if slid:
            self._dirty = self._pane_closed = True
            release_freed_memory()
        unread_bytes, is_behind = self._tailer.unread_bytes, bool(waiting) or pipeline.is_behind
        self._backlog.observe(
            began, pipeline.view.flows, unread_bytes + pipeline.open_rows, pipeline.has_unjudged, slid
        )
        self._publish(alerts, catching_up=is_behind)

        now = self._stepped_at = time.monotonic()
        self._behind_since = (self._behind_since or began) if is_behind else None
        self.view = pipeline.view
        self._health = replace(
            self._health, unread_bytes=unread_bytes, slide_seconds=now - began if slid else self._health.slide_seconds
        )
        self._record(has_committed=self._committed_at >= began, is_behind=is_behind)
        if is_behind:
            return 0.0
        return min(self._scan_due() - time.monotonic(), LEAST_SCAN_SECONDS if alerts else SCAN_SECONDS / 2)

    def finish(self) -> None:
        self._flush()  # a restore under a changed config can make lines, and a stop may come before any step
        if not self.publisher.is_behind:
            self._history.show_open(all_of_them=True)
        self.publisher.drain()
        self.publisher.acknowledge()

    def _record(self, has_committed: bool, is_behind: bool) -> None:
        """The history comes last, when the pages are out."""
        if self._history.after_step(not self.publisher.is_behind, has_committed):
            self._dirty = self._pane_closed = True
        elif not (self._dirty or is_behind or self.publisher.is_behind):
            self._history.show_open()

    def _flush(self) -> None:
        self._publish(self._pipeline.advance(time.time(), self._tailer.waiting(), lambda: False), catching_up=True)
        self._commit(last=True)

    def _scan_due(self) -> float:
        return self._earliest_scan if self._files_changed else self._next_scan

    def _scan(self) -> None:
        tailer, files, began = self._tailer, self._pipeline.files, time.monotonic()
        if self._files_changed:
            self._behind_since = self._behind_since or self._changed_at
        self._files_changed = False
        written = dict.fromkeys(self._written.popleft() for _ in range(len(self._written)))
        files.forget(tailer.scan(time.time(), written))
        files.locate(tailer.path_of, is_side_log)
        files.review_stopped(tailer.stopped)
        for stream, start in files.take_rewinds().items():
            tailer.rewind(stream, start)
        self._scan_seconds.append(time.monotonic() - began)
        pause = min(self._scan_seconds) / SCAN_SHARE
        self._earliest_scan = began + max(LEAST_SCAN_SECONDS, pause)
        self._next_scan = began + max(SCAN_SECONDS, pause)
        self._health = replace(
            self._health, files=tailer.files, unreadable_files=dict(tailer.unreadable), empty_paths=tailer.empty_paths
        )

    def _read(self, waiting: list[str]) -> None:
        """Many chunks for each look at the panes, since that look takes time for every series."""
        queue, turns = sorted((self._pipeline.progress(series), 0, series) for series in waiting), count(1)
        room, deadline = STEP_BYTES, time.monotonic() + STEP_SECONDS
        while queue and room > 0 and time.monotonic() < deadline:
            *_, series = heapq.heappop(queue)
            if chunk := self._tailer.read(series):
                self._pipeline.ingest(chunk, time.time())
                self._dirty, room = True, room - len(chunk.data)
                heapq.heappush(queue, (self._pipeline.progress(series), next(turns), series))

    def _publish(self, alerts: list[Alert], catching_up: bool) -> None:
        delivery = self.publisher.delivery
        progress = self._backlog.progress(catching_up, self._pipeline.view.window)
        is_urgent = self.publisher.queue(alerts, time.time(), progress)
        self._uncommitted += alerts
        self._dirty |= bool(alerts)
        align = self._must_align and (delivery.is_open or self._backlog.is_over)
        if align:
            delivery.align(self._pipeline.view.firing, time.time())
            self._must_align = False
        # In a backlog nearly every step has lines about frequent patterns, and a commit for each would slow it down.
        if is_urgent or align or (self._uncommitted and not catching_up) or self._commit_is_due(catching_up):
            self._commit()
        else:
            self.publisher.acknowledge()

    def _commit_is_due(self, catching_up: bool) -> bool:
        pause = PANE_COMMIT_SECONDS if self._pane_closed and not catching_up else COMMIT_SECONDS
        return (self._dirty or self.publisher.is_behind) and time.monotonic() - self._committed_at >= pause

    def _commit(self, last: bool = False) -> None:
        self._history.before_commit(not self.publisher.is_behind, last)
        self.publisher.commit(self._tailer, self._pipeline, last)
        if not self.publisher.is_behind:
            self._history.after_commit()
        release_freed_memory()
        self._dirty, self._pane_closed, self._committed_at = False, False, time.monotonic()
        alerts, self._uncommitted = self._uncommitted, []
        if self._on_alert is not None:
            for alert in alerts:
                self._on_alert(alert)
