"""Keeps one receiver's outbox in step with the alerts that its route takes."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Sequence

from flowminer.alerts.model import Alert
from flowminer.delivery.endpoint import Endpoint, StatusError
from flowminer.delivery.notice import Notice
from flowminer.delivery.outbox import Outbox, OutboxRecord
from flowminer.delivery.worker import Worker

log = logging.getLogger(__name__)


class Courier(Worker):
    def __init__(self, endpoint: Endpoint, link: str, record: OutboxRecord | None) -> None:
        super().__init__(endpoint.name)
        self._endpoint = endpoint
        self._link = link
        self._outbox = Outbox(record)

    @abstractmethod
    def send_test(self, notice: Notice) -> None:
        """Sends an alert that ends by itself, now and with no retry."""

    def reconfigure(self, endpoint: Endpoint, link: str) -> None:
        with self._guard:
            self._endpoint, self.name, self._link = endpoint, endpoint.name, link
            self._retry_at = 0.0
            self._guard.notify()

    def queue(self, alerts: Iterable[Alert], now: float) -> None:
        with self._guard:
            for alert in alerts:
                self._queue(alert, now)
            while self._outbox.drop_surplus():
                self._count_overflow()

    def align(self, firing: Sequence[Alert], now: float) -> None:
        """Tells the receiver of what is firing, and ends whatever else it was told of."""
        with self._guard:
            for alert_id in sorted(self._outbox.firing.keys() - {alert["id"] for alert in firing}):
                self._resolve(alert_id, "withdrawn", now)
            self.queue(firing, now)

    def release(self) -> None:
        with self._guard:
            self._outbox.release()
            self._guard.notify()

    def record(self) -> OutboxRecord:
        with self._guard:
            return self._outbox.record()

    def _queue(self, alert: Alert, now: float) -> None:
        settings = self._endpoint.settings
        if alert["status"] == "resolved":
            self._resolve(alert["id"], alert.get("reason", "recovered"), now)
        elif "muted" in alert:
            self._resolve(alert["id"], "muted", now)
        elif not settings.takes(alert["kind"], alert["severity"]):
            self._resolve(alert["id"], "withdrawn", now)
        elif (told := self._outbox.firing.get(alert["id"])) is None or told.labels["severity"] != alert["severity"]:
            # Labels are the identity at a receiver, so a rise in severity ends one alert there and starts another.
            self._resolve(alert["id"], "escalated", now)
            self._outbox.fire(Notice.firing(alert, settings.labels, now))

    def _resolve(self, alert_id: str, reason: str, now: float) -> None:
        if alert_id in self._outbox.firing:
            self._outbox.resolve(alert_id, reason, now, unreachable=self.error is not None)

    def _queued(self) -> int:
        return len(self._outbox.queue)

    def _count_refusal(self, refusal: StatusError, alerts: int) -> None:
        log.error("%s %s, so %d alert(s) will not be sent again", self.name, refusal, alerts)
        self._dropped += alerts
        self._failures += 1
