"""The reports of a replay and of the history: each is one file that needs no server and no network."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from flowminer.alerts.history import Incident, epoch, paired
from flowminer.alerts.model import Alert, OpenField
from flowminer.config import Config
from flowminer.engine.judged import extent, judged_flows, left_out
from flowminer.engine.view import Health, View
from flowminer.schema.names import Names
from flowminer.web.page.render import render
from flowminer.web.page.status import Statement, Tone, notices
from flowminer.web.page.wording import count

_NEARLY_ALL = 0.95  # of the flows must have been judged for a report with no incident to be green


class Dominant(NamedTuple):
    """A frequent pattern, over all the times that it was one."""

    first: Incident
    times: int
    seconds: float


def _tone(incidents: Sequence[Incident]) -> Tone:
    severities = {incident.alert["severity"] for incident in incidents if incident.pages}
    return "critical" if "critical" in severities else "warning" if severities else "info"


def _verdict(view: View, incidents: Sequence[Incident]) -> Statement:
    if incidents:
        return Statement(_tone(incidents), count(len(incidents), "incident"), extent(view, found=True))
    if view.learned < 1:
        return Statement("info", "Too short to judge", count(view.flows - view.ignored, view.unit))
    tone: Tone = "good" if judged_flows(view) >= _NEARLY_ALL * view.flows else "info"
    return Statement(tone, "No incidents", extent(view, found=False))


def _dominant(episodes: Iterable[Incident], end: float, gaps: Sequence[tuple[float, float]]) -> list[Dominant]:
    """The longest lasting first. An alert goes on through a gap in the flows, in which nothing was frequent."""
    by_id: dict[str, Dominant] = {}
    for episode in episodes:
        first, times, seconds = by_id.get(episode.alert["id"], (episode, 0, 0.0))
        start, stop = episode.start, episode.end or end
        silence = sum(max(0, min(stop, gap_end) - max(start, gap_start)) for gap_start, gap_end in gaps)
        by_id[episode.alert["id"]] = Dominant(first, times + 1, seconds + stop - start - silence)
    return sorted(by_id.values(), key=lambda dominant: -dominant.seconds)


def render_report(view: View, alerts: Sequence[Alert], config: Config, leaders: Mapping[str, OpenField]) -> str:
    """`view` is the last one, `alerts` are the lines of the feed, and `leaders` are the top values of all flows."""
    incidents = [incident for incident in paired(alerts, view.firing) if incident.notable]
    frequent = _dominant(
        (episode for episode in paired(alerts, []) if not episode.notable),
        epoch(view.window["end"]) if view.window else 0,
        view.coverage.gaps,
    )
    values = [(field, top["value"]) for field, held in leaders.items() for top in held["top"]]
    values += [item for dominant in frequent for item in dominant.first.alert["pattern"].items()]
    return render(
        "report.html",
        view,
        incidents,
        frequent=frequent,
        leaders=leaders,
        patterns=view.patterns,
        names=Names(config.names).within(values),
        sources=config.paths,
        health=None,
        headline=_verdict(view, incidents),
        notices=[*(Statement("info", *reason) for reason in left_out(view, config)), *notices(view, Health())],
    )


def render_history(incidents: Sequence[Incident], chosen: str) -> str:
    """What `flowminer incidents` lists. `chosen` says which those are."""
    firing = [incident for incident in incidents if incident.resolved is None]
    detail = f"{chosen}; {len(firing)} still firing" if firing else chosen
    headline = Statement(_tone(firing), count(len(incidents), "incident") if incidents else "No incidents", detail)
    return render("history.html", View(), incidents, health=None, headline=headline, notices=[])
