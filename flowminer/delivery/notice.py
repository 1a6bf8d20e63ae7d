"""An alert as a receiver gets it: in Alertmanager's terms, and dated by the wall clock."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from flowminer.alerts.model import Alert
from flowminer.schema.patterns import pattern_text

_OWN_LABELS = ("alertname", "alert_id", "kind", "severity", "instance")


@dataclass(frozen=True)
class Notice:
    id: str
    labels: dict[str, str]  # the alert's identity at the receiver, so they stay as they were when it fired
    annotations: dict[str, str]
    started: float
    ended: float | None = None
    missed: bool = False  # it ended before the receiver could be told that it fired

    @classmethod
    def firing(cls, alert: Alert, extra_labels: Mapping[str, str], now: float) -> "Notice":
        pattern = {label_name(field): value for field, value in alert["pattern"].items()}
        own = {
            "alertname": f"Flowminer{alert['kind'].capitalize()}",
            "alert_id": alert["id"],
            "kind": alert["kind"],
            "severity": alert["severity"],
        }
        annotations = {
            "summary": alert["summary"],
            "pattern": pattern_text(alert["pattern"]),
            "count": str(alert["count"]),
            "support": f"{alert['support']:.4g}",
            "time": alert["time"],
            "tcpdump": alert["evidence"].get("tcpdump", ""),
            "command": alert["evidence"].get("command", ""),
        }
        labels = {**extra_labels, **pattern, **own}
        return cls(alert["id"], labels, {key: text for key, text in annotations.items() if text}, now)

    def resolved(self, reason: str, now: float, missed: bool) -> "Notice":
        # The wall clock may have been set back, and Alertmanager refuses an end before the start.
        return replace(
            self, annotations=self.annotations | {"reason": reason}, ended=max(now, self.started), missed=missed
        )

    def wire(self, ends: float | None, link: str) -> dict[str, Any]:
        """The fields that Alertmanager's API and its webhook format share."""
        return {
            "labels": self.labels,
            "annotations": self.annotations,
            "startsAt": timestamp(self.started),
            "endsAt": "0001-01-01T00:00:00Z" if ends is None else timestamp(ends),
            "generatorURL": f"{link}#{self.id}" if link else "",  # the page opens that incident
        }


def label_name(field: str) -> str:
    """A valid name that none of our own labels has."""
    if re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", field) and field not in _OWN_LABELS:
        return field
    spelled = re.sub(r"[^a-zA-Z0-9_]", lambda sign: "_" if sign[0] == " " else f"_{ord(sign[0]):x}_", field)
    return f"field_{spelled}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
