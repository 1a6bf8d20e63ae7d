"""What is noted of the chosen flows while the engine goes over the time around the one in question."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flowminer.config import Config
from flowminer.detect.assessment import Verdict
from flowminer.detect.detector import Detector
from flowminer.detect.examination import verdicts
from flowminer.detect.model import SENSITIVITIES, Change, Sensitivity
from flowminer.projection.timeline import Steps, Timeline, interval_of
from flowminer.schema.columns import concatenate, evenly, join
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.schema.times import MINUTE
from flowminer.windows.copies import CONNECTION_NUMBER, connections, counted_once, source_numbers
from flowminer.windows.panes import Pane

_USUAL_MINUTES = 60
LEAD_MINUTES = 5  # before the time in question, which a change may already have reached
LEEWAY = MINUTE  # people name a time only so exactly
# A faint change pages up to so long after it began.
FOLLOWED_FOR = 15 * MINUTE
_JUDGED_FOR = 3 * MINUTE  # one host's change takes two minutes to count
_KEPT_CONNECTIONS = 200  # of a pane, to tell which incidents the flows belong to
_KEPT_TIMES = 8  # of a pane's part, to tell how often its series is written


class Observation:
    """`last` is where the input ends."""

    def __init__(self, where: Filter, at: int, config: Config, last: int | None = None) -> None:
        self.where, self.at, self.config, self.last = where, at, config, last
        end, minutes = at + MINUTE // 2, _USUAL_MINUTES + LEAD_MINUTES + 1
        if last is not None and at - LEEWAY <= last < end:  # a part of a minute would look like a fall
            end = last + 1
        steps = Steps(end - minutes * MINUTE, MINUTE, minutes)
        self.own, self.all = Timeline.empty(steps), Timeline.empty(steps)  # the last step has the time in question
        self.verdicts: list[Verdict] = []
        self.learned = 0.0
        self.first: int | None = None  # where the input begins
        self._own_sample: list[Flows] = []
        self._whole_sample: list[Flows] = []
        self._connections = 0
        self._times = defaultdict[str, list[int]](list)  # by series
        self._own_series: set[str] = set()

    def sensitivity(self, kind: Change) -> Sensitivity:
        return SENSITIVITIES[self.config.level_for(kind, self.where.pattern)]

    @property
    def minutes(self) -> int:
        """The shortest time in which the chosen flows have a level: one minute, or that between their files."""
        intervals = (interval_of(np.array(self._times[series])) for series in self._own_series)
        return -(-max(intervals, default=1) // MINUTE)

    def overlap(self, other: Filter, since: float, until: float) -> tuple[float, float]:
        """In that time: the share of the chosen flows that `other` has too, and that of its own which are chosen."""
        return (
            _share(self._own_sample, self.where, other, since, until),
            _share(self._whole_sample, other, self.where, since, until),
        )

    def watched(self, panes: Iterable[Pane], detector: Detector) -> Iterator[Pane]:
        """The same panes, as far as they matter. The engine must take each before the next is asked for."""
        for pane in panes:
            self.first = pane.end if self.first is None else self.first
            if pane.end > self.at + FOLLOWED_FOR:
                return
            if self.own.steps.start < pane.end <= self.at + _JUDGED_FOR:
                self._count(pane)
            yield pane
            if pane.end <= self.at + LEEWAY:
                self.learned = detector.learned
            is_judged = detector.learned == 1 and not detector.memory.waiting
            if is_judged and -_JUDGED_FOR <= self.at - pane.end <= self.minutes * MINUTE:
                began_by = self.at + LEEWAY + pane.at - pane.end
                self.verdicts += verdicts(detector, self.where, self.sensitivity, began_by)

    def _count(self, pane: Pane) -> None:
        for part in pane.parts:
            assert part.flows.time is not None
            self._times[part.series] += part.flows.time[evenly(len(part.flows), _KEPT_TIMES)].tolist()
            if part.series not in self._own_series and self.where.mask(part.flows).any():
                self._own_series.add(part.series)
        flows = pane.flows()
        numbers = connections(flows, np.zeros(len(flows), np.int64), source_numbers([pane], flows)) + self._connections
        self._connections += len(flows)
        flows = replace(flows, numbers={**flows.numbers, CONNECTION_NUMBER: numbers})
        flows = flows.take(np.argsort(numbers, kind="stable"))
        for some, timeline, sample in (
            (self.where.select(flows), self.own, self._own_sample),
            (flows, self.all, self._whole_sample),
        ):
            timeline.add(once := counted_once(some))
            kept = once.numbers[CONNECTION_NUMBER][evenly(len(once), _KEPT_CONNECTIONS)]
            sample.append(join([flows.where(np.isin(flows.numbers[CONNECTION_NUMBER], kept))]))


def _share(sample: list[Flows], whole: Filter, part: Filter, since: float, until: float) -> float:
    """A connection fits a filter if one of its copies does."""
    if not sample:
        return 0.0
    flows = concatenate(sample)
    assert flows.time is not None
    during = (flows.time >= since) & (flows.time <= until)

    def fitting(where: Filter) -> NDArray[np.int64]:
        return np.unique(flows.numbers[CONNECTION_NUMBER][during & where.mask(flows)])

    return float(np.isin(wholes, fitting(part)).mean()) if len(wholes := fitting(whole)) else 0.0
