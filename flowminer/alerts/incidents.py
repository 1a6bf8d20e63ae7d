"""The life of incidents: firing once, rising in severity, and resolving as recovered or accepted."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from flowminer.alerts import relations, wording
from flowminer.alerts.course import Course
from flowminer.alerts.evidence import Context, Description
from flowminer.alerts.ledger import Ledger, alert_id, draft
from flowminer.alerts.model import Alert, Evidence, Span
from flowminer.alerts.track import DESCRIBED_EVERY
from flowminer.config import SEVERITIES, Config, Severity
from flowminer.detect.assessment import Verdict
from flowminer.detect.comparison import Comparison
from flowminer.detect.detector import Detector
from flowminer.detect.findings import Settings, explaining
from flowminer.detect.model import SENSITIVITIES, Change, Sensitivity
from flowminer.detect.naming import share_a_host
from flowminer.schema.fields import SRC_IP
from flowminer.schema.filters import parse_range
from flowminer.schema.patterns import Items, as_pattern, pattern_text
from flowminer.schema.times import MINUTE, SECOND, time_text

log = logging.getLogger(__name__)

CRITICAL_SHARE = 0.25
CRITICAL_SLOWDOWN = 3.0
MOST_INCIDENTS = 200
_WARNED_EVERY = 100  # changes that are left out
_FLAPPING = 30 * MINUTE  # what comes back twice in this time is held for longer than it was away


def settings_of(config: Config) -> Settings:
    def sensitivity(kind: Change, items: Items | None) -> Sensitivity:
        return SENSITIVITIES[config.level_for(kind, None if items is None else as_pattern(items))]

    return Settings(config.incident_encoding, sensitivity, [parse_range(SRC_IP, network) for network in config.names])


def severity_of(course: Course, evidence: Evidence) -> Severity:
    if course.suspect.kind == "slow":
        now, before = evidence["rtt"]["now"], evidence["rtt"]["usual"]
        grave = now and before and now["p50"] >= CRITICAL_SLOWDOWN * before["p50"]
        return "critical" if grave and evidence["now"]["share"] >= CRITICAL_SHARE else "warning"
    return "critical" if course.share >= CRITICAL_SHARE else "warning"


def _why_no_page(course: Course) -> str | None:
    if course.relation == "storm":
        return f"it is one of many changes at once, beside {course.parent}"
    if course.parent:
        return f"it belongs to {course.parent}"
    size, seconds = course.schedule or (-1, -1)
    if course.size <= size and (course.ended - course.onset) / SECOND <= seconds:
        return "it recurs on a schedule, and is no larger or longer than before"
    return None


@dataclass
class IncidentsState:
    courses: list[Course] = field(default_factory=list)
    over_limit: int = 0  # small changes that there was no room to follow


class Incidents:
    def __init__(self, state: IncidentsState, detector: Detector, ledger: Ledger) -> None:
        self.state, self._detector, self._ledger = state, detector, ledger

    def judge(self, comparison: Comparison, context: Context, span: Span) -> None:
        courses = self.state.courses
        known = self._detector.memory.sources.named.keys() if courses else set()
        for course in list(courses):
            if known.isdisjoint(course.mix):  # its sources were replaced, and it would wait for them for hours
                course.mix = {}
            if course in courses:  # a side effect ends with its cause
                self._follow(course, comparison, context, span)
        if self._detector.learned < 1:
            return
        if self._detector.reference is not comparison.reference:  # one has ended, and its interval is to be left out
            comparison = replace(comparison, reference=self._detector.reference)
        for verdict in self._detector.findings(
            comparison, [c.suspect for c in courses], [c.suspect for c in courses if c.is_active]
        ):
            self._open(verdict, comparison, context, span)

    def _open(self, verdict: Verdict, comparison: Comparison, context: Context, span: Span) -> None:
        suspect, courses = verdict.suspect, self.state.courses
        inside_slow = any(other.suspect.kind == "slow" and other.suspect.grade + 1 < suspect.grade for other in courses)
        apart = self._apart(suspect.kind, suspect.items, courses, comparison)
        course = Course.of(
            alert_id(suspect.kind, as_pattern(suspect.items)), verdict, apart, context.window.step, inside_slow
        )
        course.begin(apart, verdict, self._sensitivity(course))
        if not self._has_room_for(course):
            return
        runs = relations.earlier_runs(course, self._detector.memory.episodes)
        course.schedule = relations.schedule_of(course, runs)
        lately = [run for run in runs if course.start - (run.end or 0) < _FLAPPING]
        if len(lately) >= 2 and course.schedule is None:
            course.hold = max(course.hold, 1.5 * (course.start - (lately[-1].end or 0)) / SECOND)
        courses.append(course)
        self._place(course, comparison, context, span)

    def _place(self, course: Course, comparison: Comparison, context: Context, span: Span) -> None:
        """Give it a page of its own, unless it belongs to an incident that has one."""
        by_id, course.parent, course.relation = {other.id: other for other in self.state.courses}, None, None
        for other in self.state.courses:
            root = by_id.get(other.parent or other.id)
            if other is course or root is None or root is course or other.relation == "storm":
                continue
            if self._is_heard(root) and (relation := relations.relation(course, other, comparison)):
                course.parent, course.relation = root.id, relation
                self._detector.remember(course.episode())
                return
        others = [other for other in self.state.courses if other is not course]
        if largest := relations.storm_of(course, others, list(filter(self._has_paged, others)), comparison.now):
            course.parent, course.relation = largest.id, "storm"
        if not course.is_part_of_a_rise:
            self._detector.remember(course.episode())
        description = Description(course, comparison, context)
        if course.census is None:
            description.count_new_flows()
        course.evidence, course.described = description.evidence((), look_inside=True), comparison.now
        self._raise(description, span)

    def _raise(self, description: Description, span: Span) -> bool:
        """Fire it, if it has not fired or its severity has risen."""
        course = description.course
        severity, known = severity_of(course, course.evidence), self._ledger.firing.get(course.id)
        course.evidence.pop("info_because", None)
        if reason := _why_no_page(course):
            severity, course.evidence["info_because"] = "info", reason
        if known and SEVERITIES.index(severity) <= SEVERITIES.index(known["severity"]):
            return False
        self._ledger.fire(self._draft(description, severity, span))
        return True

    def _follow(self, course: Course, comparison: Comparison, context: Context, span: Span) -> None:
        courses, suspect, steps = self.state.courses, course.suspect, len(comparison.sample.at)
        earlier = courses[: courses.index(course)]
        others = [
            c for c in courses if c in earlier or (c is not course and c.suspect.kind == "surge" and c.parent is None)
        ]
        new = comparison.present[comparison.present >= steps - comparison.new_steps]
        if not course.follow(
            self._apart(suspect.kind, suspect.items, others, comparison), new, self._sensitivity(course)
        ):
            return
        parent = next((other for other in courses if other.id == course.parent), None)
        if parent and course.relation == "storm" and course.share >= relations.MUCH_LARGER * parent.share:
            self._place(course, comparison, context, span)
        accepted = not course.calm and course.seconds * SECOND >= context.config.accept_after
        if course.id in self._ledger.firing:
            children = [other for other in courses if other.parent == course.id]
            near_height = course.change >= course.size / 2 > 0 and not course.calm
            again = near_height and comparison.now - course.described >= DESCRIBED_EVERY
            description = Description(course, comparison, context)
            description.count_new_flows()
            course.evidence = description.evidence(children, look_inside=again)
            course.described = comparison.now if again else course.described
            if course.recovered or accepted:
                self._resolve(description, span, accepted)
            elif course.calm or not self._raise(description, span):
                alert = self._draft(description, "info", span)
                if not near_height:  # while it ebbs, the sentence still says what it was
                    alert["summary"] = self._ledger.firing[course.id]["summary"]
                self._ledger.update(alert)
        if course.recovered or accepted:
            self._end(course, accepted, comparison, context, span)

    def _resolve(self, description: Description, span: Span, accepted: bool) -> None:
        course, alert = description.course, self._draft(description, "info", span)
        seconds = max(0, course.ended - course.onset) / SECOND
        alert["summary"] = wording.resolved_summary(
            course.suspect.kind, description.pattern, course.evidence, seconds, accepted
        )
        alert["evidence"].pop("calm_since", None)
        if not accepted:
            alert["ended"] = time_text(course.ended)
        self._ledger.resolve(alert, "accepted" if accepted else "recovered")

    def _end(self, course: Course, accepted: bool, comparison: Comparison, context: Context, span: Span) -> None:
        self.state.courses.remove(course)
        end = comparison.now if accepted else course.start + course.ended - course.onset
        self._detector.close(course.episode(), end, accepted, course.size, alerted=bool(course.evidence))
        # What outlasts its cause is found again, and pages then.
        for child in [other for other in self.state.courses if other.parent == course.id]:
            if child.id not in self._ledger.firing:
                self._end(child, accepted, comparison, context, span)
            elif accepted or child.is_part_of_a_rise:
                self._resolve(Description(child, comparison, context), span, True)
                self._end(child, True, comparison, context, span)
            elif not child.calm:
                self._place(child, comparison, context, span)

    def _has_room_for(self, course: Course) -> bool:
        """Past the limit, a change must be far larger than the median one, so their number stays bounded."""
        shares = sorted(other.share for other in self.state.courses)
        if len(shares) < MOST_INCIDENTS or course.share >= relations.MUCH_LARGER * shares[-MOST_INCIDENTS // 2]:
            return True
        if not self.state.over_limit % _WARNED_EVERY:
            pattern = pattern_text(as_pattern(course.suspect.items))
            log.warning("%d changes are being followed, which is the limit; %s is left out", len(shares), pattern)
        self.state.over_limit += 1
        return False

    @staticmethod
    def _apart(kind: Change, items: Items, others: Sequence[Course], comparison: Comparison) -> Comparison:
        """Without the flows of other surges and drops, which would skew its share."""
        for other in others:
            is_a_cause = other.parent is None and kind != "slow"
            if other.suspect.kind != "slow" and (is_a_cause or not share_a_host(other.suspect.items, items)):
                comparison = explaining(comparison, other.suspect)
        return comparison

    def _sensitivity(self, course: Course) -> Sensitivity:
        return self._detector.settings.sensitivity(course.suspect.kind, course.suspect.items)

    def _is_heard(self, course: Course) -> bool:
        """One that is muted must not silence another. One that is on schedule has paged before, with its effects."""
        return course.id in self._ledger.firing and "muted" not in self._ledger.firing[course.id]

    def _has_paged(self, course: Course) -> bool:
        alert = self._ledger.firing.get(course.id)
        return alert is not None and "muted" not in alert and alert["severity"] != "info"

    @staticmethod
    def _draft(description: Description, severity: Severity, span: Span) -> Alert:
        course = description.course
        suspect, evidence = course.suspect, course.evidence.copy()
        summary = wording.firing_summary(suspect.kind, suspect.measure, description.pattern, evidence)
        alert = draft(suspect.kind, description.pattern, severity, description.count(), summary, span, evidence)
        if suspect.kind != "slow":
            alert["measure"] = suspect.measure
        return alert
