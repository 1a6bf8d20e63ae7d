"""Warnings about the input itself: a wrong clock, a field that is no longer filled, or a column that is not there."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from flowminer.alerts.ledger import Ledger, draft
from flowminer.alerts.model import Alert, Evidence, Span
from flowminer.detect.comparison import Comparison
from flowminer.detect.sample import VOLUMES
from flowminer.schema.fields import EXPORTER, KNOWN, RTT, field_named
from flowminer.schema.times import MINUTE, SECOND, duration_text
from flowminer.windows.panes import Source
from flowminer.windows.watermark import WRONG_CLOCK

_UNFILLED_FOR = 2 * MINUTE
_UNFILLED_ROWS = 50  # that should have had the field
_MOST_NAMED = 3


def source_text(source: Source) -> str:
    return " in ".join(filter(None, (source.exporter, source.series))) or "the input"


def review_clocks(offsets: Mapping[Source, int], ledger: Ledger, span: Span) -> None:
    """`offsets` says how far each source's clock is ahead. An alert's window reaches back to when it fired."""
    firing = {
        Source(alert["pattern"]["series"], alert["pattern"].get(EXPORTER.name, "")): alert
        for alert in ledger.firing.values()
        if "offset_seconds" in alert["evidence"]
    }
    for source in dict.fromkeys([*firing, *(source for source, offset in offsets.items() if offset)]):
        offset, known, subject = offsets.get(source, 0), firing.get(source), f"The clock of {source_text(source)}"
        pattern = {"series": source.series} | ({EXPORTER.name: source.exporter} if source.exporter else {})
        window = span | {"start": known["window"]["start"]} if known else span
        if abs(offset) >= (WRONG_CLOCK // 2 if known else WRONG_CLOCK):
            distance = f"{duration_text(abs(offset) / SECOND)} {'ahead' if offset > 0 else 'behind'}"
            summary = f"{subject} is {distance}; its times are corrected by that"
            alert = draft("input", pattern, "warning", 0, summary, window, Evidence(offset_seconds=offset / SECOND))
            (ledger.update if known else ledger.fire)(alert)
        elif known:
            summary = f"{subject} is {'right again' if source in offsets else 'no longer heard'}"
            ledger.resolve(draft("input", pattern, "warning", 0, summary, window, known["evidence"]), "recovered")


def _firing_about(key: str, ledger: Ledger) -> dict[str, Alert]:
    return {a["pattern"][key]: a for a in ledger.firing.values() if a["kind"] == "input" and key in a["pattern"]}


def _warning(key: str, name: str, summary: str, span: Span, fired: Alert | None = None) -> Alert:
    """The line that resolves one that has `fired` keeps its onset."""
    evidence = fired["evidence"] if fired else Evidence(onset=span["end"])
    return draft("input", {key: name}, "warning", 0, summary, span, evidence)


def _review(key: str, troubles: Mapping[str, str], mended: Callable[[str], str], ledger: Ledger, span: Span) -> None:
    firing = _firing_about(key, ledger)
    for name in sorted(troubles.keys() - firing.keys()):
        ledger.fire(_warning(key, name, troubles[name], span))
    for name in sorted(firing.keys() - troubles.keys()):
        ledger.resolve(_warning(key, name, mended(name), span, firing[name]), "recovered")


def review_columns(unknown: Mapping[str, str], ledger: Ledger, span: Span) -> None:
    """`unknown` has a message for each name in the settings that no file has. A filter on it passes no flow."""
    troubles = {name: f"In the settings, {message}" for name, message in unknown.items()}
    _review("column", troubles, "{!r} is now a column, or is no longer in the settings".format, ledger, span)


def review_watches(reasons: Mapping[str, str], ledger: Ledger, span: Span) -> None:
    troubles = {name: f"The watch on {name} {reason}" for name, reason in reasons.items()}
    _review("watch", troubles, "The watch on {} now works in full, or has left the settings".format, ledger, span)


def review_fields(comparison: Comparison, sources: Mapping[int, Source], ledger: Ledger, span: Span) -> None:
    sample = comparison.sample
    steps = comparison.present[sample.at[comparison.present] > comparison.now - _UNFILLED_FOR]
    firing = _firing_about("field", ledger)
    for field in sorted(
        {RTT, *VOLUMES, *(column.field for column in sample.columns), *map(field_named, firing)}, key=lambda f: f.name
    ):
        ceased = [
            sources[n]
            for n in sample.sources[comparison.fill_changes(field, steps, _UNFILLED_ROWS)[0]].tolist()
            if n in sources
        ]
        if (
            ceased
            and field.name not in firing
            and (field in KNOWN or field in VOLUMES or field in ledger.config.schema_fields)
        ):
            named = ", ".join(map(source_text, sorted(ceased)[:_MOST_NAMED]))
            more = f" and {len(ceased) - _MOST_NAMED} more" * (len(ceased) > _MOST_NAMED)
            summary = f"{named}{more} stopped filling {field.name}, so changes in it are not judged there"
            ledger.fire(_warning("field", field.name, summary, span))
        elif field.name in firing and not ceased:
            usually = sample.filled(field)[: comparison.reference.steps].sum(axis=0) > 0
            still = sample.unfilled(field)[steps].any(axis=0) & ~sample.filled(field)[steps].any(axis=0)
            if not (still & usually).any():
                accepted = bool(still.any()) and not usually[still].any() and not sample.filled(field)[steps].any()
                summary = f"{field.name} is {'no longer expected' if accepted else 'filled again'}"
                ledger.resolve(
                    _warning("field", field.name, summary, span, firing[field.name]),
                    "accepted" if accepted else "recovered",
                )
