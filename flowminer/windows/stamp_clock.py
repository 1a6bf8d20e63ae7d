"""Files with no time column that are dropped whole, each with a stamp in its name.

A pane is a round: the next file of every live series. So clusters that deliver a minute apart are judged together.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from statistics import median_low
from typing import Any

from flowminer.schema.flows import Flows
from flowminer.windows.clock import Clock, Closed, Delivery
from flowminer.windows.panes import Pane

_STILL_SECONDS = 1.0  # a file that is being copied in comes in pieces
_USUAL_PERIOD = 300_000  # until some series has had a second file
_PERIODS_KEPT = 9
_MOST_PENDING = 1000  # files of a series whose stamps run ahead of the others'


class StampClock(Clock):
    name = "stamp"
    saved = (*Clock.saved, "pending", "latest", "periods", "last_round")

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.pending: dict[str, list[int]] = {}  # each series' stamps that are in no round yet
        self.latest: dict[str, int] = {}
        self.periods: list[int] = []  # between a series' files, lately
        self.last_round: list[str] = []

    @property
    def period(self) -> int:
        return median_low(self.periods) if self.periods else _USUAL_PERIOD

    def add(self, flows: Flows, delivery: Delivery) -> None:
        self.pass_over(flows, delivery)
        series, stamp = delivery.series, self.latest[delivery.series]
        self.pending[series] = sorted({*self.pending.get(series, ()), stamp})
        self.open.add(stamp, flows, series)

    def pass_over(self, flows: Flows, delivery: Delivery) -> None:
        series = delivery.series
        stamp = delivery.stamp or max(self.latest.values(), default=int(delivery.now * 1000))
        if stamp > self.latest.get(series, stamp):
            self.periods = [*self.periods[1 - _PERIODS_KEPT :], stamp - self.latest[series]]
        self.latest[series] = stamp

    def missed(self, flows: Flows, delivery: Delivery) -> bool:
        return self.last_end is not None and (delivery.stamp or 0) < self.last_end + self.period

    def due(self, now: float, waiting: Collection[str]) -> Iterator[Closed]:
        self.latest = {series: stamp for series, stamp in self.latest.items() if series in self.roster}
        if not self.pending:
            return
        fresh = [series.name for series in self.roster if 0 <= now - series.last_read < _STILL_SECONDS]
        unread = min((self.latest.get(series, 0) for series in (*waiting, *fresh)), default=None)
        live = self.roster.live(now, waiting)
        while self.pending and (unread is None or unread > self._round()[-1]):
            if self._is_straggler():
                yield self._close_round(self._first(), whole=False)
            elif not all(map(self._has_delivered, live)):
                break
            elif not self._drop_outdated():
                yield self._close_round(self._round()[-1])
        if not waiting:
            for series in [series for series, stamps in self.pending.items() if len(stamps) > _MOST_PENDING]:
                self._drop(set(self.pending[series][_MOST_PENDING:]))

    def due_before(self, floor: int | None) -> Iterator[Closed]:
        while self.pending and (floor is None or floor >= self._first() + self.period):
            yield self._close_round(self._round()[-1])

    def unfinished(self) -> list[Pane]:
        if not self.pending or (self.last_end is not None and self._first() < self.last_end):
            return []
        return [self._peek([key for key in self.open if key <= self._round()[-1]])]

    def progress(self, series: str) -> float:
        return self.latest.get(series, 0)

    def end_of(self, key: int) -> int:
        return key

    def _first(self) -> int:
        return min(stamps[0] for stamps in self.pending.values())

    def _round(self) -> list[int]:
        firsts = sorted(stamps[0] for stamps in self.pending.values())
        end = firsts[0] + self.period
        return [stamp for stamp in firsts if stamp < end]

    def _has_delivered(self, series: str) -> bool:
        stamp = self.latest.get(series)
        return stamp is not None and (
            self.last_end is None or stamp > self.last_end or stamp in self.pending.get(series, ())
        )

    def _is_straggler(self) -> bool:
        """Whether the first file is the rest of one in the last round, or comes from a series that it lacked."""
        first = self._first()
        if self.last_end is None or first <= self.last_end - self.period:
            return False
        lacked = all(series not in self.last_round for series, stamps in self.pending.items() if stamps[0] == first)
        return first <= self.last_end + (self.period // 2 if lacked else 0)

    def _drop_outdated(self) -> bool:
        """Files from before the last round are late, unless no series has any other: then the stamps were set back."""
        first = self._first()
        if self.last_end is None or first > self.last_end:
            return False
        if any(stamp >= self.last_end for stamp in self.latest.values() if self._is_pending(stamp)):
            self._drop({first})
            return True
        self.last_end = None
        return False

    def _is_pending(self, stamp: int) -> bool:
        return any(stamp in stamps for stamps in self.pending.values())

    def _drop(self, stamps: set[int]) -> None:
        self._take(stamps)
        self.late += self.open.discard(stamps)

    def _take(self, stamps: Collection[int]) -> list[str]:
        """Returns the series that had these stamps."""
        left = {series: [stamp for stamp in held if stamp not in stamps] for series, held in self.pending.items()}
        taken = [series for series, held in left.items() if held != self.pending[series]]
        self.pending = {series: held for series, held in left.items() if held}
        return taken

    def _close_round(self, last: int, whole: bool = True) -> Closed:
        keys = [key for key in self.open if key <= last]
        members, closed = self._take(set(keys)), self.close(keys, whole)
        self.last_round = members if whole else sorted({*self.last_round, *members})
        return closed if whole else replace(closed, pane=replace(closed.pane, at=self.last_at))
