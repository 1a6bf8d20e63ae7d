"""`replay`: stored files through the engine, merged by time."""

from __future__ import annotations

import heapq
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.input import review_clocks
from flowminer.alerts.model import Alert, Span
from flowminer.batch.datasets import Progress, StoredFlows, report
from flowminer.batch.files import StoredFile
from flowminer.batch.threads import spread
from flowminer.config import Config
from flowminer.config.values import Extent
from flowminer.engine.engine import Engine, EngineState
from flowminer.engine.intake import Account, stamp_time
from flowminer.engine.view import View
from flowminer.errors import InputError
from flowminer.files.names import series_of, stamp_of
from flowminer.schema.flows import Flows
from flowminer.schema.times import DAY, SECOND, time_text
from flowminer.windows.open_panes import OpenPanes, by_key, wild_keys
from flowminer.windows.panes import Clock, Pane, Source
from flowminer.windows.row_panes import RowPanes
from flowminer.windows.skew import Skew
from flowminer.windows.watermark import earliest

log = logging.getLogger(__name__)


class Timed(NamedTuple):
    """A batch whose rows have their times, if it or its file has any."""

    flows: Flows
    clock: Clock
    wild: int  # rows left out, as they lie over a day before all the others
    offsets: dict[str, int]  # of its exporters' clocks


def timed(flows: Flows, name: str, modified: float, config: Config) -> Timed:
    """It depends on the batch alone, so that batches can be read in any order and on any machine."""
    if flows.time is None or not len(flows):
        stamp = stamp_time(stamp_of(name), config)
        return (
            Timed(flows, "rows", 0, {})
            if stamp is None
            else Timed(replace(flows, time=np.full(len(flows), stamp)), "stamp", 0, {})
        )
    skew = Skew()
    flows = skew.corrected(flows, int(modified * SECOND))
    assert flows.time is not None
    kept = flows if config.extents(rows=False)[1].rows else flows.where(flows.time >= earliest(flows.time, DAY))
    return Timed(kept, "event", len(flows) - len(kept), skew.offsets)


@dataclass(frozen=True, slots=True)
class Outline:
    """All that the first pass keeps of a batch."""

    rows: int
    clock: Clock
    wild: int
    offsets: dict[str, int]
    keys: NDArray[np.int64]  # of the panes that it has rows for, if it has times
    counts: NDArray[np.int64]

    @staticmethod
    def of(batch: Timed, config: Config) -> Outline:
        slide, times = config.extents(rows=False)[1], batch.flows.time
        keys = np.empty(0, np.int64) if times is None else times // (SECOND if slide.rows else slide.size)
        return Outline(len(batch.flows), batch.clock, batch.wild, batch.offsets, *np.unique(keys, return_counts=True))


@dataclass(frozen=True, eq=False)
class Survey:
    """What the first pass found in one file."""

    name: str
    label: str
    batches: Sequence[Outline]  # those with flows


class Turn(NamedTuple):
    survey: Survey
    batch: int
    floor: int | None  # once it is read, no unread row has an earlier key. None is the end of the input.


@dataclass(frozen=True)
class Plan:
    """In which order batches are read, and by what they are cut into panes."""

    window: Extent
    slide: Extent
    turns: Sequence[Turn]
    wild_keys: set[int]

    @staticmethod
    def of(surveys: Sequence[Survey], config: Config, account: Account) -> Plan:
        surveys = [survey for survey in surveys if survey.batches]
        clocks = [{batch.clock for batch in survey.batches} for survey in surveys]
        window, slide = config.extents(rows=False)
        if not slide.rows and any("event" in own for own in clocks):
            for survey in (survey for survey, own in zip(surveys, clocks, strict=True) if "rows" in own):
                message = "has no time column and no stamp in its name, while other files have times; replay it alone"
                account.refused[survey.name] = f"{survey.label}: {message}"
                account.ignored += sum(batch.rows for batch in survey.batches)
            surveys = [survey for survey, own in zip(surveys, clocks, strict=True) if "rows" not in own]
        elif not slide.rows and any("rows" in own for own in clocks):
            if config.window or config.slide:
                log.warning("the flows have no time, so windows are of 20000 rows; set another with --window 5000rows")
            window, slide = Config().extents(rows=True)
        rows: Counter[int] = Counter()
        for batch in (batch for survey in surveys for batch in survey.batches if not slide.rows):
            rows.update(dict(zip(batch.keys.tolist(), batch.counts.tolist(), strict=True)))
        return Plan(window, slide, list(_turns(surveys)), wild_keys(rows, slide.size) if rows else set())


def _turns(surveys: Sequence[Survey]) -> Iterator[Turn]:
    """Next is always the file whose unread part reaches back furthest."""
    firsts = ([int(batch.keys[0]) if len(batch.keys) else 0 for batch in survey.batches] for survey in surveys)
    floors = [list(accumulate(reversed(own), min))[::-1] for own in firsts]
    queue = [(own[0], number, 0) for number, own in enumerate(floors)]
    heapq.heapify(queue)
    while queue:
        _, number, batch = heapq.heappop(queue)
        if batch + 1 < len(floors[number]):
            heapq.heappush(queue, (floors[number][batch + 1], number, batch + 1))
        yield Turn(surveys[number], batch, queue[0][0] if queue else None)


class Replay:
    """A first pass notes how early each part of each file reaches. The second closes a pane as soon as no unread
    part can add to it, so files need not be sorted, no row is late, and sorted files are never held whole.

    The passes are `surveys` and `panes`, which a replay on Spark has its executors make.
    """

    def __init__(self, config: Config) -> None:
        self.config, self.engine = config, Engine(config, EngineState(), live=False, spread=spread)

    def surveys(self) -> tuple[Account, list[Survey]]:
        raise NotImplementedError

    def panes(self, plan: Plan) -> Iterator[Pane]:
        """In order, each with its `end` and `at`."""
        raise NotImplementedError

    def view(self) -> View:
        return self.engine.view()

    def alerts(self) -> Iterator[Alert]:
        engine, state = self.engine, self.engine.state
        state.account, surveys = self.surveys()
        plan = Plan.of(surveys, self.config, state.account)
        report(state.account, self.config.schema_fields)
        engine.set_extents(plan.window, plan.slide)
        turns, offsets = list(reversed(plan.turns)), dict[Source, int]()
        for pane in self.panes(plan):
            engine.slide(pane)
            while (
                turns
                and not plan.slide.rows
                and (batch := turns[-1].survey.batches[turns[-1].batch]).keys[len(batch.keys) // 2] * plan.slide.size
                < pane.end
            ):
                series = series_of(turns.pop().survey.name)
                offsets |= {Source(series, exporter): offset for exporter, offset in batch.offsets.items()}
                review_clocks(offsets, engine.ledger, Span(start=time_text(pane.end), end=time_text(pane.end), flows=0))
            yield from engine.ledger.take_lines()
        for batch in (turn.survey.batches[turn.batch] for turn in plan.turns):
            state.late += batch.wild + int(batch.counts[np.isin(batch.keys, list(plan.wild_keys))].sum())


class LocalReplay(Replay):
    def __init__(self, config: Config, progress: Progress | None = None) -> None:
        super().__init__(config)
        self._stored = StoredFlows(StoredFile.find(config.paths), config, config.reading, progress)

    def surveys(self) -> tuple[Account, list[Survey]]:
        stored, surveys = self._stored, []
        for file in stored.in_order():
            batches = []
            for _, outline in stored.read(
                file, lambda flows, file=file: Outline.of(self._timed(flows, file), self.config), stored.account
            ):  # type: ignore[misc]
                batches += [outline] if outline.rows else []
                stored.tell("Reading")
            surveys.append(Survey(file.name, file.label, batches))
        return stored.account, surveys

    def panes(self, plan: Plan) -> Iterator[Pane]:
        slide, cap = plan.slide.size, self.config.max_pane_flows
        by_rows, by_time = RowPanes(), OpenPanes()
        for turn, batch in self._batches(plan):
            if plan.slide.rows:
                by_rows.add(batch.flows if batch.clock == "event" else replace(batch.flows, time=None), slide, cap)
                yield from by_rows.due(slide, cap, everything=turn.floor is None)
                continue
            assert batch.flows.time is not None
            series = series_of(turn.survey.name)
            for key, flows in by_key(batch.flows.time // slide, batch.flows):
                if key not in plan.wild_keys:
                    by_time.add(key, flows, series, batch.clock, cap)
            for key in by_time.keys():
                if turn.floor is not None and key >= turn.floor:
                    break
                yield replace(by_time.take(key, cap), end=(key + 1) * slide, at=(key + 1) * slide)

    def _timed(self, flows: Flows, file: StoredFile) -> Timed:
        return timed(flows, file.name, file.modified, self.config)

    def _batches(self, plan: Plan) -> Iterator[tuple[Turn, Timed]]:
        stored, readers = self._stored, dict[str, Iterator[Timed]]()
        files = {file.name: file for file in stored.files}

        def read(file: StoredFile) -> Iterator[Timed]:
            for _, batch in stored.read(file, lambda flows: self._timed(flows, file), Account()):
                stored.tell("Replaying")
                if len(batch.flows):
                    yield batch

        stored.rewind()
        for turn in plan.turns:
            name = turn.survey.name
            if (batch := next(readers.setdefault(name, read(files[name])), None)) is None:
                raise InputError(f"{turn.survey.label}: changed while it was being read")
            if turn.batch + 1 == len(turn.survey.batches):
                del readers[name]
            yield turn, batch
