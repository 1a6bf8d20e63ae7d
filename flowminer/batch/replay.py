"""`replay`: stored files through the engine, merged by time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial

from flowminer.alerts.census import Census
from flowminer.alerts.input import review_clocks
from flowminer.alerts.model import Alert, OpenField, Span
from flowminer.batch.datasets import Progress, StoredFlows, report
from flowminer.batch.files import StoredFile
from flowminer.batch.plan import Outline, Plan, Survey, Timed, Turn, timed
from flowminer.config import Config
from flowminer.detect.blocks import sample_of
from flowminer.engine.engine import Engine, EngineState
from flowminer.engine.intake import Account
from flowminer.engine.view import View
from flowminer.errors import InputError
from flowminer.formats.layout import Layout
from flowminer.schema.flows import Flows, Measure
from flowminer.schema.times import time_text
from flowminer.threads import spread
from flowminer.windows.open_panes import OpenPanes
from flowminer.windows.panes import Pane, Source

KEPT_BYTES = 200 << 20  # the first batches, up to so much, are not parsed a second time
_LARGE_PANE = 20_000  # rows
_UNMERGED = 100  # censuses of panes: merging many at once is cheaper


def _census(pane: Pane, weight: Measure) -> Census:
    return Census.of(pane.flows(), weight, complete=not pane.thresholds)


class Replay(ABC):
    """A first pass notes how early each part of each file reaches. The second closes a pane as soon as no unread
    part can add to it, so files need not be sorted, no row is late, and sorted files are never held whole.

    The passes are `surveys` and `panes`, which a replay on Spark has its executors make.
    """

    def __init__(self, config: Config) -> None:
        self.config, self.engine = config, Engine(config, EngineState(), live=False, spread=spread)
        self._censuses: list[Census] = []

    @abstractmethod
    def surveys(self) -> tuple[Account, list[Survey]]: ...

    @abstractmethod
    def panes(self, plan: Plan) -> Iterator[Pane]:
        """In order, each with its `end` and `at`. The engine takes each before the next is asked for."""

    def view(self) -> View:
        return self.engine.view()

    def leaders(self) -> dict[str, OpenField]:
        """The values that dominated all the input, if `alerts` was asked for a census."""
        return Census.merged(self._censuses).open_fields({})

    def alerts(self, census: bool = False) -> Iterator[Alert]:
        engine, state = self.engine, self.engine.state
        state.account, surveys = self.surveys()
        plan = Plan.of(surveys, self.config, state.account)
        report(state.account, self.config.schema_fields)
        state.late += plan.late
        engine.set_extents(plan.window, plan.cutter.slide)
        offsets: dict[Source, int] = {}
        for pane in self.panes(plan):
            engine.slide(pane)
            if census:
                self._censuses.append(pane.derived(_census, self.config.weight))
                self._censuses = [Census.merged(self._censuses)] if len(self._censuses) > _UNMERGED else self._censuses
            if pane.end in plan.offsets:
                offsets.update(plan.offsets[pane.end])
                review_clocks(offsets, engine.ledger, Span(start=time_text(pane.end), end=time_text(pane.end), flows=0))
            yield from engine.ledger.take_lines()


class LocalReplay(Replay):
    def __init__(self, config: Config, progress: Progress | None = None) -> None:
        super().__init__(config)
        self._stored = StoredFlows(StoredFile.find(config.paths), config, config.reading, progress)
        self._kept = defaultdict[StoredFile, deque[Timed]](deque)
        self._after_kept: dict[StoredFile, tuple[int, Layout]] = {}

    def surveys(self) -> tuple[Account, list[Survey]]:
        stored, surveys, room = self._stored, [], KEPT_BYTES
        for file in stored.in_order():
            batches, kept = [], self._kept[file]
            for _, (batch, outline) in stored.read(file, partial(self._outlined, file), stored.account):
                batches += [outline] if outline.rows else []
                if (room := room - batch.flows.nbytes) >= 0:
                    kept.append(batch)
                    self._after_kept[file] = len(kept), file.layout
                stored.tell("Reading")
            surveys.append(Survey(file.name, file.label, batches))
        return stored.account, surveys

    def panes(self, plan: Plan) -> Iterator[Pane]:
        """Large ones are sampled on another core, while the engine works on those before them."""
        window, is_large = self.engine.state.window, max(plan.rows.values(), default=0) > _LARGE_PANE
        assert window is not None

        def with_sample(pane: Pane) -> Pane:
            sample_of(pane, window.step)
            return pane

        return spread(with_sample, self._closed(plan)) if is_large else self._closed(plan)

    def _closed(self, plan: Plan) -> Iterator[Pane]:
        cutter, unfinished = plan.cutter, defaultdict[int, OpenPanes](OpenPanes)
        for turn, batch in self._batches(plan):
            for piece in cutter.pieces(batch, turn.survey.name, turn.first):
                cutter.add(unfinished[piece.key], piece)
            for key in sorted(key for key in unfinished if turn.floor is None or key < turn.floor):
                yield cutter.close(unfinished.pop(key), key)

    def _timed(self, file: StoredFile, flows: Flows) -> Timed:
        return timed(flows, file.name, file.modified, self.config)

    def _outlined(self, file: StoredFile, flows: Flows) -> tuple[Timed, Outline]:
        batch = self._timed(file, flows)
        return batch, Outline.of(batch, self.config)

    def _again(self, file: StoredFile) -> Iterator[Timed]:
        kept = self._kept.pop(file)
        while kept:
            yield kept.popleft()
        for _, batch in self._stored.read(file, partial(self._timed, file), Account(), self._after_kept.get(file)):
            yield batch

    def _batches(self, plan: Plan) -> Iterator[tuple[Turn, Timed]]:
        stored, readers = self._stored, dict[str, Iterator[Timed]]()
        files = {file.name: file for file in stored.files}

        def read(file: StoredFile) -> Iterator[Timed]:
            for batch in self._again(file):
                stored.tell("Replaying")
                if len(batch.flows):
                    yield batch

        stored.rewind()
        for turn in plan.turns:
            name = turn.survey.name
            batch = next(readers.setdefault(name, read(files[name])), None)
            if batch is None or len(batch.flows) != turn.outline.rows:
                raise InputError(f"{turn.survey.label}: changed while it was being read")
            if turn.batch + 1 == len(turn.survey.batches):
                del readers[name]
                files[name].position = files[name].size
            yield turn, batch
