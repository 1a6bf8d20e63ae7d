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
from flowminer.detect.search import Scored, Search
from flowminer.detect.season import Season
from flowminer.detect.slowness import leading_host
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import DST_IP, EXPORTER, SRC_IP
from flowminer.schema.filters import Range
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Item, Items

_WORTH_A_LOOK = 0.4  # of the threshold: the evidence in a few steps that makes a pattern a suspect
_MOST_OF_ALL = 0.5  # an incident with so much of the usual traffic sets no flows aside: the rest is judged by share
_PLAINEST = 2  # a change is told in flows, unless it is so many times as large a part of the bytes or packets
_MOMENT, _SMALLER = 45.0, 0.9  # seconds, and times the size
_LONGEST_CHAIN = 6
_MAIN_SERVER = 0.25  # of the slow flows


@dataclass(frozen=True)
class Settings:
    encoding: Encoding
    # The sensitivity for a kind and pattern; with no pattern, the highest that any of that kind may have.
    sensitivity: Callable[[Change, Items | None], Sensitivity]
    networks: Sequence[Range] = ()  # those with names
    scanned_rows: int = 3000  # mined to find a suspect
    named_rows: int = 20_000  # mined to name an incident
    rounds: int = 6  # suspects tried for each kind


def explaining(comparison: Comparison, suspect: Suspect) -> Comparison:
    """Without the flows of a change that is accounted for, and their replies."""
    ways = both_ways(suspect.items)
    if suspect.kind == "slow":
        grades = [(way, suspect.grade + 1) for way in ways]
        return replace(comparison, explained_slow=[*comparison.explained_slow, *grades])
    if not suspect.items or (comparison.has_rates and comparison.reference.usual_share(suspect.items) >= _MOST_OF_ALL):
        return comparison
    return replace(comparison, explained=[*comparison.explained, *ways])


@dataclass
class Round:
    comparison: Comparison
    settings: Settings
    burst_sizes: Mapping[Measure, float] = field(default_factory=dict)
    season: Callable[[], Season] | None = None
    known: set[tuple[Change, Items]] = field(default_factory=set)
    is_undecided: bool = False  # some suspect only needs to last a little longer
    held_to: list[int] = field(default_factory=list)  # the lengths to which searches had to shorten their patterns

    def findings(self, steps: Rows) -> Iterator[Verdict]:
        """The incidents that show in these steps, the largest of each kind first."""
        bursts: list[Items] = []
        search = self._search(self.comparison, steps)
        for kind in CHANGES:
            tried = self.comparison
            if bursts:  # a burst that is no incident still skews shares
                tried = replace(tried, explained=[*tried.explained, *bursts])
            for _ in range(self.settings.rounds):
                search = search if search.comparison is tried else self._search(tried, steps)
                if (suspect := self._suspect(search, kind)) is None:
                    break
                verdict = self.verdict(suspect, tried)
                if verdict.reason is Reason.INCIDENT and (kind, suspect.items) not in self.known:
                    verdict = self._renamed(verdict, tried)
                    if kind == "surge" and self._is_lesser_side(verdict, search):
                        verdict = replace(verdict, reason=Reason.BRIEF)
                self.is_undecided |= verdict.reason is Reason.BRIEF
                if verdict.reason is Reason.INCIDENT and (kind, verdict.suspect.items) not in self.known:
                    self.known.add((kind, verdict.suspect.items))
                    self.comparison = explaining(self.comparison, verdict.suspect)
                    yield verdict
                elif kind == "surge" and verdict.reason in (Reason.BRIEF, Reason.OVER) and suspect.items:
                    bursts += both_ways(suspect.items)
                # Whatever the verdict, its fragments must not be tried one by one until one passes by chance.
                grade = max(suspect.grade, verdict.suspect.grade)
                if (without := explaining(tried, replace(verdict.suspect, grade=grade))) is tried:
                    break
                tried = without

    def verdict(self, suspect: Suspect, comparison: Comparison | None = None) -> Verdict:
        sensitivity = self.settings.sensitivity(suspect.kind, suspect.items)
        return Assessor(comparison or self.comparison, sensitivity, self.burst_sizes, self.season).verdict(suspect)

    def _search(self, comparison: Comparison, steps: Rows, to_name: bool = False) -> Search:
        settings = self.settings
        rows = settings.named_rows if to_name else settings.scanned_rows
        return Search(comparison, steps, settings.encoding, rows, self.held_to)

    def _suspect(self, search: Search, kind: Change, polished: bool = False) -> Suspect | None:
        """The best pattern of a kind, in the measure or at the grade that shows it best."""
        sensitivity = self.settings.sensitivity(kind, None)
        ways: list[tuple[Measure, int]] = [(measure, 0) for measure in search.comparison.measures]
        if kind == "slow":
            ways = [("flows", grade + 1) for grade in range(len(SLOW_GRADES))]
        best: tuple[float, Scored | None] = 0.0, None
        for measure, grade in ways:
            spread = 1.0 if kind == "slow" else max(1.0, self.burst_sizes.get(measure, 0))
            at_least = _WORTH_A_LOOK * sensitivity.threshold * spread
            if (scored := search.scored(kind, measure, grade, sensitivity, at_least)) is None:
                continue
            if kind != "slow" and (kind, ()) in self.known:
                scored.scores[-1] = -np.inf
            if (merit := float(scored.scores.max())) >= at_least:
                if kind != "slow":
                    merit *= (_PLAINEST if measure == "flows" else 1) / max(
                        search.comparison.totals(measure)[1].sum(), 1e-9
                    )
                best = max(best, (merit, scored), key=lambda entry: entry[0])
        if best[1] is None:
            return None
        return Choice(search.comparison.reference, best[1], self.settings.networks).best(polished)

    def _renamed(self, verdict: Verdict, comparison: Comparison) -> Verdict:
        """Named again from all the steps since its onset."""
        search = self._search(comparison, verdict.steps, to_name=True)
        suspect = self._suspect(search, verdict.suspect.kind, polished=True) or verdict.suspect
        named = verdict if suspect == verdict.suspect else self.verdict(suspect, comparison)
        return self._end_of_chain(named) if suspect.kind == "slow" and named.reason is Reason.INCIDENT else named

    def _is_lesser_side(self, surge: Verdict, search: Search) -> bool:
        """A move is named by its larger side, so a surge waits a moment for a larger drop that began with it."""
        if surge.reason is not Reason.INCIDENT or self.season is None or surge.seconds[surge.steps].sum() > _MOMENT:
            return False
        suspect = self._suspect(search, "drop")
        if suspect is None or suspect.measure != surge.suspect.measure or ("drop", suspect.items) in self.known:
            return False
        drop = self.verdict(suspect, search.comparison)
        gained, lost = (abs(float((side.seen - side.expected)[surge.steps].sum())) for side in (surge, drop))
        return drop.reason in (Reason.BRIEF, Reason.INCIDENT) and gained < _SMALLER * lost

    def _main_server(self, verdict: Verdict) -> Item | None:
        sample, rows = self.comparison.sample, self.comparison.rows(verdict.suspect.items)
        rows = rows[np.isin(sample["step"][rows], verdict.steps)]
        slow = rows[self.comparison.grades(rows, verdict.suspect.grade)[1]]
        return leading_host(sample, slow, "server", _MAIN_SERVER)

    def _end_of_chain(self, verdict: Verdict) -> Verdict:
        """A slow server whose own calls are slow is only waiting for the cause. A slow switch waits for nobody."""
        if item_in(verdict.suspect.items, EXPORTER) and not any(map(is_host, verdict.suspect.items)):
            return verdict

        def slowest(within: Item) -> Verdict | None:
            search = self._search(replace(self.comparison, within=(within,)), verdict.steps, to_name=True)
            suspect = self._suspect(search, "slow", polished=True)
            return None if suspect is None or suspect.answered else self.verdict(suspect)

        for _ in range(_LONGEST_CHAIN):
            server = self._main_server(verdict)
            onward = slowest(as_field(server, SRC_IP)) if server else None
            if (
                onward is None
                or not len(onward.steps)
                or onward.evidence
                < _WORTH_A_LOOK * min(verdict.evidence, self.settings.sensitivity("slow", None).threshold)
            ):
                break
            if (server := item_in(onward.suspect.items, DST_IP)) and is_host(server):  # others may call it too
                onward = max(onward, slowest(server) or onward, key=lambda each: each.evidence)
            verdict = replace(onward, reason=Reason.INCIDENT)
        return verdict
