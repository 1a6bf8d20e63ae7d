"""Where the links of a live page lead. They are relative, so that a proxy may put a prefix before every path."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from flowminer.alerts.history import Incident
from flowminer.schema.filters import Filter
from flowminer.schema.patterns import pattern_text
from flowminer.schema.times import SECOND, time_text

_MARGIN_SECONDS = 15 * 60  # on either side of an incident, so that the explorer shows the usual level too


@dataclass(frozen=True)
class Links:
    root: str = ""  # from this page to the main one
    pattern: Mapping[str, str] = field(default_factory=dict)  # what a click narrows further
    where: Filter | None = None  # and a filter that holds as well
    query: Mapping[str, str] = field(default_factory=dict)  # the explorer's other parameters

    def during(self, incident: Incident, timed: bool) -> Links:
        measure = incident.alert.get("measure", "flows")
        query: dict[str, str] = {} if measure == "flows" else {"weight": measure}
        if timed:
            query["since"] = time_text(int(incident.start - _MARGIN_SECONDS) * SECOND)
        if timed and incident.end is not None:
            query["until"] = time_text(int(incident.end + _MARGIN_SECONDS) * SECOND)
        return replace(self, query=query)

    def within(self, pattern: Mapping[str, str]) -> Links:
        return replace(self, pattern={**self.pattern, **pattern})

    def inside(self, incident: Incident, timed: bool) -> Links:
        pattern, where = incident.alert["pattern"], incident.evidence.get("where")
        return replace(self.during(incident, timed), pattern=pattern, where=Filter.parse(where) if where else None)

    def explore(self, **query: str) -> str:
        where = self.where.narrowed(self.pattern) if self.where else pattern_text(self.pattern)
        given = {"where": where, **self.query, **query}
        text = urlencode({key: value for key, value in given.items() if value}, safe=":/", errors="backslashreplace")
        return f"{self.root}explore?{text}".removesuffix("?")

    def page_of(self, incident: Incident) -> str:
        """An id alone leads to its latest incident, so one that is over is also named by its start."""
        began = f"?{urlencode({'began': incident.began}, safe=':')}" if incident.resolved else ""
        return f"{self.root}incidents/{incident.alert['id']}{began}"
