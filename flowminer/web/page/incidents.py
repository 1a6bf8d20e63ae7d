"""An alert from its start to its end, as the page tells it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from flowminer.alerts.model import Alert, Evidence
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


@dataclass(frozen=True)
class Incident:
    alert: Alert  # whose sentence and evidence are shown
    resolution: Alert | None = None

    @property
    def evidence(self) -> Evidence:
        """The line that resolves an incident has its whole timeline, and its true peak."""
        evidence = self.alert["evidence"].copy()
        last = (self.resolution or self.alert)["evidence"]
        if "timeline" in last:
            evidence["timeline"] = last["timeline"]
        if "peak" in last:
            evidence["peak"] = last["peak"]
        return evidence

    @property
    def start(self) -> float:
        if self.is_by_wall_clock:  # its window is the whole of it
            return epoch(self.alert["window"]["start"])
        return epoch(self.alert["evidence"].get("onset", self.alert["time"]))

    @property
    def end(self) -> float | None:
        """That of the change itself, which is known only a while later."""
        return epoch(self.resolution.get("ended", self.resolution["time"])) if self.resolution else None

    @property
    def is_by_wall_clock(self) -> bool:
        """In `run`, these are dated by the wall clock and not by the flows'."""
        return self.alert["kind"] == "stale" or "offset_seconds" in self.alert["evidence"]

    @property
    def key(self) -> str:
        """An id comes back when its incident does; this does not."""
        return f"{self.alert['id']}-{self.start:.0f}"

    @property
    def pages(self) -> bool:
        return self.alert["severity"] != "info" and "muted" not in self.alert

    @property
    def notable(self) -> bool:
        """A frequent pattern is no incident, unless a `watch` entry has made it one."""
        return self.alert["kind"] != "frequent" or self.alert["severity"] != "info"

    @property
    def measure(self) -> str:
        return FIGURES[self.evidence["timeline"]["measure"]].label

    def level(self, value: float) -> str:
        return FIGURES[self.evidence["timeline"]["measure"]].text(value)

    def chart(self, timed: bool) -> Chart | None:
        if (timeline := self.evidence.get("timeline")) is None:
            return None
        return chart(
            [epoch(point["time"]) for point in timeline["points"]],
            {timeline["measure"].replace("_", " "): [point["value"] for point in timeline["points"]]},
            amount if timeline["measure"] == "bps" else self.level,  # the unit is too long for the axis
            usual=timeline["usual"],
            timed=timed,
        )


def current(view: View) -> list[Incident]:
    """The worst first, then the newest."""
    incidents = (incident for incident in map(Incident, view.firing) if incident.notable)
    return sorted(incidents, key=lambda one: (not one.pages, -SEVERITIES.index(one.alert["severity"]), -one.start))


def paired(feed: Iterable[Alert], still_firing: Iterable[Alert]) -> list[Incident]:
    """Each firing line with the line that resolved it, in the feed's order. An open one takes its latest figures."""
    incidents: list[Incident] = []
    open_at: dict[str, int] = {}
    for line in feed:
        if line["status"] == "firing" and line["id"] in open_at:  # its severity rose, or a mute began or ended
            incidents[open_at[line["id"]]] = Incident(line)
        elif line["status"] == "firing":
            open_at[line["id"]] = len(incidents)
            incidents.append(Incident(line))
        elif (index := open_at.pop(line["id"], None)) is not None:
            incidents[index] = Incident(incidents[index].alert, line)
        else:
            incidents.append(Incident(line, line))
    for alert in still_firing:
        if alert["id"] in open_at:
            incidents[open_at[alert["id"]]] = Incident(alert)
    return incidents
