"""Files with no time column that are dropped whole, each with a stamp in its name.

A pane is a round: the next file of every live series. So clusters that deliver a minute apart are judged together.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from flowminer.formats.flows import Flows
from flowminer.windows.clock import Clock, Closed, Delivery

_STILL_SECONDS = 1.0  # a file that is being copied in comes in pieces


class StampClock(Clock):
    name = "stamp"
    saved = (*Clock.saved, "pending", "latest", "period")

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.pending: dict[str, list[int]] = {}  # each series' stamps that are in no round yet
        self.latest: dict[str, int] = {}
        self.period = 0  # between the last two files of a series
        self._last_read = 0.0

    def add(self, flows: Flows, delivery: Delivery) -> None:
        series = delivery.series
        stamp = delivery.stamp or max(self.latest.values(), default=int(delivery.now * 1000))
        if stamp > self.latest.get(series, stamp):
            self.period = stamp - self.latest[series]
        self.latest[series] = stamp
        self.pending[series] = sorted({*self.pending.get(series, ()), stamp})
        self.open.add(stamp, flows, series)
        self._last_read = delivery.now

    def due(self, now: float, waiting: Collection[str]) -> Iterator[Closed]:
        if not waiting and 0 <= now - self._last_read < _STILL_SECONDS:
            return
        self.latest = {series: stamp for series, stamp in self.latest.items() if series in self.roster}
        live = [series for series in self.roster.live(now, waiting) if series in self.latest]
        yield from self._rounds(live, min((self.latest.get(series, 0) for series in waiting), default=None))

    def due_before(self, floor: int | None) -> Iterator[Closed]:
        # Until a series has a second file, more series may still turn up for the first round.
        if floor is None or self.period:
            recent = [series for series, stamp in self.latest.items() if floor and floor - stamp <= 2 * self.period]
            yield from self._rounds(recent, floor)

    def progress(self, series: str) -> float:
        return self.latest.get(series, 0)

    def end_of(self, key: int) -> int:
        return key

    def _rounds(self, awaited: Collection[str], unread: int | None) -> Iterator[Closed]:
        while self.pending:
            first = min(stamps[0] for stamps in self.pending.values())
            if self.last_end is not None and first < self.last_end - max(self.period, self.span):
                self.last_end = None  # the stamps were set back
            straggler = self.last_end is not None and first <= self.last_end + self.period // 2
            if straggler:
                last = first
            elif all(series in self.pending for series in awaited):
                firsts = [stamps[0] for stamps in self.pending.values()]
                last = max(stamp for stamp in firsts if stamp < first + self.period or not self.period)
            else:
                return
            if unread is not None and unread <= last:
                return
            remaining = {series: [s for s in stamps if s > last] for series, stamps in self.pending.items()}
            self.pending = {series: stamps for series, stamps in remaining.items() if stamps}
            yield self.close([key for key in self.open if key <= last], whole=not straggler)
