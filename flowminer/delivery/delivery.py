"""All the receivers together."""

import logging
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from flowminer.alerts.model import Alert
from flowminer.config import Alertmanager, Config
from flowminer.delivery.alertmanager import AlertmanagerCourier
from flowminer.delivery.courier import Courier
from flowminer.delivery.endpoint import Endpoint, endpoints
from flowminer.delivery.notice import Notice
from flowminer.delivery.outbox import OutboxRecord
from flowminer.delivery.webhook import WebhookCourier
from flowminer.delivery.worker import SendError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeliveryRecord:
    is_open: bool
    outboxes: dict[str, OutboxRecord]  # by the key of the endpoint


class Delivery:
    """Until `align` is first called for a state, receivers get nothing: the alerts are of a backlog."""

    def __init__(self, receivers: Sequence[Endpoint], link: str, record: DeliveryRecord | None = None) -> None:
        record = record or DeliveryRecord(False, {})
        self.is_open = record.is_open
        self._couriers = {each.key: _courier(each, link, record.outboxes.get(each.key)) for each in receivers}

    @property
    def couriers(self) -> list[Courier]:
        return list(self._couriers.values())

    def reconfigure(self, receivers: Sequence[Endpoint], link: str) -> None:
        """A receiver whose address stays keeps its outbox. Call `align` next."""
        old, couriers = dict(self._couriers), {}
        for endpoint in receivers:
            if courier := old.pop(endpoint.key, None):
                courier.reconfigure(endpoint, link)
            else:
                courier = _courier(endpoint, link)
                courier.start()
            couriers[endpoint.key] = courier
        self._couriers = couriers
        for courier in old.values():
            log.info("%s was removed, with %d notice(s) unsent", courier.name, courier.health().queued)
            courier.stop()

    def queue(self, alerts: Sequence[Alert], now: float) -> None:
        if self.is_open:
            for courier in self.couriers:
                courier.queue(alerts, now)

    def align(self, firing: Sequence[Alert], now: float) -> None:
        self.is_open = True
        for courier in self.couriers:
            courier.align(firing, now)

    def record(self) -> DeliveryRecord:
        return DeliveryRecord(self.is_open, {key: courier.record() for key, courier in self._couriers.items()})


def send_test_alert(config: Config) -> list[tuple[str, str | None]]:
    """Each receiver's name, and what went wrong or None. The alert has the least severity that the receiver takes."""
    alert_id = uuid.uuid4().hex[:12]  # a new one each time, or Alertmanager would not notify again

    def send(endpoint: Endpoint) -> tuple[str, str | None]:
        own = {"alertname": "FlowminerTest", "alert_id": alert_id, "severity": endpoint.settings.min_severity}
        annotations = {"summary": "This is a test of the route from flowminer. No action is needed."}
        notice = Notice(alert_id, {**endpoint.settings.labels, **own}, annotations, time.time())
        try:
            _courier(endpoint, config.http.external_url or "").send_test(notice)
        except SendError as failure:
            return endpoint.name, str(failure)
        return endpoint.name, None

    with ThreadPoolExecutor() as pool:
        return list(pool.map(send, endpoints(config)))


def _courier(endpoint: Endpoint, link: str, record: OutboxRecord | None = None) -> Courier:
    kind = AlertmanagerCourier if isinstance(endpoint.settings, Alertmanager) else WebhookCourier
    return kind(endpoint, link, record)
