"""`replay`: stored files through the pipeline, merged by time."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from flowminer.alerts.model import Alert
from flowminer.batch.datasets import Progress, StoredFlows, report
from flowminer.batch.files import StoredFile
from flowminer.batch.threads import spread
from flowminer.config import Config
from flowminer.engine.intake import Account, stamp_time
from flowminer.engine.slider import Slider
from flowminer.engine.view import View
from flowminer.errors import InputError
from flowminer.files.names import series_of, stamp_of
from flowminer.schema.flows import Flows
from flowminer.windows.clock import DAY, Clock, Closed, Delivery
from flowminer.windows.watermark import earliest


@dataclass(frozen=True, eq=False)
class Survey:
    """What a first pass found in one file."""

    name: str
    label: str
    stamp: int | None
    timed: bool
    flows: int
    floors: list[int]  # for each batch with flows, the earliest time in it or after it

    @staticmethod
    def of(name: str, label: str, flows: int, floors: Sequence[int | None], config: Config) -> Survey:
        stamp = stamp_time(stamp_of(name), config)
        known = [(stamp or 0) if floor is None else floor for floor in floors]
        timed = any(floor is not None for floor in floors)
        return Survey(name, label, stamp, timed, flows, list(accumulate(reversed(known), min))[::-1])


def floor_of(flows: Flows) -> int | None:
    return None if flows.time is None or not len(flows) else earliest(flows.time, DAY)


def closings(slider: Slider, surveys: Sequence[Survey], read: Callable[[Survey], Iterator[Flows]]) -> Iterator[Closed]:
    """Give the slider the files' batches, earliest first, and close each pane when no unread batch can add to it."""
    assert slider.clock is not None
    queue = [(survey.floors[0], number, 0) for number, survey in enumerate(surveys)]
    heapq.heapify(queue)
    readers: dict[int, Iterator[Flows]] = {}
    while queue:
        _, number, batch = heapq.heappop(queue)
        survey = surveys[number]
        flows = next(readers.setdefault(number, read(survey)), None)
        if flows is None:
            raise InputError(f"{survey.label}: changed while it was being read")
        slider.add(flows, Delivery(series_of(survey.name), 0.0, survey.stamp))
        if batch + 1 < len(survey.floors):
            heapq.heappush(queue, (survey.floors[batch + 1], number, batch + 1))
        else:
            del readers[number]
        yield from slider.clock.due_before(queue[0][0] if queue else None)


class Replay:
    """A first pass notes how early each part of each file reaches. The second closes a pane as soon as no unread
    part can add to it, so files need not be sorted, no row is late, and sorted files are never held whole.

    The passes are `_surveys` and `_closed`, which a replay on Spark has its executors make.
    """

    def __init__(self, config: Config, progress: Progress | None = None) -> None:
        self._stored = StoredFlows(StoredFile.find(config.paths), config, progress)
        self._slider = Slider(config, live=False, spread=spread)

    def view(self) -> View:
        return self._slider.view()

    def alerts(self) -> Iterator[Alert]:
        slider = self._slider
        surveys = self._on_one_clock([survey for survey in self._surveys() if survey.floors])
        report(slider.account)
        if not surveys:
            return
        clock = slider.set_clock(slider.clock_for(any(s.timed for s in surveys), all(s.stamp for s in surveys)))
        for closed in self._closed(clock, surveys):
            slider.slide([closed])
            yield from slider.take_lines()

    def _on_one_clock(self, surveys: Sequence[Survey]) -> list[Survey]:
        """Files with no time at all cannot be placed among files that have one."""
        placed = [survey for survey in surveys if survey.timed or survey.stamp is not None]
        if not any(survey.timed for survey in surveys) or self._slider.config.extents(rows=False)[0].rows:
            return list(surveys)
        for survey in surveys:
            if not survey.timed and survey.stamp is None:
                message = "has no time column and no stamp in its name, while other files have times; replay it alone"
                self._slider.account.refused[survey.name] = f"{survey.label}: {message}"
                self._slider.account.ignored += survey.flows
        return placed

    def _surveys(self) -> list[Survey]:
        stored, surveys = self._stored, []
        self._slider.account = stored.account
        for file in stored.in_order():
            floors, rows = [], 0
            for flows, floor in stored.read(file, floor_of, True, stored.account):
                floors += [floor] if len(flows) else []
                rows += len(flows)
                stored.tell("Reading")
            surveys.append(Survey.of(file.name, file.label, rows, floors, stored.config))
        return surveys

    def _closed(self, clock: Clock, surveys: Sequence[Survey]) -> Iterator[Closed]:
        stored = self._stored
        files = {file.name: file for file in stored.files}

        def read(survey: Survey) -> Iterator[Flows]:
            for flows, _ in stored.read(files[survey.name], len, True, Account()):
                stored.tell("Replaying")
                if len(flows):
                    yield flows

        stored.rewind()
        return closings(self._slider, surveys, read)
