"""`replay` on a cluster: executors turn files into panes, and the driver judges them in order."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, zip_longest
from typing import Any, NamedTuple, TypeAlias

from flowminer.batch.plan import Cutter, Outline, Piece, Plan, Survey, timed
from flowminer.batch.replay import Replay
from flowminer.batch.spark.archive import Archive
from flowminer.batch.spark.panes import FIRST_ROUND_PANES, RemotePanes
from flowminer.batch.spark.parts import Key, Part, Reading, Receipt
from flowminer.batch.spark.session import for_executors, plain_failures
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.schema.flows import Flows
from flowminer.windows.open_panes import OpenPanes
from flowminer.windows.panes import Pane

SHARD_PANES, SHARD_ROWS = 128, 4_000_000  # a shard is consecutive panes, which one task makes

Outlines: TypeAlias = list[tuple[Key, Outline]]
Placed: TypeAlias = tuple[tuple[int, int], Piece]  # with its pane's key and its batch's position, to be sorted by


class _Position(NamedTuple):
    """Of a batch, among all rows in the order of the plan."""

    first: int
    rows: int


class SparkReplay(Replay):
    def __init__(self, config: Config, master: str) -> None:
        super().__init__(config)
        self._archive, self._config = Archive(config.paths, master), for_executors(config)
        self._parts: dict[str, list[Key]] = {}  # for each file, the part that each of its batches is in

    def surveys(self) -> tuple[Account, list[Survey]]:
        config = self._config
        with plain_failures():
            account, outlines = self._archive.scan(config, config.reading, partial(_outline, config), _chained)
        surveys = {part.name: list[Outline]() for part in self._archive.parts}
        for (name, start), outline in sorted(outlines, key=lambda entry: entry[0]):
            surveys[name].append(outline)
            self._parts.setdefault(name, []).append((name, start))
        return account, [Survey(name, name, batches) for name, batches in surveys.items()]

    def panes(self, plan: Plan) -> Iterator[Pane]:
        if not plan.rows:
            return iter(())
        positions = defaultdict[Key, list[_Position]](list)
        for turn in plan.turns:
            positions[self._parts[turn.survey.name][turn.batch]].append(_Position(turn.first, turn.outline.rows))
        config, context = self._config, self._archive.context
        # The first round is made again for each kind of request, so it has small shards of its own.
        rows, cores = list(plan.rows.items()), context.defaultParallelism
        starts = _shard_starts(rows[:FIRST_ROUND_PANES], cores) + _shard_starts(rows[FIRST_ROUND_PANES:], cores)

        def shard_of(key: int) -> int:
            return bisect_right(starts, key) - 1

        with plain_failures():
            shared = context.broadcast((plan.cutter, dict(positions)))
            pieces = self._archive.map(partial(_pieces, config, shared))
            shards = pieces.repartitionAndSortWithinPartitions(len(starts), lambda place: shard_of(place[0]))
        return RemotePanes(shards, shard_of, partial(_panes, plan.cutter), self.engine).in_order(list(plan.rows))


def _outline(config: Config, part: Part, flows: Flows) -> Outlines:
    outline = Outline.of(timed(flows, part.name, part.modified, config), config)
    return [(part.key, outline)] if outline.rows else []


def _chained(parts: Sequence[Outlines]) -> Outlines:
    return list(chain.from_iterable(parts))


def _shard_starts(rows: Sequence[tuple[int, int]], cores: int) -> list[int]:
    """From each pane's key and rows, the key of each shard's first pane."""
    most = min(SHARD_ROWS, sum(count for _, count in rows) // cores + 1)
    starts, held, panes = list[int](), most, 0
    for key, count in rows:
        if held >= most or panes >= SHARD_PANES:
            starts.append(key)
            held = panes = 0
        held, panes = held + count, panes + 1
    return starts


def _pieces(config: Config, shared: Any, readings: Iterator[Reading]) -> Iterator[Placed]:
    cutter, positions = shared.value
    for reading in (reading for reading in readings if reading.part.key in positions):
        part = reading.part
        read = reading.flows(config, config.reading, Receipt(part.layout))
        batches = (timed(flows, part.name, part.modified, config) for flows in read)
        for batch, position in zip_longest((batch for batch in batches if len(batch.flows)), positions[part.key]):
            if batch is None or position is None or len(batch.flows) != position.rows:
                raise InputError(f"{part.name}: changed while it was being read")
            for piece in cutter.pieces(batch, part.name, position.first):
                yield (piece.key, position.first), piece


def _panes(cutter: Cutter, wanted: Container[int], shard: Iterator[Placed]) -> Iterator[tuple[int, Pane]]:
    for key, pieces in groupby((piece for _, piece in shard if piece.key in wanted), key=lambda piece: piece.key):
        unfinished = OpenPanes()
        for piece in pieces:
            cutter.add(unfinished, piece)
        yield key, cutter.close(unfinished, key)
