"""Incidents and their evidence as lines of plain text."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from flowminer.alerts.model import Evidence, Level, Percentiles, TimelineMeasure
from flowminer.alerts.wording import rate_text
from flowminer.cli.terminal import one_line
from flowminer.schema.patterns import pattern_text, percent
from flowminer.schema.times import duration_text
from flowminer.store.incidents import Incident


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def incident_table(incidents: Sequence[Incident]) -> list[str]:
    rows = [("id", "fired", "ended", "kind", "severity", "what")]
    for firing, resolved in ((incident.firing, incident.resolved) for incident in incidents):
        ended = "firing"
        if resolved is not None:
            began = firing["evidence"].get("onset", firing["time"]) if "ended" in resolved else firing["time"]
            lasted = datetime.fromisoformat(resolved.get("ended", resolved["time"])) - datetime.fromisoformat(began)
            ended = f"{resolved['reason']} after {duration_text(lasted.total_seconds())}"
        severity = firing["severity"] + " (muted)" * ("muted" in firing)
        rows.append((firing["id"], firing["time"], ended, firing["kind"], severity, firing["summary"]))
    return aligned(rows)


def evidence_lines(evidence: Evidence) -> list[str]:
    return aligned([("", label, text) for label, text in _facts(evidence)])


def _level(level: Level) -> str:
    rate = f", {level['rate']:,.4g} a second" if level["rate"] is not None and level["rate"] < 1000 else ""
    rate = rate or (f", {level['rate']:,.0f} a second" if level["rate"] else "")
    slow = f", {percent(level['slow_share'])} of them slow" if "slow_share" in level else ""
    bps, pps = level.get("bps"), level.get("pps")
    volume = (f", {rate_text('bytes', bps / 8)}" if bps else "") + (f", {rate_text('packets', pps)}" if pps else "")
    return f"{percent(level['share'])} of flows{rate}{slow}{volume}"


def _peak(value: float, measure: TimelineMeasure) -> str:
    if measure in ("bps", "pps"):
        return rate_text("bytes", value / 8) if measure == "bps" else rate_text("packets", value)
    return f"{value:g} a second" if measure == "rate" else percent(value)


def _percentiles(figures: Percentiles, unit: str | None) -> str:
    return ", ".join(f"{name} {value:g}{f' {unit}' if unit else ''}" for name, value in figures.items())


def _facts(evidence: Evidence) -> Iterator[tuple[str, str]]:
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
    yield "level", _level(evidence["now"])
    yield "usual", _level(evidence["usual"])
    if "peak" in evidence:
        peak = evidence["peak"]
        yield "peak", f"{_peak(peak['value'], evidence['timeline']['measure'])} at {peak['time']}"
    rtt, names = evidence["rtt"], evidence["names"]
    for label, figures in (("rtt", rtt["now"]), ("usual rtt", rtt["usual"])):
        if figures:
            yield label, _percentiles(figures, rtt["unit"])
    for field, held in evidence["fields"].items():
        tops = (
            f"{top['value']}{' ' + names[top['value']] if top['value'] in names else ''} ({percent(top['share'])})"
            for top in held["top"]
        )
        yield field, f"{held['distinct']:,} distinct: {', '.join(tops)}"
    for part in evidence["patterns"]:
        yield "inside", f"{pattern_text(part['pattern'])} ({percent(part['share'])})"
    for related in evidence.get("related", ()):
        yield "related", f"{related['kind']} of {pattern_text(related['pattern'])} ({related['relation']})"
    for row in evidence["samples"]:
        yield "sample", pattern_text(row)
    yield "tcpdump filter", evidence["tcpdump"]
    if "command" in evidence:
        yield "dig further", evidence["command"]
