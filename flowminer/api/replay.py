"""`replay`: stored files through the pipeline, merged by time."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from flowminer.alerts.model import Alert
from flowminer.api.datasets import Progress, StoredFlows, report
from flowminer.api.files import StoredFile
from flowminer.api.threads import spread
from flowminer.config import Config
from flowminer.errors import InputError
from flowminer.formats.flows import Flows
from flowminer.outputs.view import View
from flowminer.pipeline.intake import Account, stamp_time
from flowminer.pipeline.slider import Slider
from flowminer.sources.names import stamp_of
from flowminer.windows.clock import DAY, Delivery
from flowminer.windows.watermark import earliest


@dataclass(frozen=True, eq=False)
class _Survey:
    """What a first pass found in one file."""

    file: StoredFile
    stamp: int | None
    timed: bool
    floors: list[int]  # for each batch with flows, the earliest time in it or after it


def _floor(flows: Flows) -> int | None:
    return None if flows.time is None or not len(flows) else earliest(flows.time, DAY)


class Replay:
    """A first pass notes how early each part of each file reaches. The second closes a pane as soon as no unread
    part can add to it, so files need not be sorted, no row is late, and sorted files are never held whole."""

    def __init__(self, config: Config, progress: Progress | None = None) -> None:
        self._stored = StoredFlows(StoredFile.find(config.paths), config, progress)
        self._slider = Slider(config, live=False, spread=spread)

    def view(self) -> View:
        return self._slider.view()

    def alerts(self) -> Iterator[Alert]:
        slider = self._slider
        surveys = [survey for survey in map(self._survey, self._stored.in_order()) if survey.floors]
        slider.account = self._stored.account
        surveys = self._on_one_clock(surveys)
        report(slider.account)
        if not surveys:
            return
        clock = slider.set_clock(slider.clock_for(any(s.timed for s in surveys), all(s.stamp for s in surveys)))
        self._stored.rewind()
        queue = [(survey.floors[0], number, 0) for number, survey in enumerate(surveys)]
        heapq.heapify(queue)
        readers: dict[int, Iterator[Flows]] = {}
        while queue:
            _, number, batch = heapq.heappop(queue)
            survey = surveys[number]
            flows = next(readers.setdefault(number, self._read(survey.file)), None)
            if flows is None:
                raise InputError(f"{survey.file.label}: changed while it was being read")
            slider.add(flows, Delivery(survey.file.series, 0.0, survey.stamp))
            if batch + 1 < len(survey.floors):
                heapq.heappush(queue, (survey.floors[batch + 1], number, batch + 1))
            else:
                del readers[number]
            for closed in clock.due_before(queue[0][0] if queue else None):
                slider.slide([closed])
                yield from slider.take_lines()
            self._stored.tell("Replaying")

    def _survey(self, file: StoredFile) -> _Survey:
        stamp, floors = stamp_time(stamp_of(file.name), self._stored.config), []
        for flows, floor in self._stored.read(file, _floor, True, self._stored.account):
            floors += [floor] if len(flows) else []
            self._stored.tell("Reading")
        known = [(stamp or 0) if floor is None else floor for floor in floors]
        timed = any(floor is not None for floor in floors)
        return _Survey(file, stamp, timed, list(accumulate(reversed(known), min))[::-1])

    def _on_one_clock(self, surveys: Sequence[_Survey]) -> list[_Survey]:
        """Files with no time at all cannot be placed among files that have one."""
        placed = [survey for survey in surveys if survey.timed or survey.stamp is not None]
        if not any(survey.timed for survey in surveys) or self._stored.config.extents(rows=False)[0].rows:
            return list(surveys)
        for survey in surveys:
            if survey not in placed:
                message = "has no time column and no stamp in its name, while other files have times; replay it alone"
                self._stored.account.refused[survey.file.name] = f"{survey.file.label}: {message}"
        return placed

    def _read(self, file: StoredFile) -> Iterator[Flows]:
        return (flows for flows, _ in self._stored.read(file, len, True, Account()) if len(flows))
