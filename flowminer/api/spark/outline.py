"""Which rows make which pane, worked out by the real clock from a few numbers for each batch.

Every selected row of the archive has a position. Where panes go by time, a batch's rows are numbered pane by pane, so
that what a batch gives to a pane is one range of positions.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowminer.api.replay import floor_of
from flowminer.api.spark.parts import blank_flows
from flowminer.formats.flows import Flows
from flowminer.windows.panes import OpenPanes, Pane
from flowminer.windows.watermark import STEP_ROWS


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


class Outline(OpenPanes):
    """Takes the place of the open panes, and keeps ranges instead of rows."""

    def __init__(self, cap: int) -> None:
        super().__init__(cap)
        self._ranges: dict[int, list[Range]] = {}
        self._rows: dict[int, int] = {}
        self.closed: list[list[Range]] = []  # a pane's name is its place here

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._ranges))

    def __len__(self) -> int:
        return len(self._ranges)

    def rows(self, key: int) -> int:
        return self._rows[key]

    def add(self, key: int, flows: Flows, series: str) -> None:
        assert flows.weight is not None
        added = Range(int(flows.weight[0]), int(flows.weight[-1]) + 1, key, series)
        self._ranges.setdefault(key, []).append(added)
        self._rows[key] = self._rows.get(key, 0) + added.stop - added.first

    def peek(self, keys: Iterable[int], end: int, at: int) -> Pane:
        self.closed.append([added for key in keys for added in self._ranges[key]])
        rows = sum(added.stop - added.first for added in self.closed[-1])
        return Pane(end, at, _NO_FLOWS, rows, rows, 1, str(len(self.closed) - 1))

    def discard(self, keys: Iterable[int]) -> int:
        rows = 0
        for key in keys:
            del self._ranges[key]
            rows += self._rows.pop(key)
        return rows


_NO_FLOWS = blank_flows(0)
