"""Posts each start and each end to a webhook, in version 4 of Alertmanager's webhook format."""

import hashlib
import json
from typing import Any

from flowminer.delivery.courier import Courier
from flowminer.delivery.endpoint import StatusError
from flowminer.delivery.notice import Notice

_ATTEMPTS_BEFORE_POSTPONING = 3


class WebhookCourier(Courier):
    def send_test(self, notice: Notice) -> None:
        for state in (notice, notice.resolved("test", notice.started, missed=False)):
            self._endpoint.post(payload(state, self._link))

    def _is_due(self) -> bool:
        return bool(self._outbox.due(1))

    def _send(self) -> None:
        with self._guard:
            ((number, notice),) = self._outbox.due(1).items()
        try:
            self._endpoint.post(payload(notice, self._link))
        except StatusError as failure:
            with self._guard:
                if failure.is_final:
                    self._outbox.withdraw(number)
                elif failure.status == 500 and self._failures_in_a_row >= _ATTEMPTS_BEFORE_POSTPONING:
                    self._outbox.postpone(notice.id)  # it may be this one alert that the receiver chokes on
            if not failure.is_final:
                raise
            self._count_refusal(failure, 1)
        else:
            with self._guard:
                self._outbox.remove([number])
            self._delivered += 1


def payload(notice: Notice, link: str) -> dict[str, Any]:
    """A group of one alert."""
    status = "firing" if notice.ended is None else "resolved"
    group = {name: notice.labels[name] for name in ("alert_id", "alertname")}
    fingerprint = hashlib.sha256(json.dumps(notice.labels, sort_keys=True).encode()).hexdigest()[:16]
    return {
        "version": "4",
        "groupKey": "{}:{" + ", ".join(f'{name}="{value}"' for name, value in group.items()) + "}",
        "truncatedAlerts": 0,
        "status": status,
        "receiver": "flowminer",
        "groupLabels": group,
        "commonLabels": notice.labels,
        "commonAnnotations": notice.annotations,
        "externalURL": link,
        "alerts": [notice.wire(notice.ended, link) | {"status": status, "fingerprint": fingerprint}],
    }
