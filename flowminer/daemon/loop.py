"""The main loop: scan, read, advance, commit, publish."""

import time
from collections.abc import Callable
from dataclasses import replace

from flowminer.alerts.model import Alert
from flowminer.config import Config
from flowminer.daemon.backlog import Backlog
from flowminer.daemon.inbox import Inbox
from flowminer.daemon.publisher import Publisher
from flowminer.engine.live import Pipeline
from flowminer.engine.view import Health
from flowminer.files.tailer import Tailer

SCAN_SECONDS = 1.0  # the periodic scan is the truth; the watcher only brings it forward
LEAST_SCAN_SECONDS = 0.1  # lets a chatty writer's lines gather into reads that are worth their fixed cost
SCAN_SHARE = 0.1  # of the time, however many files there are
COMMIT_SECONDS = 5.0
PANE_COMMIT_SECONDS = 1.0
STUCK_SECONDS = 60.0


class Loop:
    def __init__(
        self, tailer: Tailer, pipeline: Pipeline, publisher: Publisher, on_alert: Callable[[Alert], None] | None
    ) -> None:
        self.view = pipeline.view
        self.publisher = publisher
        self._tailer = tailer
        self._pipeline = pipeline
        self._on_alert = on_alert
        self._health = Health(ready=True)
        self._dirty = self._must_align = self._files_changed = True
        self._next_scan = self._earliest_scan = 0.0
        self._stepped_at = self._committed_at = self._caught_up_at = time.monotonic()
        self._committed_slides = pipeline.view.slides
        self._backlog = Backlog()

    def files_changed(self) -> bool:
        """Brings the next scan forward, from any thread. Returns whether that is news."""
        known, self._files_changed = self._files_changed, True
        return not known

    def reconfigure(self, config: Config) -> None:
        self._pipeline.reconfigure(config)
        self._tailer.set_paths(config.paths)
        self.publisher.feed.settings = config.feed
        self._dirty = self._must_align = self._files_changed = True

    def health(self) -> Health:
        """Safe to call from any thread."""
        return replace(
            self._health,
            alive=time.monotonic() - self._stepped_at < STUCK_SECONDS,
            degraded=self.publisher.degraded(),
            receivers=[worker.health() for worker in self.publisher.workers],
        )

    def act(self, inbox: Inbox) -> None:
        """Does what operators have asked for, and commits it before they are answered."""
        with inbox.applied(lambda action: self._pipeline.act(action, time.time()), self.publisher.unsaved) as changed:
            if changed:
                self._flush()
                self.view = self._pipeline.view

    def step(self) -> float:
        """Reads at most one chunk. Returns how long the loop may rest."""
        began = time.monotonic()
        if began >= self._scan_due():
            self._scan()
        if waiting := self._tailer.waiting():
            if chunk := self._tailer.read(self._pipeline.furthest_behind(waiting)):
                self._pipeline.ingest(chunk, time.time())
                self._dirty = True
            waiting = self._tailer.waiting()
        alerts = self._pipeline.advance(time.time(), waiting)
        slid = self._pipeline.view.slides != self.view.slides
        self._dirty |= slid
        unread_bytes = self._tailer.unread_bytes
        unjudged = bool(waiting) or self._pipeline.is_waiting
        self._backlog.observe(began, self._pipeline.view.flows, unread_bytes, unjudged, slid)
        self._publish(alerts, catching_up=bool(waiting))

        now = self._stepped_at = time.monotonic()
        if not waiting:
            self._caught_up_at = now
        self.view = self._pipeline.view
        self._health = replace(
            self._health,
            unread_bytes=unread_bytes,
            lag_seconds=now - self._caught_up_at,
            slide_seconds=now - began if slid else self._health.slide_seconds,
        )
        if waiting:
            return 0.0
        return min(self._scan_due() - now, LEAST_SCAN_SECONDS if alerts else SCAN_SECONDS / 2)

    def finish(self) -> None:
        self._flush()  # a restore under a changed config can make lines, and a stop may come before any step
        self.publisher.drain()
        self.publisher.acknowledge()

    def _flush(self) -> None:
        self._publish(self._pipeline.advance(time.time(), self._tailer.waiting()), catching_up=True)
        self._commit(last=True)

    def _scan_due(self) -> float:
        return self._earliest_scan if self._files_changed else self._next_scan

    def _scan(self) -> None:
        self._files_changed = False
        began = time.monotonic()
        self._tailer.scan(time.time())
        self._pipeline.forget(self._tailer.streams())
        pause = (time.monotonic() - began) / SCAN_SHARE
        self._earliest_scan = began + max(LEAST_SCAN_SECONDS, pause)
        self._next_scan = began + max(SCAN_SECONDS, pause)
        self._health = replace(self._health, files=self._tailer.files, unreadable_files=dict(self._tailer.unreadable))

    def _publish(self, alerts: list[Alert], catching_up: bool) -> None:
        delivery = self.publisher.delivery
        if alerts:
            self.publisher.queue(alerts, time.time())
        align = self._must_align and (delivery.is_open or self._backlog.is_over)
        if align:
            delivery.align(self._pipeline.view.firing, time.time())
            self._must_align = False
        if alerts or align or self._commit_is_due(catching_up):
            self._commit()
        else:
            self.publisher.acknowledge()
        if self._on_alert is not None:
            for alert in alerts:
                self._on_alert(alert)

    def _commit_is_due(self, catching_up: bool) -> bool:
        pane_closed = self._pipeline.view.slides != self._committed_slides
        pause = PANE_COMMIT_SECONDS if pane_closed and not catching_up else COMMIT_SECONDS
        return (self._dirty or self.publisher.is_behind) and time.monotonic() - self._committed_at >= pause

    def _commit(self, last: bool = False) -> None:
        self.publisher.commit(self._tailer, self._pipeline, last)
        self._dirty, self._committed_at, self._committed_slides = False, time.monotonic(), self._pipeline.view.slides
