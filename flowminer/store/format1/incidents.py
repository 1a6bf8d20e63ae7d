"""The firing incidents. Each keeps its id and its frozen usual level, and is measured again in the baseline."""

import numpy as np

from flowminer.alerts.course import HOLD_SECONDS, Course
from flowminer.alerts.incidents import CRITICAL_SHARE, IncidentsState
from flowminer.alerts.ledger import LedgerState, alert_id
from flowminer.alerts.model import Alert, Evidence
from flowminer.detect.assessment import Suspect
from flowminer.detect.comparison import Comparison
from flowminer.detect.detector import Memory
from flowminer.detect.model import SENSITIVITIES, SLOW_GRADES, SLOW_SHARES
from flowminer.detect.reference import Reference
from flowminer.schema.patterns import as_pattern
from flowminer.schema.times import HOUR, SECOND
from flowminer.store.format1.origins import Copies
from flowminer.store.format1.panes import OldClock
from flowminer.store.format1.rows import Old, items_from

_LEAD_STEPS = 20  # of the timeline, before the onset
# Severity was fixed when an incident fired, and can now rise. It takes so many times its size, so that it is growth
# that pages again, and not the upgrade.
_GROWTH = 1.5
_OVER = -1e9  # a balance of evidence that the next step cannot outweigh


def upgrade_incidents(
    judge: Old, clock: OldClock, copies: Copies, median_rate: float, memory: Memory, ledger: LedgerState
) -> IncidentsState:
    """Also gives `memory` their episodes, and the burst size, which depends on those."""
    courses = [_course(old, clock, copies, median_rate) for old in judge["incidents"]]
    for course in courses:
        course.mix = dict.fromkeys(range(memory.sources.count), 1 / max(memory.sources.count, 1))
    memory.episodes = [*memory.episodes, *(course.episode() for course in courses)]
    baseline, comparison = memory.baseline, None
    if baseline.recent and memory.latest is not None:
        reference = Reference(baseline.sample, baseline.past_steps, memory.episodes, least_seconds=0)
        memory.burst_sizes = {memory.latest // HOUR: {"flows": reference.burst_size("flows")}}
        comparison = Comparison(reference=reference, now=memory.latest, has_rates=not clock.by_rows)
    for course, old in zip(courses, judge["incidents"], strict=True):
        alert = ledger.firing.get(course.id)
        # A silent series explained it. That is no longer an incident, so it ends at the next step.
        is_excused = "stale_series" in old["evidence"] or (alert is not None and "stale_series" in alert["evidence"])
        if comparison is not None:
            _follow(course, comparison, in_own_sources=not is_excused)
        course.seconds = max(0, clock.last_at - old["fired"]) / SECOND
        if is_excused:
            course.calm, course.balance = course.hold, _OVER
        _keep_severity(course, alert)
    return IncidentsState(courses=courses)


def _course(old: Old, clock: OldClock, copies: Copies, median_rate: float) -> Course:
    kind, items, usual = old["kind"], items_from(old["items"]), old["usual"]
    evidence: Evidence = {key: value for key, value in old["evidence"].items() if key != "stale_series"}  # type: ignore[assignment]
    share = usual["hits"] / max(usual["hits"] + usual["others"], 1e-9)
    hits, others = usual["hits"] * copies.connections_a_row(items), usual["others"] * copies.connections_a_row(())
    rate = SECOND * hits / usual["milliseconds"]
    if clock.name in ("stamp", "arrival") and np.isfinite(median_rate):  # its time may hold a backlog
        rate = SECOND * share * median_rate * copies.connections_a_row(items)
    if evidence and evidence["usual"]["rate"] is None and not clock.by_rows and kind != "slow":
        evidence["usual"] = evidence["usual"] | {"rate": float(f"{rate:.3g}")}
    slow, start = kind == "slow", old["start"] + clock.shift
    # There was one grade of slowness, so the incident accounts for its flows however slow they are.
    suspect = Suspect(kind=kind, measure="flows", items=items, grade=len(SLOW_GRADES) * slow, answered=old["answered"])
    course = Course(
        id=alert_id(kind, as_pattern(items)),
        suspect=suspect,
        start=start,
        onset=old["onset"],
        found=old["fired"] + clock.shift,
        ended=old["onset"],
        mix={},
        usual_rate=min(max(share, SLOW_SHARES[0]), 0.99) if slow else rate,
        usual_odds=hits / others if others and not slow else 0.0,
        hold=HOLD_SECONDS[kind],
        parent=old["parent"],
        relation="same host" if old["parent"] else None,
        described=old["described"] + clock.shift,
        evidence=evidence,
    )
    if slow and evidence:
        now, before = evidence["rtt"]["now"], evidence["rtt"]["usual"]
        course.slow_share = evidence["peak"]["value"]
        course.slowdown = max(1.0, now["p50"] / before["p50"]) if now and before and before["p50"] else 1.0
    return course


def _follow(course: Course, comparison: Comparison, in_own_sources: bool) -> None:
    sample, mix = comparison.sample, comparison.trace(course.suspect.items, "flows").mix
    if in_own_sources and mix.any():
        course.mix = {int(source): float(part) for source, part in zip(sample.sources, mix, strict=True) if part}
    first = max(0, int(np.count_nonzero(sample.at <= course.start)) - _LEAD_STEPS)
    course.follow(comparison, np.arange(first, len(sample.at)), SENSITIVITIES["normal"])


def _keep_severity(course: Course, alert: Alert | None) -> None:
    if alert is not None and alert["severity"] != "critical" and course.share * _GROWTH >= CRITICAL_SHARE:
        course.size, course.share = _GROWTH * course.size, min(course.share, float(np.nextafter(CRITICAL_SHARE, 0)))
