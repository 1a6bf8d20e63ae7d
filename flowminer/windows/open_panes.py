"""The panes that can still get rows. A pane's key is its start divided by the slide."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.columns import split
from flowminer.schema.flows import Flows
from flowminer.schema.times import DAY
from flowminer.windows.panes import Clock, Pane
from flowminer.windows.watermark import JUMP_ROWS

OPEN_PANES_AT_CAP = 4  # all open panes together hold at most this many times the cap of one


def by_key(keys: NDArray[np.int64], flows: Flows) -> Iterator[tuple[int, Flows]]:
    """The rows of each key, in their order and with a table of their own."""
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        keys, flows = keys[order], flows.take(order)
    starts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist()] if len(keys) else []
    return zip(keys[starts].tolist(), [flows] if len(starts) == 1 else split(flows, starts), strict=True)


def wild_keys(rows: Mapping[int, float], slide: int) -> set[int]:
    """From the rows of each pane: the panes of a few rows that lie more than a day from all the others."""
    keys = np.array(sorted(rows))
    groups = [group.tolist() for group in np.split(keys, np.flatnonzero(np.diff(keys) > DAY // slide) + 1)]
    counts = [sum(map(rows.__getitem__, group)) for group in groups]
    few = min(JUMP_ROWS, max(counts) / 4)
    return {key for group, count in zip(groups, counts, strict=True) if count < few for key in group}


@dataclass
class OpenPanes:
    """Each series has its own until they close, so that one that lags can be left out."""

    panes: dict[int, dict[str, Pane]] = field(default_factory=dict)
    held: int = 0  # rows

    def __iter__(self) -> Iterator[int]:
        return iter(self.keys())

    def keys(self, series: str | None = None) -> list[int]:
        return sorted(key for key, of_key in self.panes.items() if series is None or series in of_key)

    def rows(self, key: int) -> int:
        return sum(pane.rows for pane in self.panes[key].values())

    def add(self, key: int, flows: Flows, series: str, clock: Clock, cap: int) -> None:
        earlier = self.panes.get(key, {}).get(series)
        # Each pane starts its draws elsewhere, or the first row of every series would always be kept.
        first = zlib.crc32(f"{key} {series}".encode(errors="replace")) + (earlier.rows if earlier else 0)
        pane = Pane.of(flows, series, clock, first)
        if earlier or len(flows) > cap:
            pane = Pane.merged([earlier, pane] if earlier else [pane], cap)
        self._put(key, series, pane)
        if self.held > OPEN_PANES_AT_CAP * cap:
            self._make_room(cap)

    def peek(self, key: int, cap: int) -> Pane:
        return Pane.merged(list(self.panes[key].values()), cap)

    def take(self, key: int, cap: int, series: Collection[str] | None = None) -> Pane:
        """What these series, or all, have in a pane."""
        of_key = self.panes[key]
        names = set(of_key if series is None else series)
        taken = [of_key.pop(name) for name in list(of_key) if name in names]
        self.held -= sum(pane.kept for pane in taken)
        if not of_key:
            del self.panes[key]
        return taken[0] if len(taken) == 1 else Pane.merged(taken, cap)

    def _put(self, key: int, series: str, pane: Pane) -> None:
        of_key = self.panes.setdefault(key, {})
        self.held += pane.kept - (of_key[series].kept if series in of_key else 0)
        of_key[series] = pane

    def _make_room(self, cap: int) -> None:
        largest = sorted(((pane.kept, key, name) for key, some in self.panes.items() for name, pane in some.items()))
        for kept, key, series in reversed(largest):
            if self.held <= (OPEN_PANES_AT_CAP - 1) * cap or kept <= 1:
                break
            self._put(key, series, Pane.merged([self.panes[key][series]], kept // 2))
