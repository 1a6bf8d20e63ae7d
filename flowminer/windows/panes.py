"""Panes: the flows of one slide, exact up to a cap and evenly thinned past it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.columns import join, sample
from flowminer.schema.flows import Flows
from flowminer.windows.shelf import Load, Shelf, State, new_name, shelve, unshelve

OPEN_PANES_AT_CAP = 4  # all open panes together hold at most this many times the cap of one
SAMPLE_ROWS = 2000  # of a pane, as a rule
_SMALL_PIECE = 1 << 15
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Pane:
    end: int  # milliseconds since the epoch
    at: int  # its end on a scale that never runs backwards, whatever the clock does
    flows: Flows
    rows: int  # before thinning
    total: int  # their weight
    stride: int  # one row in this many was kept
    name: str = field(default_factory=new_name)

    # Only an incident's evidence reads `flows` itself. All else goes through these, so that a pane which stays on
    # another machine need send no more than they give.

    @property
    def kept(self) -> int:
        return len(self.flows)

    @property
    def minable(self) -> Flows:
        """Flows in which every pattern that may be frequent has its count, before the stride."""
        return self.flows

    def sample(self, wanted: int) -> Flows:
        if wanted not in self._samples:
            self._samples[wanted] = sample(self.flows, wanted)
        return self._samples[wanted]

    def settled(self) -> Pane:
        """Without what is needed only on the slide that it closes."""
        return replace(self, flows=replace(self.flows, time=None))

    @cached_property
    def _samples(self) -> dict[int, Flows]:
        return {}


@dataclass(frozen=True, eq=False)
class _Piece:
    """What thinning has left of consecutive rows of one series in one pane."""

    flows: Flows
    first: int
    rows: int
    name: str = field(default_factory=new_name)

    def survivors(self, stride: int) -> NDArray[np.bool_]:
        # Multiples of the golden ratio spread evenly, yet do not fall in step with requests and replies.
        spread = np.arange(self.first, self.first + self.rows, dtype=np.uint64) * _GOLDEN
        return spread <= np.uint64((1 << 64) // stride - 1)

    def thinned(self, old: int, new: int) -> _Piece:
        kept = np.flatnonzero(self.survivors(new)[self.survivors(old)])
        return _Piece(join([self.flows.take(kept)]), self.first, self.rows)


@dataclass(eq=False)
class _OpenPane:
    pieces: dict[str, list[_Piece]] = field(default_factory=dict)
    rows: int = 0
    total: int = 0
    stride: int = 1
    held: int = 0

    def add(self, flows: Flows, series: str) -> None:
        pieces = self.pieces.setdefault(series, [])
        piece = _Piece(flows, pieces[-1].first + pieces[-1].rows if pieces else 0, len(flows))
        self.rows += len(flows)
        self.total += flows.total
        if self.stride > 1:
            piece = piece.thinned(1, self.stride)
        self.held += len(piece.flows)
        # A trickle of tiny reads is joined as a binary counter carries, so that pieces stay few.
        while pieces and len(pieces[-1].flows) <= min(2 * len(piece.flows), _SMALL_PIECE):
            earlier = pieces.pop()
            piece = _Piece(join([earlier.flows, piece.flows]), earlier.first, earlier.rows + piece.rows)
        pieces.append(piece)

    def thin_to(self, stride: int) -> None:
        if stride > self.stride:
            for pieces in self.pieces.values():
                pieces[:] = [piece.thinned(self.stride, stride) for piece in pieces]
            self.stride = stride
            self.held = sum(len(piece.flows) for pieces in self.pieces.values() for piece in pieces)


class OpenPanes:
    """Panes that can still get rows, by a key that the clock chooses."""

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self._panes: dict[int, _OpenPane] = {}
        self._held = 0

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._panes))

    def __len__(self) -> int:
        return len(self._panes)

    def rows(self, key: int) -> int:
        return self._panes[key].rows

    def add(self, key: int, flows: Flows, series: str) -> None:
        pane = self._panes.setdefault(key, _OpenPane())
        self._held -= pane.held
        pane.add(flows, series)
        while pane.rows > self.cap * pane.stride:
            pane.thin_to(2 * pane.stride)
        self._held += pane.held
        if self._held > OPEN_PANES_AT_CAP * self.cap:
            self._make_room()

    def spread(self, keys: NDArray[np.int64], flows: Flows, series: str) -> None:
        """Add each row to the pane of its key."""
        if (keys[1:] < keys[:-1]).any():
            order = np.argsort(keys, kind="stable")
            keys, flows = keys[order], flows.take(order)
        starts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist()]
        if len(starts) == 1:
            self.add(int(keys[0]), flows, series)
            return
        for start, stop in zip(starts, [*starts[1:], len(keys)], strict=True):
            self.add(int(keys[start]), join([flows.take(slice(start, stop))]), series)

    def peek(self, keys: Iterable[int], end: int, at: int) -> Pane:
        """These open panes as one."""
        panes = [self._panes[key] for key in keys]
        rows, stride = sum(pane.rows for pane in panes), max(pane.stride for pane in panes)
        while rows > self.cap * stride:
            stride *= 2
        parts = [
            (piece if pane.stride == stride else piece.thinned(pane.stride, stride)).flows
            for pane in panes
            for _, pieces in sorted(pane.pieces.items())
            for piece in pieces
        ]
        flows = parts[0] if len(parts) == 1 else join(parts)
        return Pane(end, at, flows, rows, sum(pane.total for pane in panes), stride)

    def discard(self, keys: Iterable[int]) -> int:
        """Forget these panes, and return how many rows they had."""
        panes = [self._panes.pop(key) for key in keys]
        self._held -= sum(pane.held for pane in panes)
        return sum(pane.rows for pane in panes)

    def _make_room(self) -> None:
        for pane in sorted(self._panes.values(), key=lambda pane: -pane.held):
            if self._held <= (OPEN_PANES_AT_CAP - 1) * self.cap or pane.held <= 1:
                break
            self._held -= pane.held
            pane.thin_to(2 * pane.stride)
            self._held += pane.held

    def save(self, shelf: Shelf) -> list[State]:
        def saved(pieces: list[_Piece]) -> list[tuple[str, int, int]]:
            return [(shelve(shelf, piece.name, piece.flows), piece.first, piece.rows) for piece in pieces]

        return [
            vars(pane) | {"key": key, "pieces": {series: saved(pieces) for series, pieces in pane.pieces.items()}}
            for key, pane in self._panes.items()
        ]

    def restore(self, state: list[State], load: Load) -> None:
        for pane in state:
            pieces = {
                series: [_Piece(unshelve(load, name), first, rows, name) for name, first, rows in saved]
                for series, saved in pane["pieces"].items()
            }
            self._panes[pane["key"]] = _OpenPane(pieces, pane["rows"], pane["total"], pane["stride"], pane["held"])
            self._held += pane["held"]
