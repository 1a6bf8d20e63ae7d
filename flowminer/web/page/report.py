"""The report of a replay: one file that needs no server and no network."""

from collections.abc import Sequence

from flowminer.alerts.model import Alert
from flowminer.engine.view import Health, View
from flowminer.web.page.incidents import Incident, paired
from flowminer.web.page.render import render
from flowminer.web.page.status import Statement, notices
from flowminer.web.page.wording import count


def _verdict(view: View, incidents: Sequence[Incident]) -> Statement:
    read = f"in {count(view.flows, 'flow')}"
    if incidents:
        severities = {incident.alert["severity"] for incident in incidents if incident.pages}
        title = count(len(incidents), "incident")
        return Statement("critical" if "critical" in severities else "warning" if severities else "info", title, read)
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
