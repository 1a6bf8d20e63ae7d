"""Stale alerts: a series of files has stopped, which also explains why its flows are missing."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from flowminer.alerts.judge.wording import duration_text
from flowminer.alerts.ledger import Ledger, draft
from flowminer.alerts.model import Alert, Evidence, Span
from flowminer.formats.flows import Flows
from flowminer.items.columns import evenly, join
from flowminer.items.filters import Filter
from flowminer.windows.series import Roster
from flowminer.windows.shelf import Load, Shelf, State, new_name, shelve, unshelve
from flowminer.windows.window import time_text

_SAMPLE_ROWS = 256
_SAMPLE_EVERY = 60.0


class StaleAlerts:
    def __init__(self, roster: Roster, ledger: Ledger) -> None:
        self._roster, self._ledger = roster, ledger
        self._samples: dict[str, tuple[str, float, Flows]] = {}  # what each series lately held: name, when, rows

    @property
    def series(self) -> dict[str, Alert]:
        return {alert["pattern"]["series"]: alert for alert in self._ledger.firing.values() if alert["kind"] == "stale"}

    def note(self, series: str, flows: Flows, now: float) -> None:
        _, taken, held = self._samples.get(series, ("", 0.0, flows.take(slice(0))))
        if len(held) < _SAMPLE_ROWS or abs(now - taken) >= _SAMPLE_EVERY:
            fresh = flows.take(evenly(len(flows), _SAMPLE_ROWS))
            self._samples[series] = new_name(), now, join([fresh, held.take(slice(_SAMPLE_ROWS - len(fresh)))])

    def review(self, now: float, waiting: Collection[str], accept_after: int) -> None:
        firing = self.series
        for series in self._roster.stale(now, waiting):
            if series.name not in firing:
                silence = now - series.last_read
                summary = f"No flows have come from {series.name} for {duration_text(silence)}"
                evidence = Evidence(silent_seconds=round(silence), cadence_seconds=round(series.cadence))
                self._ledger.fire(self._draft(series.name, summary, evidence, now - silence, now))
        for name, alert in firing.items():
            began, evidence = self._began(alert), alert["evidence"]
            if name in self._roster and self._roster[name].last_read > began + 1:
                summary = f"Flows come from {name} again, after {duration_text(now - began)}"
                self._ledger.resolve(self._draft(name, summary, evidence, began, now), "recovered")
            elif name not in self._roster or now - began - evidence["silent_seconds"] >= accept_after / 1000:
                summary = f"{name} has been silent for {duration_text(now - began)} and is no longer expected"
                self._ledger.resolve(self._draft(name, summary, evidence, began, now), "accepted")
                self._roster.forget(name)
        self._samples = {name: sample for name, sample in self._samples.items() if name in self._roster}

    def excuse(self, pattern: dict[str, str], usual_share: float) -> str | None:
        """The stale series that had more than its part of a pattern's flows."""
        for name in self.series:
            if name in self._samples:
                share = Filter.of(pattern).mask(self._samples[name][2]).mean()
                if share >= min(0.5, 1.2 * usual_share):
                    return name
        return None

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
