"""Keeps one receiver's outbox in step with the alerts that its route takes."""

import logging
from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

from flowminer.alerts.model import Alert
from flowminer.config import AlertKind
from flowminer.delivery.catchup import Past
from flowminer.delivery.endpoint import Endpoint
from flowminer.delivery.notice import Notice, Sender, Update
from flowminer.delivery.outbox import Outbox, OutboxRecord
from flowminer.delivery.worker import SendError, Worker
from flowminer.engine.view import ReceiverHealth

log = logging.getLogger(__name__)


class Courier(Worker):
    updates: ClassVar[tuple[Update, ...]] = ()  # what the receiver can be told of an alert that goes on

    def __init__(self, endpoint: Endpoint, sender: Sender, record: OutboxRecord | None) -> None:
        super().__init__(endpoint.name)
        self._endpoint = endpoint
        self._sender = sender
        self.is_current = record is None  # after a restart, what it has as firing may be long over
        self._refusal: str | None = None
        self._outbox = Outbox(record)

    @abstractmethod
    def send_test(self, notice: Notice) -> None:
        """Sends an alert that ends by itself, now and with no retry."""

    def reconfigure(self, endpoint: Endpoint, sender: Sender) -> None:
        with self._guard:
            self._endpoint, self.name, self._sender = endpoint, endpoint.name, sender
            self._retry_at, self._refusal = 0.0, None
            self._guard.notify()

    def health(self) -> ReceiverHealth:
        return replace(super().health(), error=self.error or self._refusal)

    def concerns(self, kind: AlertKind) -> bool:
        return kind in self._endpoint.settings.kinds

    def queue(self, alerts: Iterable[Alert | Past], now: float) -> None:
        with self._guard:
            for alert in alerts:
                if isinstance(alert, Past):
                    self._queue_past(alert, now)
                else:
                    self._queue(alert, now)
            while self._outbox.drop_surplus():
                self._count_overflow()

    def align(self, firing: Sequence[Alert], held: Collection[str], now: float) -> None:
        """Tells the receiver of what is firing, and ends whatever else it was told of. Held alerts come later."""
        with self._guard:
            for alert_id in sorted(self._outbox.firing.keys() - {alert["id"] for alert in firing} - {*held}):
                self._resolve(alert_id, "withdrawn", now)
            self.queue((alert for alert in firing if alert["id"] not in held), now)

    def release(self) -> None:
        with self._guard:
            self._outbox.release()
            self._guard.notify()

    def record(self) -> OutboxRecord:
        with self._guard:
            return self._outbox.record()

    def _queue(self, alert: Alert, now: float) -> None:
        if alert["status"] == "resolved":
            self._resolve(alert["id"], alert.get("reason", "recovered"), now, alert)
        elif "muted" in alert:
            self._resolve(alert["id"], "muted", now)
        elif not self._endpoint.settings.takes(alert["kind"], alert["severity"]):
            self._resolve(alert["id"], "withdrawn", now)
        else:
            self._fire(alert, now)

    def _fire(self, alert: Alert, now: float) -> None:
        told = self._outbox.firing.get(alert["id"])
        if told is None and "acknowledged" in alert:
            return  # someone has it in hand, so it pages nobody new
        if told is None or told.labels["severity"] != alert["severity"]:
            notice = self._notice(alert, now)
            if told is not None and "escalated" in self.updates:
                labels = told.labels | {"severity": alert["severity"]}
                notice = replace(notice, labels=labels, started=told.started, update="escalated")
            else:  # labels are the identity there, so a rise in severity ends one alert and starts another
                self._resolve(alert["id"], "escalated", now)
            self._outbox.add(told := notice)
        if "acknowledged" in alert and "acknowledged" in self.updates and told.update != "acknowledged":
            self._outbox.add(replace(told, update="acknowledged"))

    def _queue_past(self, past: Past, now: float) -> None:
        firing, resolved = past
        if firing["id"] in self._outbox.firing:
            self._queue(resolved, now)
        elif "muted" not in firing and self._endpoint.settings.takes(firing["kind"], firing["severity"]):
            end = self._notice(firing, now).resolved(resolved.get("reason", "recovered"), now, resolved)
            self._outbox.add(end.as_past())

    def _notice(self, alert: Alert, now: float) -> Notice:
        return Notice.firing(alert, {"instance": self._sender.instance, **self._endpoint.settings.labels}, now)

    def _resolve(self, alert_id: str, reason: str, now: float, line: Alert | None = None) -> None:
        if told := self._outbox.firing.get(alert_id):
            missed = line is not None and self._outbox.is_untold(alert_id, unreachable=self.error is not None)
            self._outbox.add(told.resolved(reason, now, line, missed))

    def _queued(self) -> int:
        return len(self._outbox.queue)

    def _count_delivery(self, alerts: int) -> None:
        self._delivered += alerts
        self._refusal = None

    def _count_refusal(self, refusal: SendError, alerts: int) -> None:
        log.error("%s: %d alert(s) will not be sent again: %s", self.name, alerts, refusal)
        self._refusal = str(refusal)
        self._dropped += alerts
        self._failures += 1
