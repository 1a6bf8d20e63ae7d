"""The first reads, kept for a while.

The first file is answered at once, before it is known whether other series cover the same period. If one turns up, the
first windows are made again with it.
"""

from __future__ import annotations

from flowminer.schema.flows import Flows
from flowminer.windows.series import LEAST_PATIENCE, Delivery
from flowminer.windows.shelf import Load, Shelf, State, new_name, shelve, unshelve

_MOST_READS = 256
_SECONDS = 2 * LEAST_PATIENCE


class Opening:
    def __init__(self) -> None:
        self.is_over = False
        self._reads: list[tuple[str, Flows, Delivery]] = []

    @property
    def reads(self) -> list[tuple[Flows, Delivery]]:
        return [(flows, delivery) for _, flows, delivery in self._reads]

    def keep(self, flows: Flows, delivery: Delivery, most_rows: int) -> None:
        if self.is_over:
            return
        self._reads.append((new_name(), flows, delivery))
        if len(self._reads) > _MOST_READS or sum(len(flows) for flows, _ in self.reads) > most_rows:
            self.end()

    def expire(self, now: float) -> None:
        if self._reads and abs(now - self._reads[0][2].now) > _SECONDS:
            self.end()

    def end(self) -> None:
        self.is_over, self._reads = True, []

    def save(self, shelf: Shelf) -> list[State] | None:
        reads = [vars(delivery) | {"flows": shelve(shelf, name, flows)} for name, flows, delivery in self._reads]
        return None if self.is_over else reads

    def restore(self, state: list[State] | None, load: Load) -> None:
        self.is_over = state is None
        for read in map(dict, state or ()):
            name = read.pop("flows")
            self._reads.append((name, unshelve(load, name), Delivery(**read)))
