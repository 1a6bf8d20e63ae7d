"""The page of one incident, to which receivers link."""

from collections.abc import Sequence

from flowminer.alerts.history import Incident
from flowminer.engine.view import Health, View
from flowminer.errors import FlowminerError
from flowminer.store.incidents import read_incidents
from flowminer.web.page.render import render
from flowminer.web.page.status import Statement, notices
from flowminer.web.page.wording import count

MOST_RUNS = 200  # of one id: each is parsed for every refresh
_NOUNS = {
    "slow": "slowdown",
    "frequent": "frequent pattern",
    "watch": "watch alert",
    "stale": "stale series",
    "input": "input warning",
}


def render_incident(
    view: View, health: Health, alert_id: str, began: str | None, only_recent: bool = False
) -> tuple[str, int]:
    """The page and its HTTP status. `alert_id` may be the start of an id, and `began` chooses an earlier run.

    With `only_recent` it has no run that the main page lacks.
    """
    trouble = None
    try:
        stored = read_incidents(health.state_dir, alert_id, MOST_RUNS) if health.state_dir else []
    except FlowminerError as error:
        stored, trouble = [], Statement("warning", "The history cannot be read", str(error))
    if only_recent:
        on_main_page = {Incident(line).key for line in view.firing} | {
            Incident(line, line).key for line in view.history
        }
        stored = [run for run in stored if run.key in on_main_page]
    runs = _runs(view, alert_id, stored)
    shown = next((run for run in runs if began in (None, run.began)), None)
    if (ids := len({run.alert["id"] for run in runs})) > 1:
        shown, headline = None, Statement("info", "Which incident?", f"{count(ids, 'id')} begin with {alert_id}.")
    elif shown is not None:
        headline = _headline(shown)
    else:
        headline = _unknown(health, alert_id, began if runs else None)
    html = render(
        "incident_page.html",
        view,
        [],
        root="../",
        incident=shown,
        runs=runs,
        more_runs=len(stored) == MOST_RUNS,
        health=health,
        headline=headline,
        notices=[*filter(None, [trouble]), *_doubts(view, health, shown)],
    )
    return html, 200 if shown or ids > 1 else 404


def _runs(view: View, alert_id: str, stored: Sequence[Incident]) -> list[Incident]:
    """Newest first. The view has the current figures, and is all that a daemon with no state folder has."""
    firing = [Incident(alert) for alert in view.firing if alert["id"].startswith(alert_id)]
    ended = [Incident(line, line) for line in view.history if line["id"].startswith(alert_id)]
    # The end is saved a moment before the view has it.
    saved = [run for run in stored if run.resolved]
    keys, lines = {run.key for run in saved}, {run.alert["seq"] for run in saved}
    current = [
        *(run for run in firing if run.key not in keys),
        *(run for run in ended if run.alert["seq"] not in lines),
    ]
    ids = {run.alert["id"] for run in current}
    return [*current, *(run for run in stored if run.resolved or run.alert["id"] not in ids)]


def _headline(incident: Incident) -> Statement:
    alert = incident.alert
    noun = _NOUNS.get(incident.kind, incident.kind)
    if incident.resolved is None:
        state = "seems to be over, and resolves if that lasts" if incident.likely_end else "is going on"
        detail = f"This {noun} {state}.{'' if incident.pages else ' It pages nobody.'}"
        return Statement(alert["severity"] if incident.pages else "info", "Firing", detail)
    if alert.get("reason") == "recovered":
        return Statement("good", "Ended", f"This {noun} is over.")
    if alert.get("reason") == "accepted":
        return Statement("info", "Accepted", f"This {noun} no longer fires, and is taken as normal.")
    return Statement("info", "Interrupted", f"The state was damaged during this {noun}, so its end is not known.")


def _unknown(health: Health, alert_id: str, began: str | None) -> Statement:
    if began:
        return Statement("info", "Unknown incident", f"No incident with this id is known to have begun at {began}.")
    if health.state_dir is None:
        detail = f"No recent incident has the id {alert_id}. With no state folder, older ones are not kept."
        return Statement("info", "Unknown incident", detail)
    return Statement("info", "Unknown incident", f"No incident of the last 30 days has the id {alert_id}.")


def _doubts(view: View, health: Health, incident: Incident | None) -> list[Statement]:
    """Why the figures of one that is firing may be out of date."""
    if incident is None or incident.resolved:
        return []
    if not (health.alive and health.ready):
        state = "starting" if health.alive else "stalled"
        return [Statement("warning", f"flowminer is {state}", "The figures below are out of date.")]
    stopped = Statement("warning", "No flows are coming", "Nothing is judged, so the figures below stand still.")
    return [*[stopped] * view.input_stopped, *(each for each in notices(view, health) if each.tone != "info")]
