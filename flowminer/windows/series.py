"""What the daemon knows of each series of files: when it last delivered, and how far its time has come."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.times import SECOND
from flowminer.windows.cadence import MEMORY, Cadence
from flowminer.windows.panes import Clock
from flowminer.windows.skew import Skew
from flowminer.windows.watermark import WRONG_CLOCK, Watermark

MAX_SERIES = 2000
LEAST_SILENCE = 30.0  # seconds, before a series counts as having stopped
_LONGEST_STALL = 120.0  # seconds between two looks at the wall clock; more is a step of it, or a stopped process


@dataclass(frozen=True)
class Doubt:
    """A series' time was found far from the others'."""

    distance: int
    own: int  # the time that it had reached then
    others: int


@dataclass(eq=False)
class Series:
    name: str
    cadence: Cadence
    within: str | None = None  # for an exporter that writes in batches, the series whose files it shares
    clock: Clock = "event"
    written: float = 0.0  # the mtime of its last file
    flows: int = 0
    stale: bool = False  # it has passed its timeout, and has not been heard since
    watermark: Watermark = field(default_factory=Watermark)
    closed_before: int | None = None  # the key of its first pane that is still open
    skew: Skew = field(default_factory=Skew)
    offset: int = 0  # how far its times are ahead of the other series'; this is taken off each
    doubt: Doubt | None = None

    @property
    def high(self) -> int:
        assert self.watermark.high is not None
        return self.watermark.high

    @property
    def period(self) -> int:
        """The time that one of its files stands for, if its rows take their file's stamp."""
        return int(min(self.cadence.periods, default=0.0) * SECOND)

    @property
    def lead(self) -> int:
        """How far its time was ahead of the wall clock when it last delivered."""
        return self.high + self.period - int(self.cadence.last_read * SECOND)

    def has_closed(self, key: int) -> bool:
        return self.closed_before is not None and key < self.closed_before

    def arrival(self, now: float, slide: int) -> int:
        """The time of rows that have none. A small step back of the wall clock does not make them late."""
        time, first_open = int(now * SECOND), (self.closed_before or 0) * slide + self.offset
        return first_open if 0 < first_open - time <= WRONG_CLOCK + slide else time

    def observe(self, times: NDArray[np.int64], max_lateness: int) -> None:
        """Move the watermark by the times of rows that were just read."""
        if self.clock == "event":
            self.watermark.observe(times - self.offset, max_lateness, self.cadence.last_read)
            return
        high, before = int(times[-1]) - self.offset, self.watermark.high
        if self.clock == "stamp" and before is not None and high > before:
            self.cadence.note_period((high - before) / SECOND)
        self.watermark = Watermark(high)


@dataclass
class AllSeries:
    series: dict[str, Series] = field(default_factory=dict)
    watching_since: float = 0.0  # while flowminer is stopped, nobody is silent
    now: float | None = None

    def tick(self, now: float) -> None:
        """A step of the wall clock, like a stall or a restart, is nobody's silence."""
        if self.now is None or not -1 <= now - self.now <= _LONGEST_STALL:
            self.watching_since = now
            for cadence in (series.cadence for series in self.series.values()):
                back = max(0.0, cadence.last_read - now)
                cadence.first_read, cadence.last_read = cadence.first_read - back, cadence.last_read - back
        self.now = now

    def heard(self, name: str, clock: Clock, written: float, now: float) -> Series:
        series = self.series.setdefault(name, Series(name, Cadence(now, now)))
        if clock != "stamp":
            series.cadence.periods = []
        series.cadence.note(now, self.silence(series, now))
        series.clock, series.written, series.stale = clock, written, False
        return series

    def silence(self, series: Series, now: float) -> float:
        return now - max(series.cadence.last_read, self.watching_since)

    def is_delivering(self, series: Series, now: float) -> bool:
        return self.silence(series, now) <= max(LEAST_SILENCE, series.cadence.overdue_after)

    def is_expected(self, series: Series, now: float) -> bool:
        """Whether it delivers, or has done so for a while and is not yet past its timeout."""
        cadence = series.cadence
        return self.is_delivering(series, now) or (cadence.established and self.silence(series, now) <= cadence.timeout)

    def overdue(self, now: float) -> list[Series]:
        """The series that are stale, or on their way there."""
        newest = max((series.written for series in self.series.values()), default=0.0)

        def is_overdue(series: Series) -> bool:
            cadence = series.cadence
            # All of it was there when it was found, and other series had been written long after.
            was_history = series.written < min(
                cadence.first_read, newest - cadence.timeout - (now - cadence.first_read)
            )
            return cadence.established and not was_history and not self.is_delivering(series, now)

        overdue = {name: series for name, series in self.series.items() if series.stale or is_overdue(series)}
        return [series for series in overdue.values() if series.within not in overdue]

    def prune(self, now: float) -> None:
        newest_first = sorted(self.series.values(), key=lambda series: -series.cadence.last_read)[:MAX_SERIES]
        kept = {s.name for s in newest_first if s.stale or self.silence(s, now) < max(MEMORY, 2 * s.cadence.timeout)}
        self.series = {name: series for name, series in self.series.items() if name in kept}
