"""An alert as a receiver gets it: in Alertmanager's terms, and dated by the wall clock."""

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from flowminer.alerts.model import Alert
from flowminer.schema.patterns import pattern_text
from flowminer.schema.times import SECOND, time_text

Update = Literal["escalated", "acknowledged"]

_OWN_LABELS = ("alertname", "alert_id", "kind", "severity", "instance", "ended")
_NAMELESS_HOSTS = ("127.0.0.1", "::1", "localhost", "0.0.0.0", "::")  # every machine has these


class Sender(NamedTuple):
    """This daemon, as receivers know it."""

    link: str  # to its page
    instance: str

    @classmethod
    def at(cls, link: str, address: tuple[str, int]) -> "Sender":
        """The port tells the daemons of one machine apart."""
        host = socket.gethostname() if address[0] in _NAMELESS_HOSTS else address[0]
        return cls(link, f"[{host}]:{address[1]}" if ":" in host else f"{host}:{address[1]}")


@dataclass(frozen=True)
class Notice:
    id: str
    labels: dict[str, str]  # the alert's identity at the receiver, so they stay as they were when it fired
    annotations: dict[str, str]
    started: float
    ended: float | None = None
    missed: bool = False  # it ended before the receiver could be told that it fired
    past: bool = False  # it was missed by flowminer too, so this end is its only notice, and has the flows' times
    update: Update | None = None  # news of an alert that goes on firing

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
            "since": _real_time(alert["evidence"].get("onset", alert["time"]), now),
            "tcpdump": alert["evidence"].get("tcpdump", ""),
            "command": alert["evidence"].get("command", ""),
        }
        labels = {**extra_labels, **pattern, **own}
        return cls(alert["id"], labels, {key: text for key, text in annotations.items() if text}, now)

    def resolved(self, reason: str, now: float, line: Alert | None = None, missed: bool = False) -> "Notice":
        """`line` is the feed's, if the alert itself has ended."""
        notes = {"reason": reason}
        if line is not None:
            notes |= {"outcome": line["summary"], "ended": _real_time(line.get("ended", line["time"]), now)}
            if "height" in line["evidence"]:  # it tells the whole incident, of which the firing line saw only the start
                notes["summary"] = line["summary"]
        # The wall clock may have been set back, and Alertmanager refuses an end before the start.
        ended = max(now, self.started)
        return replace(self, annotations=self.annotations | notes, ended=ended, missed=missed, update=None)

    def as_past(self) -> "Notice":
        """Of an end. The label keeps it apart from other runs of the same pattern, and lets a route pick it out."""
        since, ended = (min(seconds_of(self.annotations[key]), self.started) for key in ("since", "ended"))
        labels = self.labels | {"ended": self.annotations["ended"]}
        return replace(self, labels=labels, started=min(since, ended), ended=ended, missed=True, past=True)

    @property
    def headline(self) -> str:
        """The summary, which must not read as news if the alert is over."""
        notes = self.annotations
        if self.missed and notes.keys() >= {"since", "ended"}:
            return f"Past, from {notes['since']} to {notes['ended']}: {notes['summary']}"
        return notes["summary"]

    def url(self, link: str) -> str:
        """A test alert has no kind, and no page of its own."""
        return f"{link.rstrip('/')}/incidents/{self.id}" if link and "kind" in self.labels else link

    def wire(self, ends: float | None, link: str) -> dict[str, Any]:
        """The fields that Alertmanager's API and its webhook format share."""
        return {
            "labels": self.labels,
            "annotations": self.annotations | {"summary": self.headline} if self.past else self.annotations,
            "startsAt": timestamp(self.started),
            "endsAt": "0001-01-01T00:00:00Z" if ends is None else timestamp(ends),
            "generatorURL": self.url(link),
        }


def label_name(field: str) -> str:
    """A valid name that none of our own labels has."""
    if re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", field) and field not in _OWN_LABELS:
        return field
    spelled = re.sub(r"[^a-zA-Z0-9_]", lambda sign: "_" if sign[0] == " " else f"_{ord(sign[0]):x}_", field)
    return f"field_{spelled}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_of(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def _real_time(time: str, now: float) -> str:
    """Rows with no time get nominal ones, counted from 1970."""
    return time_text(int(now) * SECOND) if time.startswith("197") else time
