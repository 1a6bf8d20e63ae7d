"""The explorer's page."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from flowminer.alerts.history import Incident
from flowminer.config import Config
from flowminer.engine.view import Health, View
from flowminer.schema.names import Names
from flowminer.schema.times import SECOND, time_text
from flowminer.store.history.reader import Snapshot
from flowminer.web.explore.answer import Answer
from flowminer.web.explore.counting import SUPPORT
from flowminer.web.explore.lines import Line
from flowminer.web.explore.question import MOST_CHARACTERS
from flowminer.web.page import wording
from flowminer.web.page.charts import Chart, chart
from flowminer.web.page.links import Links
from flowminer.web.page.render import render
from flowminer.web.page.status import Statement

RANGES = {"15 min": "-15m", "1 h": "-1h", "6 h": "-6h", "1 day": "-1d", "1 week": "-7d", "5 weeks": "-35d"}


@dataclass(frozen=True)
class Panel:
    name: str
    title: str
    line: Line
    label: Callable[[float], str]
    chart: Chart | None


def render_explorer(
    view: View,
    health: Health,
    config: Config,
    given: Mapping[str, str],
    found: tuple[Answer, Mapping[str, Line], Snapshot] | None,
    mistake: str | None,
) -> str:
    kept = {
        name: given[name][:MOST_CHARACTERS] for name in ("where", "since", "until", "weight", "by") if given.get(name)
    }
    shown: dict[str, Any] = {"answer": None, "notices": [], "measures": ["flows", "bytes", "packets"]}
    headline = Statement("warning", "Explore", "This cannot be answered.")
    if found is not None:
        answer, lines, snapshot = found
        question = answer.question
        since, until = question.since / SECOND, question.until / SECOND
        incidents = [
            incident
            for incident in (*map(Incident, view.firing), *(Incident(line, line) for line in view.history))
            if incident.notable
            and incident.is_about_flows
            and incident.start < until
            and since < (incident.end or until)
        ]
        rows = [row for each in (*answer.fields.values(), answer.ranking, answer.patterns) if each for row in each.rows]
        # A click keeps the very times that are shown, though they were asked for as relative ones.
        fixed = kept | {"since": time_text(question.since), "until": time_text(question.until)}
        fixed.pop("where", None)
        shown = {
            "answer": answer,
            "panels": list(_panels(answer, lines, incidents, snapshot.notes.rtt_unit)),
            "measures": [name for name in lines if name != "rtt"],
            "during": incidents,
            "names": Names(config.names).within(item for row in rows for item in row.pattern.items()),
            "narrow": Links(where=question.where, query=fixed),
            "notices": list(_notices(answer, snapshot, health)),
            "support": float(SUPPORT),
        }
        headline = Statement("info", "Explore", f"{wording.moment(since)} to {wording.moment(until, since)} UTC")
    return render(
        "explore.html",
        replace(view, traffic=(), clock=None, learned=1),
        [],
        health=health,
        headline=headline,
        given=kept,
        mistake=mistake,
        same=Links(query=kept),
        ranges=RANGES,
        zone=config.timezone,
        longest=MOST_CHARACTERS,
        **shown,
    )


def _panels(answer: Answer, lines: Mapping[str, Line], incidents: list[Incident], unit: str | None) -> Iterator[Panel]:
    assert answer.timeline is not None
    start, length, number = answer.timeline.steps
    times = [(start + length * (step + 0.5)) / SECOND for step in range(number)]
    bands = [(incident.start, incident.end or times[-1]) for incident in incidents]
    titles: dict[str, tuple[str, Callable[[float], str]]] = {
        "flows": ("Flows a second", wording.amount),
        "bytes": ("Bits a second", lambda rate: wording.amount(8 * rate)),
        "packets": ("Packets a second", wording.amount),
        "rtt": ("Median round-trip time" + f" in {unit}" * bool(unit), wording.amount),
    }
    for name, line in lines.items():
        if name != "packets" or answer.question.weight == "packets":
            title, label = titles[name]
            has_last_week = any(level is not None for level in line.last_week)
            series = {"last-week": line.last_week, "now": line.levels} if has_last_week else {"now": line.levels}
            drawn = chart(times, series, label, usual=line.usual.middle if line.usual else None, bands=bands)
            yield Panel(name, title, line, label, drawn)


def _notices(answer: Answer, snapshot: Snapshot, health: Health) -> Iterator[Statement]:
    question = answer.question
    if health.history and health.history.trouble:
        yield Statement("warning", "The history has trouble", health.history.trouble)
    for message in answer.unreadable:
        yield Statement("warning", "Flows are missing", message)
    for start, end in answer.missing:
        when = f"{wording.moment(start / SECOND)} to {wording.moment(end / SECOND, start / SECOND)}"
        yield Statement("warning", "Flows are missing", f"The history could not be written from {when}.")
    if snapshot.period is None:
        yield Statement("info", "No history yet", "It begins with the first flows.")
    elif not snapshot.period[0] <= question.since <= snapshot.period[1]:
        first, last = (time / SECOND for time in snapshot.period)
        yield Statement(
            "info", "The history", f"has flows from {wording.moment(first)} to {wording.moment(last, first)}."
        )
    if snapshot.is_thinned((question.since, question.until - 1)):
        detail = "Flows of this time were thinned to fit history.max_size, so rare values may be missing."
        yield Statement("info", "Estimates", detail)
