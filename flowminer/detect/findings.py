"""One round of judging: take the pattern that best explains a change, set its flows aside, and repeat."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flowminer.detect.assessment import Assessor, Reason, Suspect, Verdict
from flowminer.detect.choice import Choice
from flowminer.detect.comparison import Comparison
from flowminer.detect.model import CHANGES, SLOW_GRADES, Change, Sensitivity
from flowminer.detect.naming import as_field, both_ways, is_host, item_in
from flowminer.detect.sample import Rows
from flowminer.detect.search import Search
from flowminer.detect.season import Season
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import DST_IP, SRC_IP
from flowminer.schema.filters import Range
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Items

_WORTH_A_LOOK = 0.4  # of the threshold: the evidence in a few steps that makes a pattern a suspect
_MOST_OF_ALL = 0.5  # an incident with so much of the usual traffic sets no flows aside: the rest is judged by share
_LONGEST_CHAIN = 6


@dataclass(frozen=True)
class Settings:
    encoding: Encoding
    # The sensitivity for a kind and pattern; with no pattern, the highest that any of that kind may have.
    sensitivity: Callable[[Change, Items | None], Sensitivity]
    networks: Sequence[Range] = ()  # those with names
    most_rows: int = 6000  # mined at a time
    rounds: int = 6  # suspects tried for each kind


def explaining(comparison: Comparison, suspect: Suspect) -> Comparison:
    """Without the flows of a change that is accounted for, and their replies."""
    ways = both_ways(suspect.items)
    if suspect.kind == "slow":
        return replace(
            comparison, explained_slow=[*comparison.explained_slow, *((way, suspect.grade + 1) for way in ways)]
        )
    pool = comparison.reference.pool[0]
    if len(pool) and comparison.sample.mask(suspect.items, pool).mean() >= _MOST_OF_ALL and comparison.has_rates:
        return comparison
    return replace(comparison, explained=[*comparison.explained, *ways]) if suspect.items else comparison


@dataclass
class Round:
    comparison: Comparison
    settings: Settings
    burst_sizes: Mapping[Measure, float] = field(default_factory=dict)
    season: Callable[[], Season] | None = None
    known: set[tuple[Change, Items]] = field(default_factory=set)

    def findings(self, steps: Rows) -> Iterator[Verdict]:
        """The incidents that show in these steps, the largest of each kind first."""
        bursts: list[Items] = []
        for kind in CHANGES:
            # A burst that is no incident still skews shares.
            tried = (
                replace(self.comparison, explained=[*self.comparison.explained, *bursts]) if bursts else self.comparison
            )
            for _ in range(self.settings.rounds):
                if (suspect := self._suspect(tried, kind, steps)) is None:
                    break
                verdict = self.verdict(suspect, tried)
                if verdict.reason is Reason.INCIDENT and (kind, suspect.items) not in self.known:
                    verdict = self._refined(verdict, tried)
                if verdict.reason is Reason.INCIDENT and (kind, verdict.suspect.items) not in self.known:
                    self.known.add((kind, verdict.suspect.items))
                    self.comparison = explaining(self.comparison, verdict.suspect)
                    yield verdict
                elif kind == "surge" and verdict.reason is Reason.BRIEF and suspect.items:
                    bursts += both_ways(suspect.items)
                # Whatever the verdict, its fragments must not be tried one by one until one passes by chance.
                without = explaining(tried, replace(verdict.suspect, grade=max(suspect.grade, verdict.suspect.grade)))
                if without is tried:
                    without = explaining(tried, suspect)
                if without is tried:
                    break
                tried = without

    def verdict(self, suspect: Suspect, comparison: Comparison | None = None) -> Verdict:
        sensitivity = self.settings.sensitivity(suspect.kind, suspect.items)
        return Assessor(comparison or self.comparison, sensitivity, self.burst_sizes, self.season).verdict(suspect)

    def _suspect(self, comparison: Comparison, kind: Change, steps: Rows, polished: bool = False) -> Suspect | None:
        """The best pattern of a kind, in the measure or at the grade that shows it best."""
        sample, sensitivity = comparison.sample, self.settings.sensitivity(kind, None)
        search = Search(comparison, steps, sensitivity, self.settings.encoding, self.settings.most_rows)
        ways = (
            [("flows", grade + 1) for grade in range(len(SLOW_GRADES))]
            if kind == "slow"
            else [(m, 0) for m in sample.measures]
        )
        best, best_merit = None, 0.0
        for measure, grade in ways:
            spread = 1.0 if kind == "slow" else max(1.0, self.burst_sizes.get(measure, 0))
            at_least = _WORTH_A_LOOK * sensitivity.threshold * spread
            scored = search.scored(kind, measure, grade, at_least)
            if scored is None:
                continue
            for index in [len(scored.scores) - 1] * ((kind, ()) in self.known and kind != "slow"):
                scored.scores[index] = -np.inf
            if (score := float(scored.scores.max())) < at_least:
                continue
            # Measures are compared by the part of all traffic that changed. Flows are the plainest to read.
            whole = 1.0 if kind == "slow" else float(comparison.totals(measure)[1].sum())
            merit = score / max(whole, 1e-9) * (2 if measure == "flows" else 1)
            if merit > best_merit:
                best, best_merit = scored, merit
        return None if best is None else Choice(sample, best, self.settings.networks).best(polished)

    def _refined(self, verdict: Verdict, comparison: Comparison) -> Verdict:
        """Named again from all the steps since its onset. A slow server that waits for another is not the cause."""
        suspect = self._suspect(comparison, verdict.suspect.kind, verdict.steps, polished=True) or verdict.suspect
        refined = verdict if suspect == verdict.suspect else self.verdict(suspect, comparison)
        for _ in range(_LONGEST_CHAIN * (suspect.kind == "slow")):
            server = item_in(refined.suspect.items, DST_IP)
            if server is None or not is_host(server) or refined.reason is not Reason.INCIDENT:
                break
            calls = (as_field(server, SRC_IP),)
            onward = self._suspect(replace(comparison, within=calls), "slow", refined.steps, polished=True)
            if (
                onward is None
                or onward.answered
                or (further := self.verdict(onward, comparison)).evidence < _WORTH_A_LOOK * refined.evidence
            ):
                break
            refined = replace(further, reason=Reason.INCIDENT)
        return refined
