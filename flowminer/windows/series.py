"""Series of files by the wall clock: how often each delivers, and which are still worth waiting for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from flowminer.windows.shelf import State

LEAST_PATIENCE = 390.0  # seconds: well over five minutes, the commonest interval between dropped files
CADENCES_OF_PATIENCE = 2.5
MAX_SERIES = 2000
_ESTABLISHED_AFTER = 50.0  # seconds of deliveries; a file that was dropped once is not missed afterwards
_OVERDUE_AFTER = 15.0
_HANDOVER = 30.0  # a file may get its last rows after its successor has got its first
_SAME_RUN = 12 * 3600.0  # a name that comes round daily, as flows-09.csv does, is not one run of files
_MEMORY = 2 * 86_400.0
_OUTAGES = 3  # so many long silences are not yet a habit
_GAPS_KEPT = 16
_LONGEST_LOOK_AWAY = 120.0


@dataclass(frozen=True)
class Delivery:
    """Where and when some flows were read."""

    series: str
    now: float
    stamp: int | None = None  # from the file's name
    stream: int = 0  # which file
    written: float = 0.0  # its mtime
    timed: bool = True  # its rows have a time of their own


@dataclass
class Series:
    name: str
    first_read: float
    last_read: float
    flows: int = 0
    gaps: list[list[float]] = field(default_factory=list)  # the longest recent silences, as [seconds, when]
    succeeded: bool = False  # another series took over where this one ended
    succeeded_at: float = 0.0
    recurs: bool = False  # it has had a second file, so its next will be of the same series too
    lapsed: bool = False  # it was found stale and has not been heard since
    stream: int = 0
    written: float = 0.0
    stamp: int | None = None
    timed: bool = True
    periods: list[float] = field(default_factory=list)  # between the stamps of its last three files
    opened: float = 0.0  # the mtime of its last file, when that was first read
    appended: bool = False  # that file, or one before it, went on growing
    cadence: float = 0.0  # the longest silence that is usual

    def learn_cadence(self) -> None:
        silences = [gap for gap, _ in self.gaps[: _OUTAGES + 1]]
        period = 0.0 if self.appended else min(self.periods, default=0.0)
        if self.last_read - self.first_read - sum(silences[:_OUTAGES]) >= _ESTABLISHED_AFTER:
            self.cadence = max([period, *silences[_OUTAGES:]])
        else:  # its life so far is a few silences and little else: these are the first of its dropped files
            self.cadence = max(period, min((gap for gap in silences if gap >= _ESTABLISHED_AFTER), default=0.0))

    @property
    def patience(self) -> float:
        return max(LEAST_PATIENCE, CADENCES_OF_PATIENCE * self.cadence)

    @property
    def established(self) -> bool:
        return self.last_read - self.first_read >= _ESTABLISHED_AFTER


class Roster:
    def __init__(self) -> None:
        self._series: dict[str, Series] = {}
        self._watching_since: float | None = None  # while flowminer is stopped, nobody is silent
        self._now: float | None = None

    def __iter__(self) -> Iterator[Series]:
        return iter(self._series.values())

    def __contains__(self, name: str) -> bool:
        return name in self._series

    def __getitem__(self, name: str) -> Series:
        return self._series[name]

    def tick(self, now: float) -> None:
        """A step of the wall clock, like a stall or a restart, is nobody's silence."""
        if self._now is None or not -1 <= now - self._now <= _LONGEST_LOOK_AWAY:
            self._watching_since = now
            for series in self:
                back = max(0.0, series.last_read - now)
                series.first_read, series.last_read = series.first_read - back, series.last_read - back
        self._now = now

    def heard(self, delivery: Delivery, flows: int) -> bool:
        """Returns whether the series is new, or a name that has come round again."""
        now, series = delivery.now, self._series.get(delivery.series)
        joins = series is None or (series.succeeded and now - series.last_read > series.patience)
        if series is None or joins:
            series = self._series[delivery.series] = Series(delivery.series, now, now)
        elif delivery.stream != series.stream and abs(delivery.written - series.written) < _SAME_RUN:
            series.recurs = True
        if (gap := self.silence(series, now)) > 0:
            recent = [known for known in series.gaps if abs(now - known[1]) < max(_MEMORY, 2 * _OUTAGES * known[0])]
            series.gaps = sorted([*recent, [gap, now]], reverse=True)[:_GAPS_KEPT]
        if delivery.stamp is not None and series.stamp is not None and delivery.stamp > series.stamp:
            series.periods = [*series.periods[-1:], min((delivery.stamp - series.stamp) / 1000, _MEMORY / 2)]
        if joins or delivery.stream != series.stream:
            series.opened = delivery.written
        series.appended |= delivery.written - series.opened >= _ESTABLISHED_AFTER
        series.succeeded &= not series.recurs and abs(now - series.succeeded_at) < _HANDOVER
        series.stream, series.written, series.stamp = delivery.stream, delivery.written, delivery.stamp
        series.last_read, series.lapsed, series.timed = now, False, delivery.timed
        series.flows += flows
        series.learn_cadence()
        return joins

    def succeed_namesakes(self, name: str, now: float) -> None:
        """Where rows have no time, flows-9.csv is taken to follow flows-8.csv, unless that goes on too."""
        letters = _letters(name)
        for series in self:
            if series.name != name and not (series.recurs or series.lapsed) and _letters(series.name) == letters:
                series.succeeded, series.succeeded_at = True, now

    def silence(self, series: Series, now: float) -> float:
        return now - max(series.last_read, self._watching_since or 0.0)

    def live(self, now: float, waiting: Collection[str]) -> list[str]:
        """The series from which more rows are to be expected."""
        newest = max((series.written for series in self), default=0.0)
        # A stamped series that has had only one file is given as long as its neighbours take.
        usual = max((series.patience for series in self if series.stamp is not None), default=LEAST_PATIENCE)

        def expected(series: Series) -> bool:
            patience = usual if series.stamp is not None and not series.recurs else series.patience
            if series.lapsed or _was_abandoned(series, newest, patience):
                return False
            if series.succeeded:
                patience = min(2 * series.cadence + 1, _HANDOVER) if series.established else -1
            return self.silence(series, now) <= patience

        return [series.name for series in self if series.name in waiting or expected(series)]

    def newly_stale(self, now: float, waiting: Collection[str]) -> list[Series]:
        """Each silence is reported once."""
        stale = [
            series
            for series in self.overdue(now)
            if not series.lapsed and series.name not in waiting and self.silence(series, now) > series.patience
        ]
        for series in stale:
            series.lapsed = True
        return stale

    def overdue(self, now: float) -> list[Series]:
        """The series that are stale, or on their way there."""
        newest = max((series.written for series in self), default=0.0)

        def is_late(series: Series) -> bool:
            was_history = _was_abandoned(series, newest, series.patience + now - series.first_read)
            usual = max(_OVERDUE_AFTER, CADENCES_OF_PATIENCE * series.cadence)
            return not was_history and self.silence(series, now) > usual

        return [s for s in self if s.lapsed or (s.established and not s.succeeded and is_late(s))]

    def forget(self, name: str) -> None:
        self._series.pop(name, None)

    def prune(self, now: float) -> None:
        newest_first = sorted(self, key=lambda series: -series.last_read)[:MAX_SERIES]
        kept = {s.name for s in newest_first if s.lapsed or self.silence(s, now) < max(_MEMORY, 2 * s.patience)}
        self._series = {name: series for name, series in self._series.items() if name in kept}

    def save(self) -> list[State]:
        return [dict(vars(series)) for series in self]

    def restore(self, state: list[State]) -> None:
        self._series = {series["name"]: Series(**series) for series in state}


def _was_abandoned(series: Series, newest: float, patience: float) -> bool:
    """Whether all of it was there when it was found, and other series have been written long after."""
    return series.written < series.first_read and newest - series.written > patience


def _letters(name: str) -> str:
    return re.sub(r"\d+", "", name)
