"""Stale alerts: a series of files has stopped, which also explains why its flows are missing."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from flowminer.alerts.judge.wording import duration_text
from flowminer.alerts.ledger import Ledger, draft
from flowminer.alerts.model import Alert, Evidence, Span
from flowminer.schema.columns import evenly, join
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.windows.series import Roster
from flowminer.windows.shelf import Load, Shelf, State, new_name, shelve, unshelve
from flowminer.windows.window import time_text

_SAMPLE_ROWS = 512
_SAMPLE_EVERY = 60.0
_STILL_A_SURGE = 2  # times its usual share, with the silent series' flows counted in


class StaleAlerts:
    def __init__(self, roster: Roster, ledger: Ledger) -> None:
        self._roster, self._ledger = roster, ledger
        self._samples: dict[str, tuple[str, float, Flows]] = {}  # what each series lately held: name, when, rows
        self._now = 0.0
        ledger.soften = self._soften

    @property
    def series(self) -> dict[str, Alert]:
        return {alert["pattern"]["series"]: alert for alert in self._ledger.firing.values() if alert["kind"] == "stale"}

    def note(self, series: str, flows: Flows, now: float) -> None:
        _, taken, held = self._samples.get(series, ("", 0.0, flows.take(slice(0))))
        if len(held) < _SAMPLE_ROWS or abs(now - taken) >= _SAMPLE_EVERY:
            fresh = flows.take(evenly(len(flows), _SAMPLE_ROWS))
            self._samples[series] = new_name(), now, join([fresh, held.take(slice(_SAMPLE_ROWS - len(fresh)))])

    def review(self, now: float, waiting: Collection[str], accept_after: int) -> None:
        self._now = now
        self._ledger.set_wall_time(int(now) * 1000)
        for name, alert in self.series.items():
            began, evidence = min(now, self._began(alert)), alert["evidence"]
            if name in self._roster and not self._roster[name].lapsed:
                summary = f"Flows come from {name} again, after {duration_text(now - began)}"
                self._ledger.resolve(self._draft(name, summary, evidence, began, now), "recovered")
            elif name not in self._roster or now - began - evidence["silent_seconds"] >= accept_after / 1000:
                summary = f"{name} has been silent for {duration_text(now - began)} and is no longer expected"
                self._ledger.resolve(self._draft(name, summary, evidence, began, now), "accepted")
                self._roster.forget(name)
        for series in self._roster.newly_stale(now, waiting):
            silence = now - series.last_read
            summary = f"No flows have come from {series.name} for {duration_text(silence)}"
            evidence = Evidence(silent_seconds=round(silence), cadence_seconds=round(series.cadence))
            self._ledger.fire(self._draft(series.name, summary, evidence, series.last_read, now))
        self._samples = {name: sample for name, sample in self._samples.items() if name in self._roster}

    def excuse(self, pattern: dict[str, str], usual_share: float) -> str | None:
        """The silent series that had most of a pattern's flows, or more than its part of them.

        It need not be stale yet: on the arrival clock no window waits, and the drop shows first.
        """
        for name, part in self._silent_parts().items():
            if name in self._samples:
                share = Filter.of(pattern).mask(self._samples[name][2]).mean()
                if share >= min(0.5, 1.2 * usual_share) or share * part >= usual_share / 2:
                    return name
        return None

    def _soften(self, alert: Alert) -> Alert:
        """Where only shares are judged, all that is left seems to surge when a series falls silent."""
        evidence = alert["evidence"]
        if alert["kind"] != "surge" or evidence["now"]["rate"] is not None or not (parts := self._silent_parts()):
            return alert
        if evidence["now"]["share"] * (1 - sum(parts.values())) >= _STILL_A_SURGE * evidence["usual"]["share"]:
            return alert
        softened = alert.copy()
        softened["severity"], softened["evidence"] = "info", evidence.copy()
        softened["evidence"]["stale_series"] = max(parts, key=parts.__getitem__)
        return softened

    def _silent_parts(self) -> dict[str, float]:
        """The part of all flows that each silent series used to bring."""
        rates = {s.name: s.flows / (s.last_read - s.first_read) for s in self._roster if s.established}
        overall = sum(rate for name, rate in rates.items() if not self._roster[name].succeeded) or 1
        return {series.name: rates.get(series.name, 0) / overall for series in self._roster.overdue(self._now)}

    @staticmethod
    def _began(alert: Alert) -> float:
        return datetime.fromisoformat(alert["window"]["start"]).timestamp()

    @staticmethod
    def _draft(series: str, summary: str, evidence: Evidence, began: float, now: float) -> Alert:
        span = Span(start=time_text(int(began) * 1000), end=time_text(int(now) * 1000), flows=0)
        return draft("stale", {"series": series}, "warning", 0, summary, span, evidence)

    def save(self, shelf: Shelf) -> State:
        return {series: [shelve(shelf, name, flows), when] for series, (name, when, flows) in self._samples.items()}

    def restore(self, state: State, load: Load) -> None:
        self._samples = {series: (name, when, unshelve(load, name)) for series, (name, when) in state.items()}
