"""What every clock does, and the two that need no time from the rows: arrival and row count."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flowminer.config.values import Extent
from flowminer.schema.flows import Flows
from flowminer.windows.panes import OpenPanes, Pane
from flowminer.windows.series import Delivery, Roster
from flowminer.windows.shelf import Load, Shelf, State
from flowminer.windows.window import THIN_WINDOW_FLOWS

__all__ = ["DAY", "ROW_SLIDE", "ArrivalClock", "Clock", "Closed", "Delivery", "RowClock"]

DAY = 86_400_000
ROW_SLIDE = 10_000  # what a slide of rows counts as wherever a setting is a duration


@dataclass(frozen=True)
class Closed:
    pane: Pane
    whole: bool = True  # otherwise it holds latecomers, which join the window but are no slide of their own


class Clock:
    """Puts flows in panes and says when a pane is complete."""

    name: ClassVar[str]
    has_rates: ClassVar[bool] = False  # whether flows per second says anything about the traffic
    saved: ClassVar[tuple[str, ...]] = ("last_end", "last_at", "late")

    def __init__(self, window: Extent, slide: Extent, cap: int, max_lateness: int, roster: Roster) -> None:
        self.slide = slide.size
        self.step = ROW_SLIDE if slide.rows else slide.size
        self.span = window.size // slide.size * self.step
        self.max_lateness = max_lateness
        self.roster = roster
        self.open = OpenPanes(cap)
        self.last_end: int | None = None
        self.last_at = 0
        self.late = 0  # rows that reached no window

    def add(self, flows: Flows, delivery: Delivery) -> None:
        raise NotImplementedError

    def pass_over(self, flows: Flows, delivery: Delivery) -> None:
        """Flows that the settings leave out still show how far their series has come."""

    def missed(self, flows: Flows, delivery: Delivery) -> bool:
        """Whether some of a new series' flows belong in panes that are closed."""
        return False

    def due(self, now: float, waiting: Collection[str]) -> Iterator[Closed]:
        """Close the panes that live input has completed. `waiting` are the series with lines still unread."""
        raise NotImplementedError

    def due_before(self, floor: int | None) -> Iterator[Closed]:
        """Close the panes of stored input, of which no unread row is earlier than `floor`; None is its end."""
        for key in self.open:
            if floor is not None and self.end_of(key) > floor:
                break
            yield self.close([key])

    def progress(self, series: str) -> float:
        """How far a series has been read; the one furthest behind is read next."""
        return self.roster[series].flows if series in self.roster else -np.inf

    def allowance(self, series: str) -> int:
        return 0

    def end_of(self, key: int) -> int:
        return (key + 1) * self.slide

    def unfinished(self) -> list[Pane]:
        """The open panes that a window would hold if they closed now, oldest first."""
        placed, previous = [], (self.last_end, self.last_at)
        for key in self._plausible():
            at = self._at(key, *previous)
            placed.append((key, at))
            if at > previous[1]:
                previous = self.end_of(key), at
        panes: list[Pane] = []
        rows = 0
        for key, at in reversed(placed):
            if rows >= THIN_WINDOW_FLOWS and previous[1] - at >= self.span:
                break
            panes.append(self.open.peek([key], self.end_of(key), at))
            rows += panes[-1].rows
        return panes[::-1]

    def close(self, keys: Sequence[int], whole: bool = True) -> Closed:
        pane = self._peek(keys)
        self.open.discard(keys)
        if whole:
            self.last_end, self.last_at = pane.end, pane.at
        return Closed(pane, whole)

    def _plausible(self) -> list[int]:
        return list(self.open)

    def _peek(self, keys: Sequence[int]) -> Pane:
        return self.open.peek(keys, self.end_of(keys[-1]), self._at(keys[-1], self.last_end, self.last_at))

    def _at(self, key: int, last_end: int | None, last_at: int) -> int:
        if last_end is None:
            return last_at + self.span + self.end_of(key) % self.step
        elapsed = self.end_of(key) - last_end
        return last_at + (elapsed if elapsed < DAY else DAY + elapsed % DAY)

    def save(self, shelf: Shelf) -> State:
        return {name: getattr(self, name) for name in self.saved} | {"open": self.open.save(shelf)}

    def restore(self, state: State, load: Load) -> None:
        for name in self.saved:
            setattr(self, name, state[name])
        self.open.restore(state["open"], load)


class ArrivalClock(Clock):
    name = "arrival"

    def add(self, flows: Flows, delivery: Delivery) -> None:
        key = int(delivery.now * 1000) // self.slide
        self.open.add(key, flows, delivery.series)

    def due(self, now: float, waiting: Collection[str]) -> Iterator[Closed]:
        current = int(now * 1000) // self.slide
        keys = list(self.open)
        # Panes of the future are from before the wall clock was set back.
        for key in [key for key in keys if key > current] + [key for key in keys if key < current]:
            yield self.close([key])

    def _at(self, key: int, last_end: int | None, last_at: int) -> int:
        return max(super()._at(key, last_end, last_at), last_at + self.step)


class RowClock(Clock):
    """A pane is so many rows. Its end is the last time among them, or else nominal."""

    name = "rows"
    saved = (*Clock.saved, "rows", "ends")

    rows = 0
    ends: Sequence[Sequence[int]] = ()  # key and end, for open panes whose rows have times

    def add(self, flows: Flows, delivery: Delivery) -> None:
        keys = np.arange(self.rows, self.rows + len(flows)) // self.slide
        self.rows += len(flows)
        self.open.spread(keys, flows, "")
        if flows.time is not None:
            lasts = np.flatnonzero(np.append(keys[1:] != keys[:-1], True))
            ends = self._ends() | dict(zip(keys[lasts].tolist(), flows.time[lasts].tolist(), strict=True))
            self.ends = [(key, ends[key]) for key in self.open if key in ends]

    def due(self, now: float, waiting: Collection[str]) -> Iterator[Closed]:
        return self.due_before(0)

    def due_before(self, floor: int | None) -> Iterator[Closed]:
        for key in self.open:
            if floor is None or key < self.rows // self.slide:
                yield self.close([key])

    def end_of(self, key: int) -> int:
        return self._ends().get(key, (key + 1) * ROW_SLIDE)

    def _ends(self) -> dict[int, int]:
        return {pair[0]: pair[1] for pair in self.ends}

    def _at(self, key: int, last_end: int | None, last_at: int) -> int:
        return last_at + ROW_SLIDE
