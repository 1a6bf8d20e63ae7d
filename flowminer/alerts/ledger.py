"""The one place where alerts become feed lines: numbered, marked if muted, and remembered while they fire."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any, Literal, cast
from zoneinfo import ZoneInfo

from flowminer.alerts.model import FEED_VERSION, Alert, Evidence, Span
from flowminer.config import AlertKind, Config, Severity
from flowminer.items.text import pattern_text
from flowminer.windows.shelf import State
from flowminer.windows.window import moment

HISTORY = 50
_KEYS = tuple(Alert.__annotations__)


def alert_id(kind: AlertKind, pattern: Mapping[str, str]) -> str:
    return hashlib.sha256(f"{kind} {pattern_text(pattern)}".encode(errors="backslashreplace")).hexdigest()[:12]


def draft(
    kind: AlertKind,
    pattern: dict[str, str],
    severity: Severity,
    count: int,
    summary: str,
    window: Span,
    evidence: Evidence,
) -> Alert:
    total = window.get("total", window["flows"]) if kind == "frequent" else window["flows"]
    return Alert(
        version=FEED_VERSION,
        seq=0,
        id=alert_id(kind, pattern),
        time=window["end"],
        status="firing",
        kind=kind,
        severity=severity,
        pattern=pattern,
        count=count,
        support=min(1.0, count / total) if total else 0.0,
        summary=summary,
        window=window,
        evidence=evidence,
    )


def _changed(alert: Alert, **changes: Any) -> Alert:
    """A copy with its keys in their fixed order. A change to None removes the key."""
    merged = {**alert, **changes}
    return cast(Alert, {key: merged[key] for key in _KEYS if merged.get(key) is not None})


class Ledger:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.firing: dict[str, Alert] = {}
        self.history: list[Alert] = []
        self._seq = 0
        self._lines: list[Alert] = []
        self._time = 0  # by which mutes are scheduled

    def fire(self, alert: Alert) -> None:
        self.firing[alert["id"]] = self._write(_changed(alert, muted=self._mute(alert)))

    def update(self, alert: Alert) -> None:
        """New figures for the page and the API; the feed has changes of state only."""
        kept = {key: self.firing[alert["id"]].get(key) for key in ("seq", "time", "severity", "muted")}
        self.firing[alert["id"]] = _changed(alert, **kept)

    def resolve(self, alert: Alert, reason: Literal["recovered", "accepted"]) -> None:
        fired = self.firing.pop(alert["id"])
        ended = _changed(alert, status="resolved", reason=reason, severity=fired["severity"], muted=fired.get("muted"))
        line = self._write(ended)
        if alert["kind"] != "frequent":
            self.history = [line, *self.history[: HISTORY - 1]]

    def set_time(self, time: int, text: str) -> None:
        """An alert that outlasts its mute pages now, and one that a new mute covers stops."""
        self._time = time
        for alert in list(self.firing.values()):
            if (self._mute(alert) is None) != ("muted" not in alert):
                self.fire(_changed(alert, time=text))

    def take_lines(self) -> list[Alert]:
        lines, self._lines = self._lines, []
        return lines

    def _write(self, alert: Alert) -> Alert:
        self._seq += 1
        self._lines.append(_changed(alert, seq=self._seq))
        return self._lines[-1]

    def _mute(self, alert: Alert) -> str | None:
        for mute in self.config.mute:
            until = self.config.moment(mute.until)
            if (
                alert["kind"] in mute.kinds
                and (mute.match is None or (alert["kind"] != "stale" and mute.match.covers(alert["pattern"])))
                and (until is None or self._time < until)
                and (
                    not mute.schedule
                    or mute.schedule.holds(moment(self._time).astimezone(ZoneInfo(self.config.timezone)))
                )
            ):
                return mute.reason
        return None

    def save(self) -> State:
        return {"seq": self._seq, "time": self._time, "firing": list(self.firing.values()), "history": self.history}

    def restore(self, state: State) -> None:
        self._seq, self._time, self.history = state["seq"], state["time"], state["history"]
        self.firing = {alert["id"]: alert for alert in state["firing"]}
