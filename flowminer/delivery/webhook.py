"""Posts each start and each end to a webhook, in version 4 of Alertmanager's webhook format."""

import hashlib
import json
from typing import Any

from flowminer.delivery.notice import Notice
from flowminer.delivery.serial import SerialCourier


class WebhookCourier(SerialCourier):
    def _tell(self, notice: Notice) -> None:
        self._endpoint.post(payload(notice, self._sender.link))


def payload(notice: Notice, link: str) -> dict[str, Any]:
    """A group of one alert."""
    status = "firing" if notice.ended is None else "resolved"
    group = {name: notice.labels[name] for name in ("alert_id", "alertname")}
    fingerprint = hashlib.sha256(json.dumps(notice.labels, sort_keys=True).encode()).hexdigest()[:16]
    alert = notice.wire(notice.ended, link) | {"status": status, "fingerprint": fingerprint}
    return {
        "version": "4",
        "groupKey": "{}:{" + ", ".join(f'{name}="{value}"' for name, value in group.items()) + "}",
        "truncatedAlerts": 0,
        "status": status,
        "receiver": "flowminer",
        "groupLabels": group,
        "commonLabels": notice.labels,
        "commonAnnotations": alert["annotations"],
        "externalURL": link,
        "alerts": [alert],
    }
