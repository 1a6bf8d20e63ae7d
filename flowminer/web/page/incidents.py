"""The figures, the chart and the order of incidents on the page."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from flowminer.alerts.history import Incident
from flowminer.alerts.model import Timeline
from flowminer.config import SEVERITIES
from flowminer.engine.view import View
from flowminer.web.page.charts import Chart, chart
from flowminer.web.page.wording import amount, bit_rate, epoch, percent


class Figure(NamedTuple):
    label: str
    text: Callable[[float], str]


# Every key of a level, and so every measure of a timeline, in the order of the evidence's table.
FIGURES = {
    "share": Figure("Share of all flows", percent),
    "rate": Figure("Flows a second", lambda rate: f"{amount(rate)}/s"),
    "bytes_share": Figure("Share of all bytes", percent),
    "bps": Figure("Bits a second", bit_rate),
    "packets_share": Figure("Share of all packets", percent),
    "pps": Figure("Packets a second", lambda rate: f"{amount(rate)}/s"),
    "slow_share": Figure("Share of its flows that are slow", percent),
}


def timeline_chart(timeline: Timeline, timed: bool, gaps: Sequence[tuple[float, float]]) -> Chart | None:
    measure = timeline["measure"]
    return chart(
        [epoch(point["time"]) for point in timeline["points"]],
        {measure.replace("_", " "): [point["value"] for point in timeline["points"]]},
        amount if measure == "bps" else FIGURES[measure].text,  # the unit is too long for the axis
        usual=timeline.get("usual", timeline.get("limit")),
        gaps=gaps,
        timed=timed,
    )


def worst_first(incidents: Iterable[Incident]) -> list[Incident]:
    """And then the newest. One that ends keeps its place."""
    return sorted(
        incidents, key=lambda one: (not one.pages, -SEVERITIES.index(one.alert["severity"]), -one.start, one.key)
    )


def current(view: View) -> list[Incident]:
    return worst_first(incident for incident in map(Incident, view.firing) if incident.notable)
