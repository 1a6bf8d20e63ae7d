"""Commit, then publish: no line reaches an output before the state that made it is on disk."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from flowminer.alerts.model import Alert, is_incident
from flowminer.delivery.catchup import Progress
from flowminer.delivery.courier import Courier
from flowminer.delivery.delivery import Delivery
from flowminer.delivery.feed import FeedWriter
from flowminer.engine.live import Pipeline
from flowminer.files.tailer import Tailer
from flowminer.store.blobs import Arrays
from flowminer.store.incidents import KEPT_INCIDENTS
from flowminer.store.records import State
from flowminer.store.store import Store, StoreError
from flowminer.store.values import EngineCodec

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
DRAIN_SECONDS = 2.0


class Publisher:
    def __init__(self, store: Store | None, codec: EngineCodec, feed: FeedWriter, delivery: Delivery) -> None:
        self.feed = feed
        self.delivery = delivery
        self._store, self._codec = store, codec
        self._store_error: str | None = None
        self._retry_at = 0.0
        self._unsaved: deque[Alert] = deque(maxlen=2 * KEPT_INCIDENTS)
        self._drain_by: float | None = None
        self._saved_progress: list[tuple[int, int]] = []

    @property
    def workers(self) -> list[FeedWriter | Courier]:
        return [self.feed, *self.delivery.couriers]

    @property
    def is_behind(self) -> bool:
        """Whether the last commit failed."""
        return self._store_error is not None

    def unsaved(self) -> str | None:
        """Why the last commit failed."""
        return self._store_error

    def degraded(self) -> str | None:
        return self._store_error or self.feed.trouble()

    def queue(self, alerts: Sequence[Alert], now: float, progress: Progress) -> bool:
        """Returns whether any line is an incident's, or is due at a receiver."""
        self.feed.queue(alerts)
        self._unsaved.extend(filter(is_incident, alerts))
        return self.delivery.queue(alerts, now, progress) or any(map(is_incident, alerts))

    def commit(self, tailer: Tailer, pipeline: Pipeline, last: bool = False) -> None:
        """Publishes what is queued even if it cannot be saved: a repeated page is better than none."""
        if self._store is not None and (last or time.monotonic() >= self._retry_at):
            record, blobs = self._codec.encode(replace(pipeline.state, files={}))
            self._saved_progress = self._progress()
            state = State(
                tailer.record(), self.feed.record(), self.delivery.record(), record, dict(pipeline.state.files)
            )
            self._save(self._store, state, blobs)
        for worker in self.workers:
            worker.release()

    def acknowledge(self) -> None:
        """Saves what the outputs have sent since the commit, so that a crash repeats as little as it can."""
        store = self._store
        if store is not None and store.state and not self.is_behind and self._progress() != self._saved_progress:
            self._saved_progress = self._progress()
            # Lines that have come since the commit are saved only with the state that made them.
            feed, delivery = self.feed.record(only_released=True), self.delivery.record()
            delivery = replace(delivery, held=store.state.delivery.held)
            self._save(store, replace(store.state, feed=feed, delivery=delivery), None)

    def drain(self) -> None:
        """Gives the outputs a moment to finish. What is left stays in the state for the next start."""
        self._drain_by = self._drain_by or time.monotonic() + DRAIN_SECONDS
        for worker in self.workers:
            worker.stop()
        for worker in self.workers:
            worker.join(self._drain_by)

    def _progress(self) -> list[tuple[int, int]]:
        healths = (courier.health() for courier in self.delivery.couriers)
        return [(self.feed.health().delivered, 0), *((health.delivered, health.queued) for health in healths)]

    def _save(self, store: Store, state: State, blobs: Mapping[str, Callable[[], Arrays]] | None) -> None:
        try:
            store.commit(state, blobs, self._unsaved)
        except StoreError as error:
            if not self.is_behind:
                log.error("%s. Alerting goes on from memory, and saving is tried again.", error)
            self._store_error, self._retry_at = str(error), time.monotonic() + RETRY_SECONDS
        else:
            if self.is_behind:
                log.info("The state is being saved again.")
            self._store_error = None
            self._unsaved.clear()
