"""Panes: the flows of one slide as a value, with true totals by source. The daemon, replay, diff and Spark all make
them with `Pane.of` and `Pane.merged`.

Past a cap a pane is thinned by priority sampling: a row is kept with a chance that grows with its largest measure, and
then stands for those that were not. A row's draw is fixed by its position, and the thresholds by the totals, so the
result does not depend on how the rows were cut into reads or in what order they were merged.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.records import WrittenOnce
from flowminer.schema.columns import concatenate, join
from flowminer.schema.fields import EXPORTER
from flowminer.schema.flows import DEFAULTS, MEASURES, Flows, Measure
from flowminer.schema.narrow import NarrowFlows
from flowminer.schema.values import Value, value_text

# Where rows got their time. `rows` is none at all: their window is a count, or they piled up before they were read.
Clock: TypeAlias = Literal["event", "stamp", "arrival", "rows"]

Summary = TypeVar("Summary")

MOST_EXPORTERS = 1000  # of one read; any more are totalled as one with no address
_SMALL_PART = 1 << 15  # rows
_LEAST_NARROWED = 2000  # rows; fewer would save little, and take longer to widen than to read
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ABSENT = np.empty(0, np.int64)
_SUMMED = (*MEASURES, "sampling")  # as a `Total` has them
_PER_ROW = np.array([DEFAULTS.get(name, 0) for name in _SUMMED])  # where the input has no such column
_DRAW = "draw"  # the number that a thinned part has for each row


class Source(NamedTuple):
    series: str
    exporter: str  # empty where rows name none

    @property
    def own_series(self) -> str:
        """Its name as a series, which an exporter becomes if it writes in batches among others that do not."""
        return f"{self.series} ({self.exporter})"


class Total(NamedTuple):
    source: Source
    rows: int
    flows: int
    bytes: int
    packets: int
    sampling: int  # the sum of the rows' rates

    @staticmethod
    def summed(totals: Iterable[Total]) -> tuple[Total, ...]:
        sums: dict[Source, Total] = {}
        for total in totals:
            known = sums.get(total.source)
            sums[total.source] = (
                Total(total.source, *map(sum, zip(known[1:], total[1:], strict=True))) if known else total
            )
        return tuple(sorted(sums.values()))


def draws_from(first: int, count: int) -> NDArray[np.int64]:
    """Below 2^63. Multiples of the golden ratio spread evenly, yet do not fall in step with requests and replies."""
    spread = np.arange(first, first + count, dtype=np.uint64) * _GOLDEN
    return (spread >> np.uint64(1)).view(np.int64)


@dataclass(frozen=True, eq=False)
class Part(WrittenOnce):
    """What thinning has left of `rows` consecutive rows of one series."""

    series: str
    clock: Clock
    flows: Flows
    first: int  # the position of the first row, from which the draws follow
    rows: int

    @cached_property
    def kept(self) -> int:
        return len(self.flows)

    @cached_property
    def last_time(self) -> int | None:
        """Of its last row, if it has one with a time."""
        times = self.flows.time
        return int(times[-1]) if times is not None and len(times) else None

    def narrow(self) -> None:
        """From now on `flows` is made anew for each use, from a form that takes under half the memory."""
        if self.kept >= _LEAST_NARROWED and "flows" in vars(self):
            vars(self).update(_narrow=NarrowFlows.of(self.flows), last_time=self.last_time)
            del vars(self)["flows"]

    if not TYPE_CHECKING:  # which would then allow any attribute

        def __getattr__(self, name: str) -> Flows:
            return self._narrow.widened() if name == "flows" else object.__getattribute__(self, name)

    @property
    def draws(self) -> NDArray[np.int64]:
        if _DRAW in self.flows.numbers:
            return self.flows.numbers[_DRAW]
        return draws_from(self.first, self.rows)

    def follows(self, other: Part) -> bool:
        return (other.series, other.clock, other.first + other.rows) == (self.series, self.clock, self.first)

    def with_draws(self) -> Flows:
        return replace(self.flows, numbers={**self.flows.numbers, _DRAW: self.draws})


@dataclass(frozen=True, eq=False)
class Pane:
    parts: tuple[Part, ...]
    totals: tuple[Total, ...]
    thresholds: tuple[int, ...] = ()  # if it is thinned: for each measure, the weight at which a row is surely kept
    end: int = 0
    at: int = 0  # its end on a scale that goes on when the flows' clock is set back
    # Whether `minable` gives rows that are projected already, onto items that may change while it is in a window.
    is_projected: ClassVar[bool] = False

    @staticmethod
    def of(flows: Flows, series: str = "", clock: Clock = "event", first: int = 0) -> Pane:
        """`first` is the position of the first row among those of its series in the pane, from any start."""
        return Pane((Part(series, clock, flows, first, len(flows)),), _totals(flows, series))

    @staticmethod
    def merged(panes: Sequence[Pane], cap: int) -> Pane:
        """All their rows, thinned to about `cap` if there are more."""
        totals = Total.summed(total for pane in panes for total in pane.totals)
        needed = _thresholds(totals, cap) if sum(total.rows for total in totals) > cap else ()
        thresholds = tuple(map(max, zip(*filter(None, [needed, *(pane.thresholds for pane in panes)]), strict=True)))
        parts: list[Part] = []
        for pane in panes:
            for part in pane.parts:
                _append(parts, part if pane.thresholds == thresholds else _thinned(part, thresholds))
        return Pane(tuple(sorted(parts, key=lambda part: part.series)), totals, thresholds)

    @cached_property
    def rows(self) -> int:
        """Before thinning."""
        return sum([total.rows for total in self.totals])

    @property
    def kept(self) -> int:
        return sum([part.kept for part in self.parts])

    @cached_property
    def clocks(self) -> dict[str, Clock]:
        """Of each series."""
        return {part.series: part.clock for part in self.parts}

    def compacted(self) -> Pane:
        """With one part for each run of rows, so that each user of its flows need not put them together again."""
        if self.thresholds or len(self.parts) == 1:
            return self
        runs: list[list[Part]] = []
        for part in self.parts:
            if runs and part.follows(runs[-1][-1]):
                runs[-1].append(part)
            else:
                runs.append([part])
        joined = ((run[0], concatenate([part.flows for part in run])) for run in runs)
        return replace(self, parts=tuple(replace(first, flows=flows, rows=len(flows)) for first, flows in joined))

    def only(self, series: Collection[str]) -> Pane:
        if self.clocks.keys() <= set(series):
            return self
        parts = tuple(part for part in self.parts if part.series in series)
        return replace(self, parts=parts, totals=tuple(total for total in self.totals if total.source.series in series))

    def total(self, measure: Measure) -> int:
        return self.measured[measure]

    @cached_property
    def measured(self) -> dict[Measure, int]:
        flows = volume = packets = 0
        for total in self.totals:
            flows, volume, packets = flows + total.flows, volume + total.bytes, packets + total.packets
        return {"flows": flows, "bytes": volume, "packets": packets}

    def minable(self, span: int) -> Flows:
        """Flows in which each pattern that may be frequent has the count that it has in a window of `span`."""
        return self.flows().within(span)

    def derived(self, summary: Callable[..., Summary], *arguments: Any) -> Summary:
        """`summary(self, *arguments)`, which is small. A pane that stays on another machine works it out there."""
        if (summary, arguments) not in self._summaries:
            self._summaries[summary, arguments] = summary(self, *arguments)
        known: Summary = self._summaries[summary, arguments]
        return known

    @cached_property
    def _summaries(self) -> dict[object, Any]:
        return {}

    def strides(self) -> NDArray[np.int64]:
        """How many rows each of the parts' rows stands for."""
        if not self.thresholds:
            return np.ones(self.kept, np.int64)
        return np.concatenate([_strides(part.flows, self.thresholds) for part in self.parts])

    def flows(self) -> Flows:
        """The rows of the parts in their order, each weighing as much as the rows that it stands for."""
        flows = concatenate([part.flows for part in self.parts])
        if not self.thresholds:
            return flows
        strides = self.strides()
        scaled = {name: flows.number(name) * strides for name in MEASURES if name == "flows" or name in flows.numbers}
        others = {name: column for name, column in flows.numbers.items() if name != _DRAW}
        return replace(flows, numbers=others | scaled)


def part_numbers(panes: Sequence[Pane]) -> NDArray[np.int64]:
    """For each row of these panes, the place of its part among all of theirs."""
    lengths = [part.kept for pane in panes for part in pane.parts]
    return np.repeat(np.arange(len(lengths)), lengths)


def exporter_text(value: Value) -> str:
    """As a `Source` has it: empty where a row names no exporter."""
    return value_text(value, {}) if value[0] else ""


@lru_cache(maxsize=1 << 14)
def _source(series: str, exporter: Value) -> Source:
    return Source(series, exporter_text(exporter))


@njit(cache=True, nogil=True)
def _sums(
    codes: NDArray[np.int32], size: int, per_row: NDArray[np.int64], *columns: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The codes in use, and for each its rows and the sum of each column. An empty one has `per_row` in every row."""
    place, used = np.zeros(size, np.int32), 0
    for code in codes:
        if not place[np.uint32(code)]:
            used += 1
            place[np.uint32(code)] = used
    found, sums = np.empty(used, np.int64), np.zeros((used, 1 + len(columns)), np.int64)
    for code in codes:
        at = np.uint32(place[np.uint32(code)] - 1)
        found[at] = code
        sums[at, 0] += 1
    for number in range(len(columns)):
        column = columns[number]
        for row in range(len(column)):
            sums[np.uint32(place[np.uint32(codes[row])] - 1), number + 1] += column[row]
        for line in range(0 if len(column) else used):
            sums[line, number + 1] = sums[line, 0] * per_row[number]
    return found, sums


def _totals(flows: Flows, series: str) -> tuple[Total, ...]:
    codes, numbers = flows.column(EXPORTER), flows.numbers
    # To the kernel, an array that is read-only or strided is of another type than the rest.
    columns = [np.require(numbers[name], np.int64, ["C", "W"]) if name in numbers else _ABSENT for name in _SUMMED]
    used, sums = _sums(codes, len(flows.values), _PER_ROW, *columns)
    if len(used) > MOST_EXPORTERS:
        codes = codes * np.isin(codes, used[np.lexsort((used, -sums[:, 0]))[:MOST_EXPORTERS]])
        used, sums = _sums(codes, len(flows.values), _PER_ROW, *columns)
    exporters = zip(flows.values.take(used, axis=0).tolist(), sums.tolist(), strict=True)
    return Total.summed([Total(_source(series, (tag, high, low)), *own) for (tag, high, low), own in exporters])


def _thresholds(totals: Sequence[Total], cap: int) -> tuple[int, ...]:
    """Powers of two, which only rise as rows come. Half the room goes to the heavy rows, if rows have a volume."""
    sums = [sum(getattr(total, measure) for total in totals) for measure in MEASURES]
    rooms = (cap // 2, cap // 8, cap // 8) if any(sums[1:]) else (cap, cap, cap)
    return tuple(1 << (max(whole - 1, 0) // max(room, 1)).bit_length() for whole, room in zip(sums, rooms, strict=True))


def _strides(flows: Flows, thresholds: Sequence[int]) -> NDArray[np.int64]:
    """One of so many rows like each is kept. It is a power of two, so that scaled weights stay whole numbers."""
    strides = np.full(len(flows), thresholds[0])
    for measure, threshold in zip(MEASURES, thresholds, strict=True):
        if (weights := flows.numbers.get(measure)) is not None:
            np.minimum(strides, threshold / np.maximum(weights, 1e-9), out=strides, casting="unsafe")
    exponents: NDArray[np.int64] = np.frexp(np.maximum(strides, 1))[1].astype(np.int64)
    return 1 << (exponents - 1)


def _thinned(part: Part, thresholds: Sequence[int]) -> Part:
    flows = part.with_draws()
    kept = flows.numbers[_DRAW] <= np.iinfo(np.int64).max // _strides(flows, thresholds)
    return replace(part, flows=join([flows.where(kept)]))


def _append(parts: list[Part], part: Part) -> None:
    """A trickle of tiny reads is joined as a binary counter carries, so that parts stay few."""
    while parts and (last := parts[-1]).kept <= min(2 * part.kept, _SMALL_PART):
        if not part.follows(last):
            break
        part = replace(parts.pop(), flows=join([last.flows, part.flows]), rows=last.rows + part.rows)
    parts.append(part)
