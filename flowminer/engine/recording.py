"""How far the history of flows has been written. It is committed with the offsets, so that the two agree."""

from dataclasses import dataclass, field

from flowminer.windows.panes import Pane


@dataclass
class Recording:
    written: int = 0  # the number of the last write
    waiting: list[Pane] = field(default_factory=list)  # closed, or too late for any window, and not yet written
    missing: list[tuple[int, int]] = field(default_factory=list)  # the times of rows that have been lost since
    known_until: int | None = None  # the history had the rows up to this time before this state began
