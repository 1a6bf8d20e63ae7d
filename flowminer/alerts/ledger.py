"""The one place where alerts become feed lines: numbered, muted, acknowledged, and remembered while they fire."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from flowminer.alerts.model import FEED_VERSION, Acknowledgement, Alert, Evidence, Span, StoredAlert, is_incident
from flowminer.alerts.mutes import OF_INPUT, MuteRecord, Mutes, TimedMute
from flowminer.config import AlertKind, Config, Severity
from flowminer.schema.patterns import pattern_text
from flowminer.schema.times import time_text

HISTORY = 50
_KEYS = tuple(Alert.__annotations__)
_MARKS = ("muted", "muted_later", "acknowledged", "acknowledged_before")  # the keys that the ledger gives an alert


def alert_id(kind: AlertKind, pattern: Mapping[str, str]) -> str:
    return hashlib.sha256(f"{kind} {pattern_text(pattern)}".encode(errors="backslashreplace")).hexdigest()[:12]


def support_of(kind: AlertKind, count: int, window: Span) -> float:
    total = window.get("total", window["flows"]) if kind == "frequent" else window["flows"]
    return min(1.0, count / total) if total else 0.0


def draft(
    kind: AlertKind,
    pattern: dict[str, str],
    severity: Severity,
    count: int,
    summary: str,
    window: Span,
    evidence: Evidence,
) -> Alert:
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
        support=support_of(kind, count, window),
        summary=summary,
        window=window,
        evidence=evidence,
    )


def _changed(alert: Alert, **changes: Any) -> Alert:
    """A copy with its keys in their fixed order. A change to None removes the key."""
    merged = {**alert, **changes}
    return cast(Alert, {key: merged[key] for key in _KEYS if merged.get(key) is not None})


def with_marks_of(source: Alert, alert: Alert) -> Alert:
    """`alert`, muted and acknowledged as `source` is."""
    return _changed(alert, **{key: source.get(key) for key in _MARKS})


@dataclass
class LedgerState:
    seq: int = 0
    time: int = 0  # by which mutes are scheduled
    firing: dict[str, StoredAlert] = field(default_factory=dict)
    history: list[StoredAlert] = field(default_factory=list)
    mutes: list[TimedMute] = field(default_factory=list)


class Ledger:
    def __init__(self, state: LedgerState, config: Config) -> None:
        self.state, self.config = state, config
        self._lines: list[Alert] = []
        self._text = time_text(state.time) if state.time else ""  # of the last window's end
        self._wall_time: int | None = None

    @property
    def config(self) -> Config:
        return self._config

    @config.setter
    def config(self, config: Config) -> None:
        self._config, self._mutes = config, Mutes(self.state.mutes, config)

    @property
    def mutes(self) -> list[MuteRecord]:
        """Those in force."""
        return self._mutes.records(self.state.time or self._wall_time or 0)

    @property
    def firing(self) -> dict[str, Alert]:
        return self.state.firing

    def fire(self, alert: Alert) -> None:
        """A new alert, or one whose severity has risen. That needs attention anew, so its acknowledgement lapses."""
        known = self.firing.get(alert["id"], alert)
        marks: dict[str, Any] = {key: known.get(key) for key in _MARKS} | {"muted": self._mute(alert)}
        if marks["acknowledged"] and alert["severity"] != known["severity"]:
            marks |= {"acknowledged": None, "acknowledged_before": marks["acknowledged"]}
        if marks["muted"] and known["severity"] == "info":  # what was heard before the mute was no page
            marks["muted_later"] = None
        self.firing[alert["id"]] = self._write(_changed(alert, **marks))

    def acknowledge(self, alert_id: str, acknowledgement: Acknowledgement) -> None:
        self._mark(self.firing[alert_id], acknowledged=acknowledgement)

    def update(self, alert: Alert) -> None:
        """New figures for the page and the API; the feed has changes of state only."""
        kept = {key: self.firing[alert["id"]].get(key) for key in ("seq", "time", "severity", *_MARKS)}
        self.firing[alert["id"]] = _changed(alert, **kept)

    def resolve(self, alert: Alert, reason: Literal["recovered", "accepted"]) -> None:
        fired = self.firing.pop(alert["id"])
        kept = {key: fired.get(key) for key in ("severity", *_MARKS)}
        line = self._write(_changed(alert, status="resolved", reason=reason, **kept))
        if is_incident(line):
            self.state.history = [line, *self.state.history[: HISTORY - 1]]

    def set_time(self, time: int, text: str) -> None:
        self.state.time, self._text = time, text
        self.review_mutes()

    def set_wall_time(self, time: int) -> None:
        if time != self._wall_time:
            self._wall_time = time
            if any(mute.ends <= time for mute in self.state.mutes):
                self.set_mutes([mute for mute in self.state.mutes if mute.ends > time])
            self._review(alert for alert in self.firing.values() if alert["kind"] in OF_INPUT)

    def set_mutes(self, mutes: list[TimedMute]) -> None:
        self.state.mutes, self._mutes = mutes, Mutes(mutes, self.config)
        self._review(self.firing.values())

    def review_mutes(self) -> None:
        self._review(alert for alert in self.firing.values() if alert["kind"] not in OF_INPUT)

    def _review(self, alerts: Iterable[Alert]) -> None:
        """An alert that outlasts its mute pages now, and one that a new mute covers stops."""
        for alert in list(alerts) if self._mutes else [alert for alert in alerts if "muted" in alert]:
            if (reason := self._mute(alert)) != alert.get("muted"):
                was_heard = "muted" not in alert or "muted_later" in alert
                self._mark(alert, muted=reason, muted_later=was_heard or None)

    def _mark(self, alert: Alert, **marks: Any) -> None:
        """The line has the present time, and the alert keeps that at which it fired."""
        now = time_text(self._wall_time) if alert["kind"] in OF_INPUT and self._wall_time else self._text
        line = self._write(_changed(alert, time=now or alert["time"], **marks))
        self.firing[alert["id"]] = _changed(line, time=alert["time"])

    def take_lines(self) -> list[Alert]:
        lines, self._lines = self._lines, []
        return lines

    def _write(self, alert: Alert) -> Alert:
        self.state.seq += 1
        self._lines.append(_changed(alert, seq=self.state.seq))
        return self._lines[-1]

    def _mute(self, alert: Alert) -> str | None:
        return self._mutes.reason(alert, (self._wall_time if alert["kind"] in OF_INPUT else None) or self.state.time)
