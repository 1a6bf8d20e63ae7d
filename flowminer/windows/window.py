"""The sliding window over closed panes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta

from flowminer.windows.panes import Pane
from flowminer.windows.shelf import Load, Shelf, State, shelve, unshelve

THIN_WINDOW_FLOWS = 200  # below this, shares rest on a flow or two, so the window stretches back
LONGEST_STRETCH = 60  # windows
_EPOCH = datetime.fromtimestamp(0, UTC)


def moment(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


def time_text(milliseconds: int) -> str:
    precision = "milliseconds" if milliseconds % 1000 else "seconds"
    return moment(milliseconds).isoformat(timespec=precision).replace("+00:00", "Z")


@dataclass(frozen=True, eq=False)
class Window:
    span: int  # on the panes' `at` scale
    step: int
    stretches: bool
    panes: Sequence[Pane] = ()  # oldest first

    @property
    def end(self) -> int:
        return max(pane.end for pane in self.panes if pane.at >= self.panes[-1].at)

    @property
    def start(self) -> int:
        return self.end - max(self.span, self.panes[-1].at - self.panes[0].at + self.step)

    @property
    def rows(self) -> int:
        return sum(pane.rows for pane in self.panes)

    @property
    def total(self) -> int:
        return sum(pane.total for pane in self.panes)

    @property
    def estimated(self) -> bool:
        return any(pane.stride > 1 for pane in self.panes)

    def slid(self, new: Iterable[Pane]) -> Window:
        """The window with these panes too, and without those that have fallen out."""
        panes = sorted([*self.panes, *(pane.settled() for pane in new)], key=lambda pane: pane.at)
        rows, first = 0, len(panes)
        while first:
            pane = panes[first - 1]
            age = panes[-1].at - pane.at
            thin = self.stretches and rows < THIN_WINDOW_FLOWS and age < LONGEST_STRETCH * self.span
            if age >= self.span and not thin and pane.at != panes[first].at:
                break
            rows += pane.rows
            first -= 1
        return replace(self, panes=panes[first:])

    def save(self, shelf: Shelf) -> list[State]:
        return [
            {part.name: getattr(pane, part.name) for part in fields(Pane)}
            | {"flows": shelve(shelf, pane.name, pane.flows)}
            for pane in self.panes
        ]

    def restored(self, state: list[State], load: Load) -> Window:
        loaded: list[State] = [pane | {"flows": unshelve(load, pane["flows"])} for pane in state]
        return replace(self, panes=[Pane(**pane) for pane in loaded])
