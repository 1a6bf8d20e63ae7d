"""Whether a suspect has left its own usual range, by a margin that matters, and stayed there."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from flowminer.detect import model
from flowminer.detect.comparison import Comparison, Trace
from flowminer.detect.model import Change, Sensitivity
from flowminer.detect.naming import both_ways, overlap
from flowminer.detect.sample import Rows
from flowminer.detect.season import Season
from flowminer.detect.slowness import leading_host
from flowminer.records import Floats
from flowminer.schema.fields import SRC_IP
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Items
from flowminer.schema.times import HOUR, MINUTE

_BEFORE_A_DROP = 10 * MINUTE
_ACCEPTED_FOR = 26 * HOUR  # so long after a change was accepted, its end is no change
_ONE_HOST = 2.0  # senders
_LEAST_RECORDS = 2.5  # a flow that is reported once or twice is over, and nothing to act on
_LEAST_MEASURED = 20  # flows with an rtt in the past, before a pattern can be called slow
_GRADE_REACHED = 0.5  # a slowdown has the highest grade that so many of its slow flows reach


class Reason(StrEnum):
    INCIDENT = "is far from its usual level"
    SMALL = "is within its usual range, or too small to matter"
    BRIEF = "has not lasted"
    OVER = "was over before it had lasted"
    GRADUAL = "has declined gradually"
    SEASONAL = "is usual at this time of day"
    RETURNED = "is back where it was before a change that was accepted"
    UNKNOWN = "has too little history"


@dataclass(frozen=True)
class Suspect:
    kind: Change
    measure: Measure
    items: Items
    grade: int = 0  # of slowness
    answered: bool = False  # about as many flows go the other way
    usual_share: float | None = None  # of all flows, where it is earlier days that say so


@dataclass(frozen=True)
class Verdict:
    suspect: Suspect
    reason: Reason
    evidence: float
    steps: Rows  # since its onset
    seen: Floats  # in every step; of a slowdown, its slow flows
    expected: Floats
    seconds: Floats


@dataclass(frozen=True)
class Assessor:
    comparison: Comparison
    sensitivity: Sensitivity
    burst_sizes: Mapping[Measure, float]
    season: Callable[[], Season] | None = None  # None in a comparison of two inputs, which has no time at all

    def verdict(self, suspect: Suspect) -> Verdict:
        return self._of_slowdown(suspect) if suspect.kind == "slow" else self._of_count(suspect)

    def _of_count(self, suspect: Suspect) -> Verdict:
        comparison, kind = self.comparison, suspect.kind
        trace = comparison.trace(suspect.items, suspect.measure)
        expected = model.nearer(kind, trace.by_rate, trace.by_share)
        if suspect.usual_share is not None:
            expected = suspect.usual_share * trace.total
        spread = self._dispersion(suspect, trace)
        if kind == "drop" and suspect.usual_share is None:  # a usual level that rests on a few bursts is uncertain
            expected = expected * max(0.0, 1 - np.sqrt(spread / max(trace.seen[comparison.usual].sum(), 1e-9)))
        verdict = self._counted(suspect, trace, expected, spread)
        if self.season is None or suspect.usual_share is not None:
            return verdict
        for reason, bound in (
            (Reason.GRADUAL, self._just_before),
            (Reason.RETURNED, self._before_acceptance),
            (Reason.SEASONAL, self._in_season),
        ):
            if verdict.reason is Reason.INCIDENT and (rate := bound(verdict)) is not None:
                verdict = self._counted(
                    suspect, trace, model.nearer(kind, verdict.expected, rate * trace.seconds), spread
                )
                verdict = verdict if verdict.reason is Reason.INCIDENT else replace(verdict, reason=reason)
        return verdict

    def _dispersion(self, suspect: Suspect, trace: Trace) -> float:
        """The largest of its own, a typical host's and that of its records' sizes, plus what sampling adds."""
        comparison, reference, usual = self.comparison, self.comparison.reference, self.comparison.usual
        own = min(reference.spread(trace.seen, exposure, trace.noise) for exposure in (trace.by_rate, trace.by_share))
        of_sizes = (trace.squares - trace.noise)[usual].sum() / max(trace.seen[usual].sum(), 1e-9)
        lately = comparison.present if suspect.kind == "surge" else usual
        sampling = trace.noise[lately].sum() / max(trace.seen[lately].sum(), 1e-9)
        if suspect.kind == "drop":  # what is missing would have been sampled as the present is, not as thinly
            sampling = min(sampling, comparison.sample.mean_weight(suspect.measure, reference.rows) - 1)
        burst = self.burst_sizes.get(suspect.measure, 0)
        if (suspect.kind, suspect.measure) == ("surge", "flows") and burst > max(own, of_sizes, 1):
            burst = min(burst, self._flows_of_a_sender(suspect))
        return float(max(own, burst, of_sizes, 1) + max(sampling, 0))

    def _flows_of_a_sender(self, suspect: Suspect) -> float:
        """In the present, of the sender of a typical flow. A crowd that sends a flow each is no host's burst."""
        sample, rows = self.comparison.sample, self.comparison.rows(suspect.items)
        rows = rows[rows >= self.comparison.reference.rows]
        weights = sample["flows"][rows]
        of_host = np.bincount(sample.column(SRC_IP)[rows], weights)
        return float(((of_host**2).sum() - weights @ (weights - sample["count"][rows])) / max(weights.sum(), 1e-9))

    def _counted(self, suspect: Suspect, trace: Trace, expected: Floats, spread: float) -> Verdict:
        sensitivity, least = self.sensitivity, self.sensitivity.least_share(suspect.measure) * trace.usual_total

        def accumulated(least: Floats, caps: Floats | None = None) -> Verdict:
            evidence = model.count_evidence(suspect.kind, trace.seen, expected, least, sensitivity.factor, spread)
            return self._accumulated(suspect, evidence, caps, trace.seen, expected, trace.seconds)

        verdict = accumulated(least)
        if verdict.reason is not Reason.INCIDENT or self.season is None:
            return verdict
        senders, records = self._independence(suspect, verdict.steps)
        if suspect.measure == "flows" and senders < _ONE_HOST:
            # A drop is asked only half of `least`.
            least = np.maximum(least, (2 if suspect.kind == "drop" else 1) * sensitivity.host_rate * trace.seconds)
            verdict = accumulated(least)
        if verdict.reason is not Reason.INCIDENT or records < _LEAST_RECORDS:
            return replace(verdict, reason=Reason.SMALL)
        times_all = (trace.seen - expected) / np.maximum(trace.usual_total, 1e-9)
        return accumulated(least, model.caps_for(trace.seconds, sensitivity.threshold, senders, times_all))

    def _accumulated(
        self,
        suspect: Suspect,
        evidence: Floats,
        caps: Floats | None,
        seen: Floats,
        expected: Floats,
        seconds: Floats,
    ) -> Verdict:
        steps = self.comparison.present[seconds[self.comparison.present] > 0]
        for episode in self.comparison.reference.episodes:  # what has paged is no evidence again
            if episode.end is not None and episode.kind == suspect.kind and overlap(episode.items, suspect.items):
                steps = steps[self.comparison.sample.at[steps] > episode.end]
        evidence = evidence[steps] if caps is None else np.clip(evidence[steps], -caps[steps], caps[steps])
        run, reason = model.cusum(evidence, self.sensitivity.threshold), Reason.SMALL
        if run.evidence >= self.sensitivity.threshold:
            reason = Reason.INCIDENT
        elif caps is not None:
            reason = Reason.BRIEF if evidence[-1:].sum() > 0 else Reason.OVER
        return Verdict(suspect, reason, float(evidence[run.first :].sum()), steps[run.first :], seen, expected, seconds)

    def _independence(self, suspect: Suspect, steps: Rows) -> tuple[float, float]:
        """How many equal senders, and how many equal records, would make its traffic as uneven as it is."""
        sample, rows = self.comparison.sample, self.comparison.rows(suspect.items)
        during = self.comparison.usual if suspect.kind == "drop" else np.isin(np.arange(len(sample.at)), steps)
        rows = rows[during[sample["step"][rows]]]
        weights = sample[suspect.measure][rows]
        of_host = np.bincount(sample.column(SRC_IP)[rows], weights)[1:]
        own = weights * sample["count"][rows] / np.maximum(sample["flows"][rows], 1e-9)
        senders = float(of_host.sum() ** 2 / (of_host**2).sum()) if of_host.any() else np.inf
        if suspect.measure == "flows" or not weights.any():
            return senders, np.inf
        return senders, float(weights.sum() ** 2 / (weights * own / np.maximum(sample["count"][rows], 1)).sum())

    def _just_before(self, verdict: Verdict) -> float | None:
        """A drop is abrupt. What fades, as an office does in the evening, is held to its level just before."""
        at, onset = self.comparison.sample.at, self.comparison.sample.at[verdict.steps[0]]
        before = (at < onset) & (at >= onset - _BEFORE_A_DROP)
        if verdict.suspect.kind != "drop" or not verdict.seconds[before].sum():
            return None
        return float(verdict.seen[before].sum() / verdict.seconds[before].sum())

    def _before_acceptance(self, verdict: Verdict) -> float | None:
        suspect, now = verdict.suspect, self.comparison.now
        for episode in self.comparison.reference.episodes:
            is_opposite = {episode.kind, suspect.kind} == {"surge", "drop"} and overlap(episode.items, suspect.items)
            if (
                episode.accepted
                and is_opposite
                and now - (episode.end or now) < _ACCEPTED_FOR
                and bool(episode.items) == bool(suspect.items)
            ):
                if episode.measure == suspect.measure:
                    return episode.usual_rate
                return 0.0 if suspect.kind == "drop" else np.inf
        return None

    def _in_season(self, verdict: Verdict) -> float | None:
        assert self.season is not None
        season, suspect = self.season(), verdict.suspect
        rate = (season.highest if suspect.kind == "surge" else season.lowest)(suspect.items, suspect.measure)
        return rate if np.isfinite(rate) else None

    def _may_be_a_surge(self, suspect: Suspect, slow: Rows, steps: Rows, seconds: Floats) -> bool:
        """Whether it, or the client that has most of its slow flows, is far busier than usual. New senders may be far
        away, and a busy client fills its own line, so such slowness waits until a surge has had time to be named."""
        sample = self.comparison.sample
        host = leading_host(sample, slow[np.isin(sample["step"][slow], steps)], "client", 0.5)

        def is_busier(patterns: list[Items]) -> bool:
            flows = np.sum([self.comparison.trace(items, "flows").seen for items in patterns], axis=0)
            now, usual = (flows[s].sum() / max(seconds[s].sum(), 1e-9) for s in (steps, self.comparison.usual))
            return bool(now > self.sensitivity.factor * usual)

        return is_busier([suspect.items]) or (host is not None and is_busier(both_ways((host,))))

    def _of_slowdown(self, suspect: Suspect) -> Verdict:
        comparison, sample, reference = self.comparison, self.comparison.sample, self.comparison.reference
        rows = comparison.rows(suspect.items)
        judged, is_slow = comparison.grades(rows, suspect.grade)
        counts = sample["count"][rows]
        measured, slow = (sample.per_step(rows, counts * mask) for mask in (judged, is_slow))
        usual, spread = reference.slow_norm(slow, measured, suspect.grade)
        evidence = model.share_evidence(slow, measured, usual, self.sensitivity.slow_odds) / spread
        mix = np.bincount(sample["source"][rows], minlength=len(sample.sources))
        seconds = comparison.seconds() @ mix / max(mix.sum(), 1)
        figures = slow, usual * measured, seconds * (measured > 0)
        verdict = self._accumulated(suspect, evidence, None, *figures)
        if verdict.reason is Reason.INCIDENT and self.season is not None:
            senders = 1.0 if self._may_be_a_surge(suspect, rows[is_slow], verdict.steps, seconds) else np.inf
            caps = model.caps_for(seconds, self.sensitivity.threshold, senders)
            verdict = self._accumulated(suspect, evidence, caps, *figures)
        if verdict.reason is not Reason.INCIDENT:
            return verdict
        if measured[: reference.steps].sum() < _LEAST_MEASURED:
            return replace(verdict, reason=Reason.UNKNOWN)
        grades = reference.grades(rows[is_slow & np.isin(sample["step"][rows], verdict.steps)])
        return replace(
            verdict, suspect=replace(suspect, grade=int(np.quantile(grades, 1 - _GRADE_REACHED, method="lower")))
        )
