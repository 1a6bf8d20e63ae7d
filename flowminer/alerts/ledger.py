"""The one place where alerts become feed lines: numbered, marked if muted, and remembered while they fire."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast
from zoneinfo import ZoneInfo

from flowminer.alerts.model import FEED_VERSION, Alert, Evidence, Span, StoredAlert, is_incident
from flowminer.config import AlertKind, Config, Severity
from flowminer.schema.patterns import pattern_text
from flowminer.schema.times import moment, time_text

HISTORY = 50
_OF_INPUT = ("stale", "input")  # these are dated by the wall clock, since windows may stand still while they fire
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


@dataclass
class LedgerState:
    seq: int = 0
    time: int = 0  # by which mutes are scheduled
    firing: dict[str, StoredAlert] = field(default_factory=dict)
    history: list[StoredAlert] = field(default_factory=list)


class Ledger:
    def __init__(self, state: LedgerState, config: Config) -> None:
        self.state, self.config = state, config
        self._lines: list[Alert] = []
        self._text = time_text(state.time) if state.time else ""  # of the last window's end
        self._wall_time: int | None = None
        self._expiries: dict[str | None, int | None] = {}
        self._expiries_of = config

    @property
    def firing(self) -> dict[str, Alert]:
        return self.state.firing

    def fire(self, alert: Alert) -> None:
        """A new alert, or one whose severity has risen."""
        self.firing[alert["id"]] = self._write(_changed(alert, muted=self._mute(alert)))

    def update(self, alert: Alert) -> None:
        """New figures for the page and the API; the feed has changes of state only."""
        kept = {key: self.firing[alert["id"]].get(key) for key in ("seq", "time", "severity", "muted")}
        self.firing[alert["id"]] = _changed(alert, **kept)

    def resolve(self, alert: Alert, reason: Literal["recovered", "accepted"]) -> None:
        fired = self.firing.pop(alert["id"])
        ended = _changed(alert, status="resolved", reason=reason, severity=fired["severity"], muted=fired.get("muted"))
        line = self._write(ended)
        if is_incident(line):
            self.state.history = [line, *self.state.history[: HISTORY - 1]]

    def set_time(self, time: int, text: str) -> None:
        self.state.time, self._text = time, text
        self.review_mutes()

    def set_wall_time(self, time: int) -> None:
        if time != self._wall_time:
            self._wall_time = time
            self._review([alert for alert in self.firing.values() if alert["kind"] in _OF_INPUT], time_text(time))

    def review_mutes(self) -> None:
        self._review([alert for alert in self.firing.values() if alert["kind"] not in _OF_INPUT], self._text)

    def _review(self, alerts: list[Alert], time: str) -> None:
        """An alert that outlasts its mute pages now, and one that a new mute covers stops."""
        for alert in alerts:
            if (self._mute(alert) is None) != ("muted" not in alert):
                self.fire(_changed(alert, time=time or alert["time"]))

    def take_lines(self) -> list[Alert]:
        lines, self._lines = self._lines, []
        return lines

    def _write(self, alert: Alert) -> Alert:
        self.state.seq += 1
        self._lines.append(_changed(alert, seq=self.state.seq))
        return self._lines[-1]

    def _mute(self, alert: Alert) -> str | None:
        time = (self._wall_time if alert["kind"] in _OF_INPUT else None) or self.state.time
        for mute in self.config.mute:
            until = self._expiry(mute.until)
            if (
                alert["kind"] in mute.kinds
                and (mute.match is None or (alert["kind"] not in _OF_INPUT and mute.match.covers(alert["pattern"])))
                and (until is None or time < until)
                and (not mute.schedule or mute.schedule.holds(moment(time).astimezone(ZoneInfo(self.config.timezone))))
            ):
                return mute.reason
        return None

    def _expiry(self, text: str | None) -> int | None:
        if self._expiries_of is not self.config:
            self._expiries, self._expiries_of = {}, self.config
        if text not in self._expiries:
            self._expiries[text] = self.config.moment(text)
        return self._expiries[text]
