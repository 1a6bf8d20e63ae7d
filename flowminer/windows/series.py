"""Series of files by the wall clock: how often each delivers, and which are still worth waiting for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from flowminer.windows.shelf import State

LEAST_PATIENCE = 390.0  # seconds: well over five minutes, the commonest interval between dropped files
CADENCES_OF_PATIENCE = 2.5
_ESTABLISHED_AFTER = 50.0  # seconds of deliveries; a file that was dropped once is not missed afterwards
_MEMORY = 2 * 86_400.0
_GAPS_KEPT = 16
MAX_SERIES = 2000


@dataclass
class Series:
    name: str
    first_read: float
    last_read: float
    flows: int = 0
    gaps: list[list[float]] = field(default_factory=list)  # the longest recent silences, as [seconds, when]
    succeeded: bool = False  # another series took over where this one ended

    @property
    def cadence(self) -> float:
        """The longest silence that is usual. One long silence among many short ones was an outage."""
        return self.gaps[1 if len(self.gaps) > 2 else 0][0] if self.gaps else 0.0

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

    def __iter__(self) -> Iterator[Series]:
        return iter(self._series.values())

    def __contains__(self, name: str) -> bool:
        return name in self._series

    def __getitem__(self, name: str) -> Series:
        return self._series[name]

    def heard(self, name: str, flows: int, now: float) -> None:
        series = self._series.setdefault(name, Series(name, now, now))
        if (gap := self.silence(series, now)) >= 1:
            recent = [known for known in series.gaps if now - known[1] < max(_MEMORY, 4 * known[0])]
            series.gaps = sorted([*recent, [gap, now]], reverse=True)[:_GAPS_KEPT]
        series.last_read, series.succeeded = now, False
        series.flows += flows

    def namesake(self, name: str) -> Series | None:
        """The series last heard whose name differs only in its digits, as flows-8.csv does from flows-9.csv."""
        alike = [series for series in self if series.name != name and _letters(series.name) == _letters(name)]
        return max(alike, key=lambda series: series.last_read, default=None)

    def silence(self, series: Series, now: float) -> float:
        if self._watching_since is None:
            self._watching_since = now
        return now - max(series.last_read, self._watching_since)

    def live(self, now: float, waiting: Collection[str]) -> list[str]:
        """The series from which more rows are to be expected."""
        return [
            series.name
            for series in self
            if series.name in waiting or not (series.succeeded or self.silence(series, now) > series.patience)
        ]

    def stale(self, now: float, waiting: Collection[str]) -> list[Series]:
        live = set(self.live(now, waiting))
        return [series for series in self if series.established and not series.succeeded and series.name not in live]

    def forget(self, name: str) -> None:
        self._series.pop(name, None)

    def prune(self, now: float) -> None:
        newest_first = sorted(self, key=lambda series: -series.last_read)[:MAX_SERIES]
        kept = {series.name for series in newest_first if self.silence(series, now) < max(_MEMORY, 2 * series.patience)}
        self._series = {name: series for name, series in self._series.items() if name in kept}

    def save(self) -> list[State]:
        return [dict(vars(series)) for series in self]

    def restore(self, state: list[State]) -> None:
        self._series = {series["name"]: Series(**series) for series in state}


def _letters(name: str) -> str:
    return re.sub(r"\d+", "", name)
