"""The plan of a replay: in which order batches are read, and which rows make which pane.

It follows from a small outline of each batch. After that every pane can be made on its own, on any machine.
"""

from __future__ import annotations

import heapq
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowminer.config import Config
from flowminer.config.values import Extent
from flowminer.engine.intake import Account, stamp_time
from flowminer.files.names import series_of, stamp_of
from flowminer.schema.flows import Flows
from flowminer.schema.times import DAY, SECOND
from flowminer.windows.open_panes import OPEN_PANES_AT_CAP, OpenPanes, by_key, wild_keys
from flowminer.windows.panes import Clock, Pane, Source
from flowminer.windows.row_panes import placed_by_rows
from flowminer.windows.skew import TOLERANCE, Skew, exporter_names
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
        if (stamp := stamp_time(stamp_of(name), config)) is None:
            return Timed(flows, "rows", 0, {})
        return Timed(replace(flows, time=np.full(len(flows), stamp)), "stamp", 0, {})
    if np.ptp(flows.time) <= TOLERANCE:  # the usual case, in which no row need be looked at
        return Timed(flows, "event", 0, dict.fromkeys(exporter_names(flows).values(), 0))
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
    """The reading of one batch."""

    survey: Survey
    batch: int
    first: int  # how many rows are read before it
    floor: int | None  # once it is read, no unread row has an earlier key. None is the end of the input.

    @property
    def outline(self) -> Outline:
        return self.survey.batches[self.batch]


class Piece(NamedTuple):
    """The rows that one batch has for one pane."""

    key: int
    flows: Flows
    series: str
    clock: Clock


@dataclass(frozen=True)
class Cutter:
    """Cuts batches into pieces, and makes a pane of its pieces. They must be added in the order of their turns."""

    slide: Extent
    cap: int
    lower_caps: Mapping[int, int]  # of the panes that are open together with too many others
    wild_keys: set[int]

    def pieces(self, batch: Timed, name: str, first: int) -> Iterator[Piece]:
        flows = batch.flows
        if self.slide.rows:
            flows = flows if batch.clock == "event" else replace(flows, time=None)
            keys = np.arange(first, first + len(flows)) // self.slide.size
            return (Piece(key, some, "", "rows") for key, some in by_key(keys, flows))
        assert flows.time is not None
        series, by_time = series_of(name), by_key(flows.time // self.slide.size, flows)
        return (Piece(key, some, series, batch.clock) for key, some in by_time if key not in self.wild_keys)

    def add(self, unfinished: OpenPanes, piece: Piece) -> None:
        """`unfinished` holds this pane alone, so that no other has a say in how it is thinned."""
        unfinished.add(*piece, self.lower_caps.get(piece.key, self.cap))

    def close(self, unfinished: OpenPanes, key: int) -> Pane:
        pane, end = unfinished.take(key, self.lower_caps.get(key, self.cap)).compacted(), (key + 1) * self.slide.size
        return placed_by_rows(pane, key) if self.slide.rows else replace(pane, end=end, at=end)


@dataclass(frozen=True)
class Plan:
    window: Extent
    cutter: Cutter
    turns: Sequence[Turn]
    rows: Mapping[int, int]  # of each pane, by its key and in order
    late: int  # rows that are in no pane
    offsets: Mapping[int, Mapping[Source, int]]  # by a pane's end, what is then learned of the exporters' clocks

    @staticmethod
    def of(surveys: Sequence[Survey], config: Config, account: Account) -> Plan:
        surveys = [survey for survey in surveys if survey.batches]
        clocks = {survey: {batch.clock for batch in survey.batches} for survey in surveys}
        untimed = [survey for survey in surveys if "rows" in clocks[survey]]
        window, slide = config.extents(rows=False)
        if not slide.rows and any("event" in own for own in clocks.values()):
            for survey in untimed:
                message = "has no time column and no stamp in its name, while other files have times; replay it alone"
                account.refused[survey.name] = f"{survey.label}: {message}"
                account.ignored += sum(batch.rows for batch in survey.batches)
            surveys = [survey for survey in surveys if "rows" not in clocks[survey]]
        elif not slide.rows and untimed:
            if config.window or config.slide:
                log.warning("the flows have no time, so windows are of 20000 rows; set another with --window 5000rows")
            window, slide = Config().extents(rows=True)
        turns, cap = list(_turns(surveys, slide)), config.max_pane_flows
        late = sum(turn.outline.wild for turn in turns)
        if slide.rows or not turns:
            total = sum(turn.outline.rows for turn in turns)
            counts = (min(slide.size, total - first) for first in range(0, total, slide.size))
            return Plan(window, Cutter(slide, cap, {}, set()), turns, dict(enumerate(counts)), late, {})
        rows: Counter[int] = Counter()
        for turn in turns:
            rows.update(dict(zip(turn.outline.keys.tolist(), turn.outline.counts.tolist(), strict=True)))
        wild = wild_keys(rows, slide.size)
        cutter = Cutter(slide, cap, _lower_caps(turns, sorted(rows), cap), wild)
        late += sum(rows.pop(key) for key in wild)
        return Plan(window, cutter, turns, dict(sorted(rows.items())), late, _offsets(turns, slide.size))


def _turns(surveys: Sequence[Survey], slide: Extent) -> Iterator[Turn]:
    """Next is always the file whose unread part reaches back furthest."""
    firsts = ([int(batch.keys[0]) if len(batch.keys) else 0 for batch in survey.batches] for survey in surveys)
    floors = [list(accumulate(reversed(own), min))[::-1] for own in firsts]
    queue, first = [(own[0], number, 0) for number, own in enumerate(floors)], 0
    heapq.heapify(queue)
    while queue:
        _, number, batch = heapq.heappop(queue)
        if batch + 1 < len(floors[number]):
            heapq.heappush(queue, (floors[number][batch + 1], number, batch + 1))
        stop = first + surveys[number].batches[batch].rows
        floor = None if not queue else stop // slide.size if slide.rows else queue[0][0]
        yield Turn(surveys[number], batch, first, floor)
        first = stop


def _lower_caps(turns: Sequence[Turn], all_keys: Sequence[int], cap: int) -> dict[int, int]:
    """Unsorted files keep many panes open. The largest of those get less room, so that one machine can hold them."""
    keys = np.array(all_keys)
    rows, caps, stop = np.zeros(len(keys), np.int64), np.full(len(keys), cap), 0
    for turn in turns:
        places = np.searchsorted(keys, turn.outline.keys)
        rows[places] += turn.outline.counts
        stop = max(stop, int(places[-1]) + 1)
        still_open = slice(stop if turn.floor is None else np.searchsorted(keys, turn.floor), stop)
        held, level = np.minimum(rows[still_open], caps[still_open]), cap
        while level > 1 and np.minimum(held, level).sum() > OPEN_PANES_AT_CAP * cap:
            level //= 2
        caps[still_open][held > level] = level
    return dict(zip(keys[caps < cap].tolist(), caps[caps < cap].tolist(), strict=True))


def _offsets(turns: Sequence[Turn], slide: int) -> dict[int, dict[Source, int]]:
    """What a batch has shown counts from the pane of its middle row."""
    offsets: dict[int, dict[Source, int]] = {}
    for turn in (turn for turn in turns if turn.outline.offsets):
        batch, series = turn.outline, series_of(turn.survey.name)
        middle = int(batch.keys[np.searchsorted(np.cumsum(batch.counts), batch.rows / 2)])
        found = {Source(series, exporter): offset for exporter, offset in batch.offsets.items()}
        offsets.setdefault((middle + 1) * slide, {}).update(found)
    return offsets
