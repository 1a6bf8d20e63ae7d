"""Which rows make which pane, worked out by the real clock from a few numbers for each batch.

Every selected row of the archive has a position. Where panes go by time, a batch's rows are numbered pane by pane, so
that what a batch gives to a pane is one range of positions.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowminer.batch.replay import floor_of
from flowminer.batch.spark.parts import blank_flows
from flowminer.schema.flows import Flows
from flowminer.windows.panes import OpenPanes, Pane, _OpenPane, _Piece
from flowminer.windows.watermark import STEP_ROWS

_NO_FLOWS = blank_flows(0)
_ROWS_AT_ONCE = 1 << 20


def by_pane(flows: Flows, slide: int | None) -> Flows:
    """A batch in the order of its positions. `slide` is None where panes go by rows."""
    if slide is None or flows.time is None:
        return flows
    keys = flows.time // slide
    return flows.take(np.argsort(keys, kind="stable")) if (keys[1:] < keys[:-1]).any() else flows


@dataclass(frozen=True, slots=True)
class Sketch:
    """All that the driver hears of a batch."""

    rows: int
    floor: int | None
    starts: NDArray[np.int64] | None  # the times at which its panes start
    counts: NDArray[np.int64]  # its rows in each

    @staticmethod
    def of(flows: Flows, slide: int | None) -> Sketch:
        if slide is None or flows.time is None:
            return Sketch(len(flows), floor_of(flows), None, np.array([len(flows)]))
        keys, counts = np.unique(flows.time // slide, return_counts=True)
        return Sketch(len(flows), floor_of(flows), keys * slide, counts)

    def stand_ins(self, first: int, every_row: bool) -> Flows:
        """Rows for the clock to sort, which carry their positions as weights.

        A range is told by its ends. Only a few rows of a batch can come too late, and those are there to be counted.
        """
        if every_row:
            return replace(blank_flows(self.rows), weight=np.arange(first, first + self.rows))
        shown, ends = np.minimum(self.counts, STEP_ROWS), first + np.cumsum(self.counts)
        shown_ends = np.cumsum(shown)
        positions = np.arange(shown_ends[-1]) + np.repeat(ends - shown_ends, shown)
        positions[shown_ends - shown] = ends - self.counts
        blank = blank_flows(len(positions))
        time = None if self.starts is None else np.repeat(self.starts, shown)
        return Flows(blank.codes.copy(), blank.values, time, positions)


class Range(NamedTuple):
    """Rows that the clock put in an open pane."""

    first: int
    stop: int
    key: int
    series: str


@dataclass(eq=False)
class _OutlinedPane(_OpenPane):
    """Counts the rows that it would hold, so that it is thinned just when a real one is."""

    key: int = 0
    ranges: list[Range] = field(default_factory=list)
    of_series: Counter[str] = field(default_factory=Counter)

    def add(self, flows: Flows, series: str) -> None:
        assert flows.weight is not None
        first, stop = int(flows.weight[0]), int(flows.weight[-1]) + 1
        self.ranges.append(Range(first, stop, self.key, series))
        self.held += self._survivors(self.of_series[series], stop - first)
        self.of_series[series] += stop - first
        self.rows += stop - first

    def thin_to(self, stride: int) -> None:
        if stride > self.stride:
            self.stride = stride
            self.held = sum(self._survivors(0, rows) for rows in self.of_series.values())

    def _survivors(self, first: int, rows: int) -> int:
        if self.stride == 1:
            return rows
        starts = range(first, first + rows, _ROWS_AT_ONCE)
        pieces = (_Piece(_NO_FLOWS, start, min(_ROWS_AT_ONCE, first + rows - start)) for start in starts)
        return sum(int(np.count_nonzero(piece.survivors(self.stride))) for piece in pieces)


class Outline(OpenPanes):
    """Takes the place of the open panes, and keeps ranges instead of rows."""

    def __init__(self, cap: int) -> None:
        super().__init__(cap)
        self.closed: list[list[Range]] = []  # a pane's name is its place here

    def add(self, key: int, flows: Flows, series: str) -> None:
        self._panes.setdefault(key, _OutlinedPane(key=key))
        super().add(key, flows, series)

    def peek(self, keys: Iterable[int], end: int, at: int) -> Pane:
        keys = list(keys)
        panes = [pane for key in keys if isinstance(pane := self._panes[key], _OutlinedPane)]
        self.closed.append([added for pane in panes for added in pane.ranges])
        return replace(super().peek(keys, end, at), flows=_NO_FLOWS, name=str(len(self.closed) - 1))


class Thinned(OpenPanes):
    """For an executor, which is told how far the pane that it makes is thinned."""

    def __init__(self, stride: int) -> None:
        super().__init__(sys.maxsize)
        self._stride = stride

    def add(self, key: int, flows: Flows, series: str) -> None:
        self._panes.setdefault(key, _OpenPane(stride=self._stride))
        super().add(key, flows, series)
