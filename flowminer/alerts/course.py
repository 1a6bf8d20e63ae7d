"""An incident while it fires: its level against the usual one that it froze, its timeline, and when it is over."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from flowminer.alerts.model import Relation
from flowminer.alerts.track import CALM_WORTH_TELLING, Point, Track
from flowminer.detect import model
from flowminer.detect.assessment import Suspect, Verdict
from flowminer.detect.comparison import Comparison
from flowminer.detect.model import Change, Sensitivity
from flowminer.detect.reference import Episode
from flowminer.detect.sample import Rows
from flowminer.records import Floats
from flowminer.schema.times import MINUTE, SECOND

# The calm after which it has recovered. The pulses of one attack, and a link that flaps, are one incident.
HOLD_SECONDS: dict[Change, float] = {"surge": 170.0, "drop": 170.0, "slow": 60.0}
_WAY_BACK = 0.75  # the power of the sensitivity's factor, within which it is calm
_UNMEASURED_SECONDS = 600.0  # with no evidence either way, it has recovered after so long
_PAUSED_SECONDS = 20.0
_CALM_PART = 10  # a slowdown is near its usual level once so many times fewer of its flows are slow
_GRADUAL, _GROWING = 3 * MINUTE, 20 * MINUTE
_CALM_EVIDENCE = 2.0
_LEAD_STEPS = 20  # of the timeline, before the onset
_LEVEL_SECONDS = 30.0  # its height is measured over at least so long


@dataclass(eq=False)
class Course(Track):
    id: str
    suspect: Suspect
    start: int  # its onset, on the `at` scale
    onset: int  # and as a time
    found: int  # on the `at` scale
    ended: int  # the end of its last unusual step
    mix: dict[int, float]  # the part of it in each source
    usual_rate: float  # a second; of a slowdown, the usual slow share
    usual_odds: float  # against the rest of the traffic
    hold: float
    followed_grade: int = 1
    slow_share: float = 0.0  # when it fired
    slowdown: float = 1.0  # how many times its usual rtt it had at first
    parent: str | None = None  # the incident that it belongs to; then it has no page of its own
    relation: Relation | None = None
    schedule: tuple[float, float] | None = None  # if it recurs: the size and the seconds past which it pages
    seconds: float = 0.0  # of traffic since it fired
    balance: float = 0.0  # the evidence since its last unusual step, which is never positive
    calm: float = 0.0  # seconds since then
    change: float = 0.0  # a second, lately
    size: float = 0.0  # the largest change so far
    share: float = 0.0  # that, as a share of all traffic, now or before
    grew: int = 0  # when it last became clearly larger
    lately: list[tuple[float, float, float]] = field(
        default_factory=list
    )  # of its last steps: change, seconds, all traffic

    @staticmethod
    def of(alert_id: str, verdict: Verdict, comparison: Comparison, step: int, inside_slow: bool) -> Course:
        """One that is `inside_slow` another is followed at its own grade of slowness, and any other at a low one."""
        sample, suspect, steps = comparison.sample, verdict.suspect, verdict.steps
        trace = comparison.trace(suspect.items, suspect.measure)
        lead = min(int(verdict.seconds[steps[0]] * SECOND), step)
        start, onset = int(sample.at[steps[0]]) - lead, int(sample.end[steps[0]]) - lead
        mix = {int(source): float(part) for source, part in zip(sample.sources, trace.mix, strict=True) if part}
        if not mix:  # only earlier days have seen it
            mix = {int(source): 1 / int(comparison.learned.sum()) for source in sample.sources[comparison.learned]}
        expected, rest = float(verdict.expected[steps].sum()), float((trace.total - trace.seen)[steps].sum())
        rate = expected / max(float(verdict.seconds[steps].sum()), 1e-9)
        before = comparison.present[sample.at[comparison.present] <= start]
        if suspect.kind == "surge" and (seconds := verdict.seconds[before].sum()):  # the tide may have been rising
            rate = max(rate, min(float(verdict.seen[before].sum() / seconds), 1.5 * rate))
        course = Course(
            alert_id,
            suspect,
            start,
            onset,
            comparison.now,
            onset,
            mix,
            rate,
            expected / rest if rest > 0 else 0.0,
            HOLD_SECONDS[suspect.kind],
        )
        if suspect.kind == "slow":
            course.followed_grade = suspect.grade if inside_slow else min(suspect.grade, 2)
            slow, measured = course._slow_flows(comparison, course.followed_grade)
            course.usual_rate = comparison.reference.slow_norm(slow, measured, course.followed_grade)[0]
            course.slow_share = float(slow[steps].sum() / max(measured[steps].sum(), 1))
            rows = sample.matching(suspect.items)
            rtt, of_step = sample["rtt"][rows], sample["step"][rows]
            now, usual = (rtt[chosen & (rtt >= 0)] for chosen in (np.isin(of_step, steps), comparison.usual[of_step]))
            course.slowdown = (
                max(1.0, float(np.median(now) / np.median(usual)))
                if len(now) and np.any(usual) and np.median(usual)
                else 1.0
            )
        return course

    @property
    def recovered(self) -> bool:
        return self.calm >= (self.hold if self.balance <= -_CALM_EVIDENCE else max(self.hold, _UNMEASURED_SECONDS))

    @property
    def is_recovering(self) -> bool:
        return self.calm >= CALM_WORTH_TELLING and self.balance <= -_CALM_EVIDENCE

    @property
    def is_active(self) -> bool:
        """Whether its flows are still to be set aside. A slowdown that has paused must not hide the next."""
        return self.suspect.kind != "slow" or self.calm < _PAUSED_SECONDS

    @property
    def is_gradual(self) -> bool:
        """Whether it is a surge that took minutes to show."""
        return self.suspect.kind == "surge" and self.found - self.start >= _GRADUAL

    @property
    def is_part_of_a_rise(self) -> bool:
        """Whether it is one of many gradual surges, as on the first morning. That is a new level, and is learned."""
        return self.relation == "storm" and self.is_gradual

    def is_growing(self, now: int) -> bool:
        return now - self.grew < _GROWING

    def episode(self) -> Episode:
        suspect = self.suspect
        return Episode(
            suspect.kind, suspect.measure, suspect.items, self.start, usual_rate=self.usual_rate, slowdown=self.slowdown
        )

    def begin(self, comparison: Comparison, verdict: Verdict, sensitivity: Sensitivity) -> None:
        order = np.argsort(comparison.sample.at, kind="stable")
        before = order[comparison.sample.at[order] <= self.start]
        self.follow(comparison, np.append(before[-_LEAD_STEPS:], verdict.steps), sensitivity)
        self.seconds = self.balance = self.calm = 0.0

    def follow(self, comparison: Comparison, steps: Rows, sensitivity: Sensitivity) -> bool:
        """Takes some more steps, and says whether any covered its sources.

        The way back is shorter than the way out, so that an incident on the edge does not flap.
        """
        sample, suspect = comparison.sample, self.suspect
        trace = comparison.trace(suspect.items, suspect.measure)
        # A source that is gone for good has no say, or the incident could never end.
        covered = sample.seconds[:, [place for place, source in enumerate(sample.sources) if source in self.mix]]
        mix = np.array([self.mix[source] for source in sample.sources.tolist() if source in self.mix])
        seconds = covered @ mix / mix.sum() if len(mix) else comparison.seconds().max(axis=1)
        if suspect.kind == "slow":
            seen, exposure = self._slow_flows(comparison, self.followed_grade)
            change = (seen - self.usual_rate * exposure) * trace.seen / np.maximum(exposure, 1)
            near_usual = max(self.usual_rate, self.slow_share / _CALM_PART)
            evidence = model.share_evidence(seen, exposure, near_usual, sensitivity.slow_odds**_WAY_BACK)
        else:
            seen, exposure = trace.seen, seconds if comparison.has_rates else trace.total
            by_share, by_rate = self.usual_odds * (trace.total - seen), self.usual_rate * seconds
            expected = model.nearer(suspect.kind, by_share, by_rate) if comparison.has_rates else by_share
            expected = expected if self.usual_odds else by_rate
            change = (seen - expected) * (1 if suspect.kind == "surge" else -1)
            least = sensitivity.least_share(suspect.measure) / 2 * trace.usual_total
            evidence = model.count_evidence(
                suspect.kind, seen, expected, least * (suspect.kind == "surge"), sensitivity.factor**_WAY_BACK
            )
        caps = model.caps_for(seconds, sensitivity.threshold, np.inf)
        evidence = np.clip(evidence, -caps, caps)
        if self.followed_grade > 1:  # what is shown as slow is the same in the timeline as in the levels
            seen, exposure = self._slow_flows(comparison, 1)
        steps = steps[seconds[steps] > 0]
        for step in steps.tolist():
            point = Point(int(sample.end[step]), float(seen[step]), float(exposure[step]))
            self.add_point(point)
            if sample.at[step] > self.start:
                self._add_step(
                    point,
                    int(sample.at[step]),
                    float(evidence[step]),
                    sensitivity.threshold,
                    (float(change[step]), float(seconds[step]), float(max(trace.usual_total[step], trace.total[step]))),
                )
        return bool(len(steps))

    def _add_step(
        self, point: Point, at: int, evidence: float, threshold: float, level: tuple[float, float, float]
    ) -> None:
        self.seconds += level[1]
        if self.balance + evidence > 0:
            self.balance, self.calm, self.ended = 0.0, 0.0, max(self.ended, point.end)
        else:
            self.balance, self.calm = max(self.balance + evidence, -threshold / 2), self.calm + level[1]
        self.lately = [*self.lately, level]
        while sum(seconds for _, seconds, _ in self.lately[1:]) >= _LEVEL_SECONDS:
            del self.lately[0]
        change, seconds, total = map(sum, zip(*self.lately, strict=True))
        self.change = change / seconds
        if self.change > 1.1 * self.size:
            self.grew = at
        if self.change > self.size:
            self.size, self.share = self.change, change / max(total, 1e-9)
        sign = -1 if self.suspect.kind == "drop" else 1
        if point.exposure and (
            self.peak is None or sign * point.seen / point.exposure > sign * self.peak.seen / self.peak.exposure
        ):
            self.peak = point

    def _slow_flows(self, comparison: Comparison, grade: int) -> tuple[Floats, Floats]:
        sample, rows = comparison.sample, comparison.rows(self.suspect.items)
        judged, slow = replace(comparison, explained_slow=()).grades(rows, grade)
        return sample.per_step(rows, sample["count"][rows] * slow), sample.per_step(
            rows, sample["count"][rows] * judged
        )
