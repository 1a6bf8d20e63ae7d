"""Stale alerts: a series of files has stopped."""

from __future__ import annotations

from collections.abc import Callable, Collection
from datetime import datetime

from flowminer.alerts.ledger import Ledger, draft
from flowminer.alerts.model import Alert, Evidence, Span
from flowminer.schema.times import SECOND, duration_text, time_text
from flowminer.windows.series import AllSeries


def review_stale(
    everyone: AllSeries, ledger: Ledger, now: float, waiting: Collection[str], is_replaced: Callable[[str], bool]
) -> None:
    """A series that another has taken over from is not missed."""
    ledger.set_wall_time(int(now) * SECOND)
    for alert in [alert for alert in ledger.firing.values() if alert["kind"] == "stale"]:
        name, evidence = alert["pattern"]["series"], alert["evidence"]
        series, began = (
            everyone.series.get(name),
            min(now, datetime.fromisoformat(alert["window"]["start"]).timestamp()),
        )
        if series is not None and not series.stale:
            summary = f"Flows come from {name} again, after {duration_text(now - began)}"
            ledger.resolve(_draft(name, summary, evidence, began, now) | {"id": alert["id"]}, "recovered")
        elif series is None or (now - began - evidence["silent_seconds"]) * SECOND >= ledger.config.accept_after:
            summary = f"{name} has been silent for {duration_text(now - began)} and is no longer expected"
            ledger.resolve(_draft(name, summary, evidence, began, now) | {"id": alert["id"]}, "accepted")
            everyone.series.pop(name, None)
    for series in everyone.overdue(now):
        cadence = series.cadence
        if (
            not (series.stale or series.name in waiting or is_replaced(series.name))
            and everyone.silence(series, now) > cadence.timeout
        ):
            series.stale, silence = True, now - cadence.last_read
            summary = f"No flows have come from {series.name} for {duration_text(silence)}"
            evidence = Evidence(silent_seconds=round(silence), cadence_seconds=round(cadence.seconds))
            ledger.fire(_draft(series.name, summary, evidence, cadence.last_read, now))


def _draft(series: str, summary: str, evidence: Evidence, began: float, now: float) -> Alert:
    span = Span(start=time_text(int(began) * SECOND), end=time_text(int(now) * SECOND), flows=0)
    return draft("stale", {"series": series}, "warning", 0, summary, span, evidence)
