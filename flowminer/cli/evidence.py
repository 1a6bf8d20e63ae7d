"""Incidents and their evidence as lines of plain text."""

from collections.abc import Iterator, Sequence

from flowminer.alerts.history import Incident
from flowminer.alerts.model import Alert, Evidence, Level, Percentiles
from flowminer.alerts.wording import distinct_text, duration, level_text, rate_text
from flowminer.cli.terminal import one_line
from flowminer.schema.patterns import pattern_text, percent
from flowminer.schema.times import duration_text


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def incident_table(incidents: Sequence[Incident]) -> list[str]:
    rows = [("id", "began", "ended", "outcome", "kind", "severity", "what")]
    for incident in incidents:
        alert, outcome = incident.alert, "firing"
        if incident.end is not None:
            outcome = f"{alert['reason']} after {duration(incident.end - incident.start)}"
        severity = alert["severity"] + "".join(f" ({mark})" for mark in ("muted", "acknowledged") if mark in alert)
        rows.append(
            (alert["id"], incident.began, incident.ended or "", outcome, incident.kind, severity, incident.summary)
        )
    return aligned(rows)


def evidence_lines(kind: str, evidence: Evidence) -> list[str]:
    return aligned([("", label, text) for label, text in _facts(kind, evidence)])


def note_lines(alert: Alert) -> list[str]:
    """What people have said of it."""
    rows = [("", "muted", alert["muted"])] if "muted" in alert else []
    for label, given in (
        ("acknowledged", alert.get("acknowledged")),
        ("before it rose", alert.get("acknowledged_before")),
    ):
        rows += [("", label, f"{given['time']}  {given['note']}")] if given else []
    return aligned(rows)


def _level(level: Level) -> str:
    rate = f", {level['rate']:,.4g} a second" if level["rate"] is not None and level["rate"] < 1000 else ""
    rate = rate or (f", {level['rate']:,.0f} a second" if level["rate"] else "")
    slow = f", {percent(level['slow_share'])} of them slow" if "slow_share" in level else ""
    bps, pps = level.get("bps"), level.get("pps")
    volume = (f", {rate_text('bytes', bps / 8)}" if bps else "") + (f", {rate_text('packets', pps)}" if pps else "")
    return f"{percent(level['share'])} of flows{rate}{slow}{volume}"


def _percentiles(figures: Percentiles, unit: str | None) -> str:
    return ", ".join(f"{name} {value:g}{f' {unit}' if unit else ''}" for name, value in figures.items())


def _facts(kind: str, evidence: Evidence) -> Iterator[tuple[str, str]]:
    if "silent_seconds" in evidence:
        yield "silent for", duration_text(evidence["silent_seconds"])
        yield "usually at most", duration_text(evidence["cadence_seconds"])
    if "offset_seconds" in evidence:
        offset = evidence["offset_seconds"]
        yield "clock", f"{duration_text(abs(offset))} {'ahead' if offset > 0 else 'behind'}"
    if "now" not in evidence:
        return
    if "info_because" in evidence:
        yield "no page, as", evidence["info_because"]
    if "onset" in evidence:
        yield "onset", evidence["onset"]
    if "peak" in evidence:
        peak = evidence["peak"]
        yield "peak", f"{level_text(evidence['timeline']['measure'], peak['value'])} at {peak['time']}"
    height = evidence.get("height")
    during = f", from {height['start']} to {height['end']}" if height else ""
    yield "level", _level(height["level"] if height else evidence["now"]) + during
    if "usual" in evidence:
        yield "usual", _level(evidence["usual"])
    rtt, names, before = evidence["rtt"], evidence["names"], " before the drop" * (kind == "drop")
    for label, figures, when in (("rtt", rtt["now"], during), ("usual rtt", rtt["usual"], "")):
        if figures:
            yield label, _percentiles(figures, rtt["unit"]) + when
    for field, held in evidence["fields"].items():
        tops = (
            f"{top['value']}{' ' + names[top['value']] if top['value'] in names else ''} ({percent(top['share'])})"
            for top in held["top"]
        )
        yield field + before, f"{distinct_text(held)} distinct: {', '.join(tops)}"
    for part in evidence["patterns"]:
        yield "inside" + before, f"{pattern_text(part['pattern'])} ({percent(part['share'])})"
    for related in evidence.get("related", ()):
        yield "related", f"{related['kind']} of {pattern_text(related['pattern'])} ({related['relation']})"
    for row in evidence["samples"]:
        yield "sample" + before, pattern_text(row)
    yield "tcpdump filter", evidence["tcpdump"]
    if "command" in evidence:
        yield "dig further", evidence["command"]
