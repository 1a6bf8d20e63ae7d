"""What is noted of the chosen flows while the engine goes over the time around the one in question."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from flowminer.detect.assessment import Verdict
from flowminer.detect.detector import Detector
from flowminer.detect.examination import verdicts
from flowminer.projection.timeline import Steps, Timeline
from flowminer.schema.columns import evenly, join
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.schema.times import MINUTE
from flowminer.windows.copies import CONNECTION_NUMBER, connections, counted_once, source_numbers
from flowminer.windows.panes import Pane

USUAL_MINUTES = 60
LEAD_MINUTES = 5  # before the time in question, which a change may already have reached
LEEWAY = MINUTE  # people name a time only so exactly
# A faint change pages up to so long after it began.
FOLLOWED_FOR = 15 * MINUTE
_JUDGED_FOR = 3 * MINUTE  # one host's change takes two minutes to count
_KEPT_ROWS = 200  # of a pane, to tell which incidents the flows belong to


class Observation:
    def __init__(self, where: Filter, at: int) -> None:
        self.where, self.at = where, at
        minutes = USUAL_MINUTES + LEAD_MINUTES
        steps = Steps(at - MINUTE // 2 - minutes * MINUTE, MINUTE, minutes + 1)
        self.own, self.all = Timeline.empty(steps), Timeline.empty(steps)  # the last step has the time in question
        self.own_rows: list[Flows] = []
        self.all_rows: list[Flows] = []
        self.verdicts: list[Verdict] = []
        self.learned = 0.0
        self.first: int | None = None  # where the input begins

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
            if is_judged and self.at - LEEWAY <= pane.end <= self.at + _JUDGED_FOR:
                self.verdicts += verdicts(detector, self.where)

    def _count(self, pane: Pane) -> None:
        flows = pane.flows()
        own = connections(flows, np.zeros(len(flows), np.int64), source_numbers([pane], flows))
        flows = replace(flows, numbers={**flows.numbers, CONNECTION_NUMBER: own}).take(np.argsort(own, kind="stable"))
        for some, timeline, rows in (
            (self.where.select(flows), self.own, self.own_rows),
            (flows, self.all, self.all_rows),
        ):
            timeline.add(counted_once(some))
            rows.append(join([some.take(evenly(len(some), _KEPT_ROWS))]))
