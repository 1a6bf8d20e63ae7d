"""The fewest patterns that cover the flows which are slow beside their peers, with no baseline.

FP-growth proposes the patterns of the slowest flows. Of those that stand out among their peers, the one that best parts
slow flows from the others is named. Its flows are set aside, and the search is repeated.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from flowminer.detect.assessment import Suspect
from flowminer.detect.candidates import Candidates
from flowminer.detect.choice import Choice
from flowminer.detect.findings import Settings
from flowminer.detect.model import SLOW_GRADES
from flowminer.detect.naming import holds, most_specific, replies
from flowminer.detect.peers import AT_TIMES, FALSE_ALARMS, PATHS, SERVERS, Peers, Standing, excess_evidence
from flowminer.detect.ranking import shortest
from flowminer.detect.reference import Reference
from flowminer.detect.sample import Mask, Rows, Sample
from flowminer.detect.search import Scored
from flowminer.detect.slowness import LEAST_FACTOR, LEAST_READINGS
from flowminer.detect.two_panes import sample_of_panes
from flowminer.records import Floats
from flowminer.schema.fields import DST_IP, DST_PORT, SRC_IP, SRC_PORT, Field
from flowminer.schema.patterns import Items
from flowminer.windows.panes import Pane

_CONNECTIONS = 100_000  # that are looked at, of any more
_LEAST_SHARE = 0.005  # of the slow flows of a grade, for a candidate
_LEAST_OF_ALL = 0.0002  # a smaller share of all flows may be one burst, whose readings are not independent
_TESTED = 30  # of the best candidates of each grade
_MUCH_WORSE = SLOW_GRADES[1]  # a part of a slow group is named too if it is so many times as slow


@dataclass
class Outcome:
    slow: list[Standing] = field(default_factory=list)  # worst first
    nearest: Standing | None = None  # of the groups that are slower than their peers, but within their spread
    is_cut_short: bool = False


def slow_groups(pane: Pane, settings: Settings, most: int) -> Outcome:
    """Each row of the pane has an rtt. At most about `most` groups are sought in each direction."""
    search = _Search(pane, settings)
    is_reply = _replies(search.sample)
    # Clients are no peers of servers, so replies are searched apart from requests.
    for are_replies in sorted((False, True), key=lambda direction: -np.count_nonzero(is_reply == direction)):
        search.cover(np.flatnonzero(is_reply == are_replies), are_replies, most)
    search.outcome.slow.sort(key=lambda group: (-group.loss, group.items))
    return search.outcome


def _replies(sample: Sample) -> Mask:
    """Which rows come from their server: the end with the more common port.

    Port numbers alone leave many rows in doubt, and a few servers among the clients would all stand out. With no ports,
    the server is the busier of two hosts that both send.
    """
    values = np.unique(sample.table.keys[:, 1:], axis=0, return_inverse=True)[1].ravel()  # alike at either end

    def ends(source: Field, destination: Field) -> tuple[Rows, Rows, Mask]:
        ours, theirs = values[sample.column(source)], values[sample.column(destination)]
        uses = np.bincount(np.concatenate([ours, theirs]))
        return ours, theirs, uses[ours] > uses[theirs]

    sources, destinations, by_host = ends(SRC_IP, DST_IP)
    by_host &= np.isin(sources << 32 | destinations, destinations << 32 | sources)
    has_ports = (sample.column(SRC_PORT) > 0) & (sample.column(DST_PORT) > 0)
    return np.where(has_ports, ends(SRC_PORT, DST_PORT)[2], by_host)


def _is_much_worse(part: Standing, whole: Standing) -> bool:
    """In delay as well as in proportion: one delay for all is a larger multiple of a nearer server's rtt."""
    delays = [group.rtt * (1 - 1 / group.factor) for group in (part, whole)]
    is_worse = part.factor >= _MUCH_WORSE * whole.factor and delays[0] >= _MUCH_WORSE * delays[1]
    return part.measure is PATHS and is_worse


class _Search:
    def __init__(self, pane: Pane, settings: Settings) -> None:
        self.sample = sample = sample_of_panes([pane], _CONNECTIONS)
        self.outcome = Outcome()
        self._reference, self._networks = Reference(sample, 1, (), 0.0), settings.networks
        self._lines = sample.lines_of(settings.encoding)
        holders = sample.item_sums(self._lines, np.arange(sample.rows), np.ones(sample.rows))
        self._universal = np.flatnonzero(holders == sample.rows)  # such an item says nothing

    def cover(self, rows: Rows, are_replies: bool, most: int) -> None:
        sample, outcome = self.sample, self.outcome
        # What was found in the other direction is the same fault.
        known = [items for group in outcome.slow for items in (group.items, replies(group.items)) if items]
        rows = rows[sample.outside(known)[rows]]
        for _ in range(most):
            if len(rows) < 2 * LEAST_READINGS or not (found := self._next(rows, are_replies)):
                return
            whole = found[0]
            kept = [each for each in outcome.slow if not holds(whole.items, each.items) or _is_much_worse(each, whole)]
            outcome.slow = [*kept, *found]
            rows = rows[~sample.mask(whole.items, rows)]
        outcome.is_cut_short = True

    def _next(self, rows: Rows, are_replies: bool) -> list[Standing]:
        """The best group, and perhaps a part of it that is much worse.

        Groups whose flows are nearly all slow come first, since each makes every wider group slow at times.
        """
        for measure in (PATHS, SERVERS, AT_TIMES):
            peers = Peers(self.sample, rows, are_replies, measure)
            if best := next(groups := self._slow_among(peers), None):
                if measure is not PATHS or peers.is_coarse:  # rounding makes factors differ that are the same
                    return [best]
                worse = (part for part in groups if _is_much_worse(part, best) and self._is_part_of(part, best, rows))
                return [best, *islice(worse, 1)]
        return []

    def _is_part_of(self, part: Standing, whole: Standing, rows: Rows) -> bool:
        return bool(self.sample.mask(whole.items, rows[self.sample.mask(part.items, rows)]).all())

    def _slow_among(self, peers: Peers) -> Iterator[Standing]:
        """By falling score."""
        tested, doubtful = set(), list[Standing]()
        proposals = [each for grade in SLOW_GRADES for each in self._proposed(peers, grade)]
        for _, closed, choice in sorted(proposals, key=lambda proposal: (-proposal[0], proposal[1])):
            if (items := shortest(self.sample, closed, peers.rows)) in tested:
                continue
            tested.add(items)
            if (group := peers.standing(choice.named(items).items)) is None:
                continue
            if group.margin < 1:
                doubtful.append(group)
                self.outcome.nearest = max(self.outcome.nearest or group, group, key=lambda each: each.margin)
                continue
            # A switch may have too few peers to stand out. If a rack behind it does, and is no slower, it is named.
            as_slow = (each for each in doubtful if each.factor * LEAST_FACTOR > group.factor)
            yield next((each for each in as_slow if self._is_part_of(group, each, peers.rows)), group)

    def _proposed(self, peers: Peers, grade: float) -> Iterator[tuple[float, Items, Choice]]:
        """The best patterns of the flows that are so slow, with their scores."""
        rows, slow = peers.rows, peers.above(grade * peers.measure.least_factor)
        if np.count_nonzero(slow) < LEAST_READINGS:
            return
        weights = self.sample["flows"][rows]
        weights = weights / weights.mean()  # so that they count readings, whatever each stands for
        slow_weights = weights[slow]
        total = float(slow_weights.sum())
        usual, least = (
            total / len(rows),
            max(LEAST_READINGS / 2, _LEAST_SHARE * total, _LEAST_OF_ALL * self.sample.rows),
        )
        candidates = Candidates(self.sample, self._lines, rows[slow], slow_weights, least, self._universal)
        scores: Floats = excess_evidence(candidates.counts, candidates.count(rows, weights), usual)

        def score(of_slow: Mask, of_all: Mask) -> float:
            return float(excess_evidence(slow_weights.compress(of_slow).sum(), weights.compress(of_all).sum(), usual))

        scored = Scored(Suspect("slow", "flows", ()), candidates, scores, rows[slow], rows, score)
        choice = Choice(self._reference, scored, self._networks)
        for index in np.argsort(-scores, kind="stable")[:_TESTED].tolist():
            if scores[index] >= np.log(len(scores) / FALSE_ALARMS):
                yield round(float(scores[index]), 6), most_specific(candidates.items(index)), choice
