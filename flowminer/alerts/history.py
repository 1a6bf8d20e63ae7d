"""An incident as its lines of the feed tell it. Every screen takes its times, sentence and evidence from here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from flowminer.alerts.model import Alert, Evidence, is_incident
from flowminer.schema.filters import Filter


def epoch(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


@dataclass(frozen=True)
class Incident:
    firing: Alert  # where that line is not at hand, the resolved one stands for both
    resolved: Alert | None = None

    @property
    def alert(self) -> Alert:
        """The latest line. The one that resolves an incident tells the whole of it."""
        return self.resolved or self.firing

    @property
    def evidence(self) -> Evidence:
        return self.alert["evidence"]

    @property
    def kind(self) -> str:
        """As it is shown. To the feed, a watch's alert is a `frequent` one."""
        return "watch" if self.alert["kind"] == "frequent" and self.notable else self.alert["kind"]

    @property
    def summary(self) -> str:
        """A resolved line with no figures says only that it is over, so the firing one has to say what it was."""
        if self.resolved is None or "height" in self.evidence:
            return self.alert["summary"]
        return ". ".join(dict.fromkeys((self.firing["summary"], self.resolved["summary"])))

    @property
    def began(self) -> str:
        if self.is_by_wall_clock and "onset" not in self.evidence:  # its window is the whole of it
            return self.alert["window"]["start"]
        return self.evidence.get("onset", self.firing["time"])

    @property
    def ended(self) -> str | None:
        """When the change itself did, which is known only a while later."""
        return self.resolved.get("ended", self.resolved["time"]) if self.resolved else None

    @property
    def start(self) -> float:
        return epoch(self.began)

    @property
    def end(self) -> float | None:
        return epoch(self.ended) if self.ended else None

    @property
    def likely_end(self) -> float | None:
        """Its end, or that of one which has stopped and will resolve unless it comes back."""
        return epoch(self.evidence["calm_since"]) if "calm_since" in self.evidence and not self.resolved else self.end

    @property
    def is_by_wall_clock(self) -> bool:
        """In `run`, these are dated by the wall clock and not by the flows'."""
        return self.alert["kind"] == "stale" or "offset_seconds" in self.evidence or "column" in self.alert["pattern"]

    @property
    def is_about_flows(self) -> bool:
        """The pattern of any other names a series or a column, and is no filter."""
        return self.alert["kind"] not in ("stale", "input")

    @property
    def key(self) -> str:
        """An id comes back when its incident does; this does not."""
        return f"{self.alert['id']}-{self.start:.0f}"

    @property
    def pages(self) -> bool:
        return self.alert["severity"] != "info" and "muted" not in self.alert

    @property
    def notable(self) -> bool:
        return is_incident(self.alert)

    def concerns(self, where: Filter) -> bool:
        """Whether the filter fits its pattern, or that with a value, pattern or row of its evidence."""
        evidence, pattern = self.evidence, self.alert["pattern"]
        inside = [
            *({name: top["value"]} for name, held in evidence.get("fields", {}).items() for top in held["top"]),
            *(part["pattern"] for part in evidence.get("patterns", [])),
            *evidence.get("samples", []),
        ]
        return any(where.touches(pattern | more) for more in ({}, *inside))


def paired(feed: Iterable[Alert], still_firing: Iterable[Alert]) -> list[Incident]:
    """Each firing line with the line that resolved it, in the feed's order. An open one takes its latest figures."""
    incidents: list[Incident] = []
    open_at: dict[str, int] = {}

    def renew(line: Alert) -> None:
        index = open_at[line["id"]]
        incidents[index] = Incident(line | {"time": incidents[index].firing["time"]})

    for line in feed:
        if line["status"] == "firing" and line["id"] in open_at:  # its severity rose, or a mute began or ended
            renew(line)
        elif line["status"] == "firing":
            open_at[line["id"]] = len(incidents)
            incidents.append(Incident(line))
        elif (index := open_at.pop(line["id"], None)) is not None:
            incidents[index] = replace(incidents[index], resolved=line)
        else:
            incidents.append(Incident(line, line))
    for alert in still_firing:
        if alert["id"] in open_at:
            renew(alert)
    return incidents
