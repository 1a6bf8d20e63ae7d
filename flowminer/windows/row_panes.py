"""Panes of so many rows, in the order of reading."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from flowminer.schema.flows import Flows
from flowminer.windows.open_panes import OpenPanes, by_key
from flowminer.windows.panes import Pane
from flowminer.windows.window import ROW_SLIDE


def placed_by_rows(pane: Pane, key: int, shift: int = 0) -> Pane:
    """Its end is the time of its last row, or else nominal."""
    last, at = pane.parts[-1].last_time, (key + 1) * ROW_SLIDE
    return replace(pane, end=at if last is None else last, at=at + shift)


@dataclass
class RowPanes:
    open: OpenPanes = field(default_factory=OpenPanes)
    rows: int = 0
    shift: int = 0  # from a pane's nominal end to its `at`

    def add(self, flows: Flows, slide: int, cap: int) -> None:
        for key, some in by_key(np.arange(self.rows, self.rows + len(flows)) // slide, flows):
            self.open.add(key, some, "", "rows", cap)
        self.rows += len(flows)

    def due(self, slide: int, cap: int, everything: bool = False) -> Iterator[Pane]:
        for key in self.open:
            if everything or key < self.rows // slide:
                yield placed_by_rows(self.open.take(key, cap), key, self.shift)

    def unfinished(self, cap: int) -> list[Pane]:
        return [placed_by_rows(self.open.peek(key, cap), key, self.shift) for key in self.open]
