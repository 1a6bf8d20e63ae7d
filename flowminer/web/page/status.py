"""The page's first line, and the notices under it. "All quiet" is said only when flowminer would know otherwise."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from flowminer.alerts.history import Incident
from flowminer.engine.intake import by_cause
from flowminer.engine.view import Health, View
from flowminer.web.page.wording import count, duration, size
from flowminer.windows.panes import MOST_EXPORTERS
from flowminer.windows.series import MAX_SERIES

LAG_WORTH_TELLING = 30  # seconds
_MOST_NAMED = 3


Tone = Literal["critical", "warning", "info", "good"]


class Statement(NamedTuple):
    tone: Tone
    title: str
    detail: str


def headline(view: View, health: Health, incidents: Sequence[Incident]) -> Statement:
    if not health.alive:
        return Statement(
            "critical", "Stalled", "The main loop has stopped making progress. What follows is out of date."
        )
    if not health.ready:
        return Statement("info", "Starting", "Compiling the miner and opening the state.")
    pages = [incident.alert["severity"] for incident in incidents if incident.pages]
    parts = [f"{pages.count(severity)} {severity}" for severity in ("critical", "warning") if severity in pages]
    if view.input_stopped:
        firing = f" Still firing: {', '.join(parts)}." if pages else ""
        tone: Tone = "critical" if "critical" in pages else "warning"
        return Statement(tone, "No flows are coming", f"Every source has stopped, so nothing is judged.{firing}")
    if pages:
        return Statement(
            "critical" if "critical" in pages else "warning", count(len(pages), "incident"), ", ".join(parts)
        )
    if view.window is None:
        if not view.flows and _faults(view, health):
            return Statement("warning", "No flows can be read", "The reasons are below.")
        found = f"Following {count(health.files, 'file')}." if health.files else "The paths yield no file yet."
        return Statement("info", "Waiting for flows", found)
    if awaited := _awaited(view):
        return Statement("warning", f"Waiting for {count(len(awaited), 'series', 'series')}", "The others are judged.")
    if view.learned < 1:
        return Statement("info", "Learning the baseline", "Surges, slowdowns and drops are judged once it is known.")
    if any(notice.tone != "info" for notice in notices(view, health)):
        return Statement("warning", "Needs attention", "No incident is firing, but flowminer itself has trouble.")
    if incidents:
        return Statement("info", "Nothing is paging", f"{count(len(incidents), 'alert')} muted or for information.")
    return Statement("good", "All quiet", "No surge, slowdown or drop.")


def notices(view: View, health: Health) -> Iterator[Statement]:
    if health.degraded:
        yield Statement("critical", "Running from memory", health.degraded)
    if health.history and health.history.trouble:
        yield Statement("warning", "The history of flows has trouble", health.history.trouble)
    for receiver in health.receivers:
        if receiver.error:
            yield Statement("critical", f"Cannot deliver to {receiver.name}", receiver.error)
    if not health.reload_ok:
        yield Statement("warning", "The last reload failed", "The previous config is still in use; the log says why.")
    for line in by_cause(health.empty_paths):
        yield Statement("warning", "No file to read", line)
    lines = by_cause(faults := _faults(view, health))
    for line in lines[:_MOST_NAMED]:
        yield Statement("warning", "Not read", line)
    if len(lines) > _MOST_NAMED:
        yield Statement("warning", f"{count(len(faults), 'file')} not read", "More are under Input.")
    if health.lag_seconds >= LAG_WORTH_TELLING:
        yield Statement(
            "warning", f"{duration(health.lag_seconds)} behind", f"{size(health.unread_bytes)} still to read."
        )
    if awaited := _awaited(view):
        yield Statement("warning", "Silent for longer than usual", _named(awaited))
    if view.crowded_series:
        detail = f"In {_named(view.crowded_series)}, the others are judged together as one source."
        yield Statement("info", f"Over {count(MOST_EXPORTERS, 'exporter')}", detail)
    if view.known_series >= MAX_SERIES:
        detail = "Past that many, those that have been silent longest are forgotten: never stale, and learned anew."
        yield Statement("warning", f"{count(MAX_SERIES, 'series', 'series')} or more", detail)
    for message in view.unknown_fields.values():
        yield Statement("warning", "Unknown field", message)
    for warning, path in list(view.warnings.items())[:_MOST_NAMED]:
        yield Statement("info", "Perhaps misread", f"{path}: {warning}")
    if view.unfollowed:
        detail = "Too many incidents were open when they came, and the larger ones were kept."
        yield Statement("info", f"{count(view.unfollowed, 'small change')} not followed", detail)
    if view.unlearned:
        detail = f"{_named(view.unlearned)}: new, or sampled at a new rate, so changes there are not judged yet."
        yield Statement("info", f"Learning {count(len(view.unlearned), 'source')}", detail)
    if view.shortened_to:
        detail = f"The fields make too many, so an incident may be named by only {count(view.shortened_to, 'item')}."
        yield Statement("info", "Patterns are shortened", f"{detail} Fewer `fields` would avoid that.")
    if view.provisional:
        yield Statement(
            "info", "Provisional", "Input has paused, so the window is still open and its figures may change."
        )
    if view.window and view.window.get("estimated"):
        yield Statement("info", "Estimates", "There were too many flows to keep, so counts come from a sample.")


def _faults(view: View, health: Health) -> dict[str, str]:
    return {**view.refused_files, **health.unreadable_files}


def _named(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {count(len(names) - _MOST_NAMED)} more" * (len(names) > _MOST_NAMED)


def _awaited(view: View) -> list[str]:
    return [series.name for series in view.series if series.awaited]
