"""Posts to PagerDuty's Events API v2, with one key from an alert's trigger to its resolve."""

from typing import Any

from flowminer.delivery.answers import shortened
from flowminer.delivery.message import printable
from flowminer.delivery.notice import Notice, timestamp
from flowminer.delivery.serial import SerialCourier

_LONGEST_KEY, _LONGEST_SUMMARY = 255, 1024  # characters, by the API's documentation


class PagerDutyCourier(SerialCourier):
    updates = ("escalated", "acknowledged")
    merges_missed = True

    def _tell(self, notice: Notice) -> None:
        if notice.update == "acknowledged":
            self._post("acknowledge", notice)
        elif notice.ended is None or notice.missed:
            self._post("trigger", notice, **self._details(notice))
        if notice.ended is not None:
            self._post("resolve", notice)

    def _post(self, action: str, notice: Notice, **details: Any) -> None:
        # With the instance in the key, one daemon's recovery resolves no other's alert.
        key = printable(f"flowminer/{notice.id}/{notice.labels['instance']}")[:_LONGEST_KEY]
        event = {"routing_key": self._endpoint.routing_key, "event_action": action, "dedup_key": key}
        self._endpoint.post(event | details)

    def _details(self, notice: Notice) -> dict[str, Any]:
        labels, notes, url = notice.labels, notice.annotations, notice.url(self._sender.link)
        payload = {
            "summary": shortened(printable(notice.headline), _LONGEST_SUMMARY),
            "source": printable(labels["instance"]),
            "severity": "info" if notice.past else labels["severity"],  # which PagerDuty takes as low urgency
            "timestamp": notes.get("since", timestamp(notice.started)),
            "class": labels["alertname"],
            "custom_details": {name: printable(text) for name, text in (labels | notes).items()},
        }
        links = {"client_url": url, "links": [{"href": url, "text": "Evidence"}]} if url else {}
        return {"payload": payload, "client": "flowminer"} | links
