"""All the receivers together."""

import logging
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from flowminer.alerts.model import Alert, StoredAlert
from flowminer.config import Alertmanager, Config, Notify, PagerDuty, Receiver, Webhook
from flowminer.delivery.alertmanager import AlertmanagerCourier
from flowminer.delivery.catchup import CatchUp, Progress
from flowminer.delivery.courier import Courier
from flowminer.delivery.endpoint import Endpoint, endpoints
from flowminer.delivery.notice import Notice, Sender
from flowminer.delivery.notify import NotifyCourier
from flowminer.delivery.outbox import OutboxRecord
from flowminer.delivery.pagerduty import PagerDutyCourier
from flowminer.delivery.webhook import WebhookCourier
from flowminer.delivery.worker import SendError
from flowminer.schema.times import SECOND, time_text

log = logging.getLogger(__name__)

_COURIERS: dict[type[Receiver], type[Courier]] = {
    Alertmanager: AlertmanagerCourier,
    Webhook: WebhookCourier,
    Notify: NotifyCourier,
    PagerDuty: PagerDutyCourier,
}
_CAUGHT_UP = Progress()


@dataclass(frozen=True)
class DeliveryRecord:
    is_open: bool
    outboxes: dict[str, OutboxRecord]  # by the key of the endpoint
    held: list[StoredAlert] = field(default_factory=list)


class Delivery:
    """Until `align` is first called for a state, receivers get nothing: the alerts are of a backlog."""

    def __init__(self, receivers: Sequence[Endpoint], sender: Sender, record: DeliveryRecord | None = None) -> None:
        record = record or DeliveryRecord(False, {})
        self.is_open = record.is_open
        self._catch_up = CatchUp(record.held)
        self._couriers = {each.key: _courier(each, sender, record.outboxes.get(each.key)) for each in receivers}

    @property
    def couriers(self) -> list[Courier]:
        return list(self._couriers.values())

    def reconfigure(self, receivers: Sequence[Endpoint], sender: Sender) -> None:
        """A receiver whose address stays keeps its outbox. Call `align` next."""
        old, couriers = dict(self._couriers), {}
        for endpoint in receivers:
            if courier := old.pop(endpoint.key, None):
                courier.reconfigure(endpoint, sender)
            else:
                courier = _courier(endpoint, sender)
                courier.start()
            couriers[endpoint.key] = courier
        self._couriers = couriers
        for courier in old.values():
            log.info("%s was removed, with %d notice(s) unsent", courier.name, courier.health().queued)
            courier.stop()

    def queue(self, alerts: Sequence[Alert], now: float, progress: Progress = _CAUGHT_UP) -> bool:
        """Called on every step, since held alerts may have become due. Returns whether any line is due."""
        couriers = self.couriers
        lines = [line for line in alerts if self.is_open and any(each.concerns(line["kind"]) for each in couriers)]
        due = self._catch_up.due(lines, now, progress)
        for courier in couriers:
            if due:
                courier.queue(due, now)
            courier.is_current |= not progress.resuming
        return bool(due)

    def align(self, firing: Sequence[Alert], now: float) -> None:
        self.is_open = True
        for courier in self.couriers:
            courier.align(firing, self._catch_up.held_ids, now)

    def record(self) -> DeliveryRecord:
        outboxes = {key: courier.record() for key, courier in self._couriers.items()}
        return DeliveryRecord(self.is_open, outboxes, list(self._catch_up.held))


def send_test_alert(config: Config) -> list[tuple[str, str | None]]:
    """Each receiver's name, and what went wrong or None. The alert has the least severity that the receiver takes."""
    alert_id = uuid.uuid4().hex[:12]  # a new one each time, or Alertmanager would not notify again
    sender, now = Sender.at(config.http.external_url or "", config.listen), time.time()

    def send(endpoint: Endpoint) -> tuple[str, str | None]:
        own = {"alertname": "FlowminerTest", "alert_id": alert_id, "severity": endpoint.settings.min_severity}
        summary = "This is a test of the route from flowminer. No action is needed."
        labels = {"instance": sender.instance, **endpoint.settings.labels, **own}
        notice = Notice(alert_id, labels, {"summary": summary, "since": time_text(int(now) * SECOND)}, now)
        try:
            _courier(endpoint, sender).send_test(notice)
        except SendError as failure:
            return endpoint.name, str(failure)
        return endpoint.name, None

    with ThreadPoolExecutor() as pool:
        return list(pool.map(send, endpoints(config)))


def _courier(endpoint: Endpoint, sender: Sender, record: OutboxRecord | None = None) -> Courier:
    return _COURIERS[type(endpoint.settings)](endpoint, sender, record)
