"""The reports of a replay and of the history: each is one file that needs no server and no network."""

from collections.abc import Sequence

from flowminer.alerts.history import Incident, paired
from flowminer.alerts.model import Alert
from flowminer.engine.view import Health, View
from flowminer.web.page.render import render
from flowminer.web.page.status import Statement, Tone, notices
from flowminer.web.page.wording import count


def _tone(incidents: Sequence[Incident]) -> Tone:
    severities = {incident.alert["severity"] for incident in incidents if incident.pages}
    return "critical" if "critical" in severities else "warning" if severities else "info"


def _verdict(view: View, incidents: Sequence[Incident]) -> Statement:
    read = f"in {count(view.flows, 'flow')}"
    if incidents:
        return Statement(_tone(incidents), count(len(incidents), "incident"), read)
    if view.learned < 1:
        return Statement("info", "Too short to judge", "The input ended before the baseline was learned.")
    return Statement("good", "No incidents", read)


def render_report(view: View, alerts: Sequence[Alert], sources: Sequence[str]) -> str:
    """`view` is the last one, and `alerts` are the lines of the feed."""
    episodes = paired(alerts, view.firing)
    incidents = [episode for episode in episodes if episode.notable]
    return render(
        "report.html",
        view,
        incidents,
        frequent=[episode for episode in episodes if not episode.notable],
        sources=sources,
        health=None,
        headline=_verdict(view, incidents),
        notices=list(notices(view, Health())),
    )


def render_history(incidents: Sequence[Incident], chosen: str) -> str:
    """What `flowminer incidents` lists. `chosen` says which those are."""
    firing = [incident for incident in incidents if incident.resolved is None]
    detail = f"{chosen}; {len(firing)} still firing" if firing else chosen
    headline = Statement(_tone(firing), count(len(incidents), "incident") if incidents else "No incidents", detail)
    return render("history.html", View(), incidents, health=None, headline=headline, notices=[])
