"""How far some flows belong to the incidents around a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from flowminer.alerts.history import Incident, epoch
from flowminer.batch.explanation.observation import FOLLOWED_FOR, LEEWAY, Observation
from flowminer.schema.filters import Filter
from flowminer.schema.times import MINUTE, SECOND

MOST = 0.5
_BEFORE_A_DROP = 10 * MINUTE  # its flows are missing while it lasts


@dataclass(frozen=True)
class Membership:
    incident: Incident
    of_flows: float  # the share of the chosen flows that are in the incident
    of_incident: float  # the share of the incident's flows that are chosen
    is_current: bool  # it went on at the time in question

    @property
    def is_own(self) -> bool:
        return max(self.of_flows, self.of_incident) >= MOST

    @property
    def paged(self) -> bool:
        """A mute that came later does not undo a page."""
        alert = self.incident.alert
        return self.incident.pages or (alert["severity"] != "info" and "muted_later" in alert)


def memberships(seen: Observation, incidents: Iterable[Incident]) -> list[Membership]:
    """Those that paged come first, and then the earliest."""
    found = []
    for incident in incidents:
        start = incident.start * SECOND
        # A faint change may page after its end, and people ask for the time of the page.
        end = max(incident.end or float("inf"), epoch(incident.firing["time"])) * SECOND
        end += (seen.minutes - 1) * MINUTE  # a stamped file has flows until the next one
        if incident.notable and incident.is_about_flows and start - FOLLOWED_FOR <= seen.at <= end + FOLLOWED_FOR:
            period = (start - _BEFORE_A_DROP, start) if incident.alert["kind"] == "drop" else (start, end)
            patterns = [incident.alert["pattern"], *(each["pattern"] for each in incident.evidence.get("related", []))]
            overlaps = [_overlap(seen, pattern, incident.evidence.get("where"), period) for pattern in patterns]
            of_flows, of_incident = map(max, zip(*overlaps, strict=True))
            found.append(Membership(incident, of_flows, of_incident, start - LEEWAY <= seen.at <= end + LEEWAY))
    return sorted(found, key=lambda each: (not each.paged, each.incident.start))


def _overlap(
    seen: Observation, pattern: Mapping[str, str], watched: str | None, period: tuple[float, float]
) -> tuple[float, float]:
    """A watch's alert has its filter, where a pattern cannot say it."""
    theirs = Filter.parse(Filter.parse(watched).narrowed(pattern)) if watched else Filter.of(pattern)
    of_flows, of_incident = seen.overlap(theirs, *period)
    # The sample may lack the few flows of a large transfer, and the history those of its time.
    is_named = seen.where.covers(pattern) and not any(term.negated for term in seen.where.terms)
    return of_flows or float(theirs.text == seen.where.text), 1.0 if is_named else of_incident
