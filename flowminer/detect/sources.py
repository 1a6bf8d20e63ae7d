"""Which sources each pane speaks for, and for how long.

What is expected of a pattern is a sum over these, so a series that is late, silent or on a slower cadence skews
nothing. An exporter that is silent while its series goes on is present with no flows: that is a drop.
"""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from flowminer.schema.fields import EXPORTER
from flowminer.schema.times import DAY, WEEK
from flowminer.windows.panes import MOST_EXPORTERS, Pane, Source, Total, exporter_text
from flowminer.windows.series import MAX_SERIES

log = logging.getLogger(__name__)

_GAPS_KEPT = 12
_HABIT = 3  # a gap is usual if so many of the last ones were as long
_SILENT_ROWS = 30  # an unusual gap that should have held more rows was an outage of the input
_RESAMPLED = 1.5  # a sampling rate that changes so many times makes a new source
_HANDOVER_PANES = 3


@dataclass
class _Exporter:
    number: int
    sampling: float
    first: int
    last: int


@dataclass
class _Series:
    first: int
    last: int
    panes: int = 1
    gaps: list[tuple[int, int]] = field(default_factory=list)  # the last panes' milliseconds and rows
    exporters: dict[str, _Exporter] = field(default_factory=dict)
    successor: str | None = None  # the series that took over where this one ended
    overflowed: bool = False  # it has had more than MOST_EXPORTERS


@dataclass(frozen=True)
class Presence:
    numbers: dict[Source, int]  # of the pane's sources
    covered: dict[int, int]  # by number, the milliseconds that the pane stands for


@dataclass
class Sources:
    series: dict[str, _Series] = field(default_factory=dict)
    count: int = 0
    resampled: int = 0  # times that a sampling rate changed
    unweighed_until: int | None = None  # panes up to this `at` have rows of release 0.1, which read no rates or counts

    def has_successor(self, name: str) -> bool:
        return name in self.series and self.series[name].successor is not None

    @property
    def crowded(self) -> list[str]:
        """The series in which some exporters are taken for one source."""
        return [name for name, s in self.series.items() if s.overflowed and len(s.exporters) >= MOST_EXPORTERS]

    @property
    def named(self) -> dict[int, Source]:
        return {
            exporter.number: Source(name, address)
            for name, series in self.series.items()
            if series.successor is None
            for address, exporter in series.exporters.items()
        }

    def present(self, pane: Pane, step: int) -> Presence:
        presence, clocks = Presence({}, {}), pane.clocks
        for name, group in groupby(pane.totals, key=lambda total: total.source.series):
            totals = list(group)
            series = self._series(name, totals, pane, step)
            rows = sum(total.rows for total in totals)
            covered = _covered(
                series, pane.at - series.last, rows, step, piled_up=clocks.get(name) == "rows" and bool(name)
            )
            if pane.at > series.last:
                for exporter in series.exporters.values():  # an outage of the input is no exporter's silence
                    exporter.last += max(0, pane.at - series.last - covered)
                series.gaps = [*series.gaps[1 - _GAPS_KEPT :], (covered, rows)]
                series.last, series.panes = pane.at, series.panes + 1
            presence.numbers.update(self._numbers(series, totals, pane))
            _drop_departed(series, pane.at)
            presence.covered.update({exporter.number: covered for exporter in series.exporters.values()})
        return presence

    def _series(self, name: str, totals: list[Total], pane: Pane, step: int) -> _Series:
        series = self.series.get(name)
        if series is not None and series.successor is not None:  # it goes on after all, or its name has come round
            successor = self.series.get(series.successor)
            if successor and pane.at <= successor.first + step:  # its last rows, which closed after the other's first
                return series
            if successor and pane.at - series.last < DAY / 2:
                successor.exporters, successor.panes = {}, _HANDOVER_PANES + 1
                series.successor = None
            else:
                series = None
        if series is None:
            self._forget(pane.at)
            series = self.series[name] = _Series(pane.at, pane.at)
            exporter = totals[0].source.exporter
            for other, shared in self.series.items():
                if Source(other, exporter).own_series == name:  # it writes in batches, and has left that series
                    series.panes = _HANDOVER_PANES + 1
                    if exporter in shared.exporters:
                        series.exporters[exporter] = shared.exporters.pop(exporter)
        if series.panes <= _HANDOVER_PANES and (earlier := self._predecessor(name, series, totals, pane, step)):
            earlier.successor, series.panes = name, _HANDOVER_PANES + 1
            series.gaps, series.exporters = list(earlier.gaps), dict(earlier.exporters)
            series.last = earlier.last if series.last == pane.at else series.last
        return series

    def _predecessor(self, name: str, new: _Series, totals: list[Total], pane: Pane, step: int) -> _Series | None:
        """The series that ended where this one began, as flows-8.csv does before flows-9.csv."""
        exporters = {total.source.exporter for total in totals}
        for other, series in self.series.items():
            usual = max((gap for gap, _ in series.gaps), default=DAY // 24)
            if other in pane.clocks or series.successor or not -step <= new.first - series.last <= 2 * usual + step:
                continue
            is_namesake = re.sub(r"\d+", "", other) == re.sub(r"\d+", "", name)
            if (
                series.first < new.first
                and exporters & series.exporters.keys()
                and (is_namesake or pane.at - series.last > usual or new.first - series.last <= step)
            ):
                return series
        return None

    def _numbers(self, series: _Series, totals: list[Total], pane: Pane) -> Iterator[tuple[Source, int]]:
        for total in totals:
            address = total.source.exporter
            if address not in series.exporters and len(series.exporters) >= MOST_EXPORTERS:
                address = ""
                if not series.overflowed:
                    log.warning(
                        "past %d exporters in %s, the others are one source", MOST_EXPORTERS, total.source.series
                    )
                series.overflowed = True
            known = series.exporters.get(address)
            rate = _sampling_rate(total, pane, known.sampling if known else 1)
            if known is not None and self.unweighed_until is not None and known.last <= self.unweighed_until:
                # Its rate is new to us, and no change. But rows that now count as several flows are a new source.
                known.sampling = rate
                known = known if total.flows < _RESAMPLED * total.rows else None
            if known is None or (address == total.source.exporter and not _is_near(rate, known.sampling)):
                if known is not None:
                    self.resampled += 1
                    log.warning("%s now samples 1 in %g, and is learned anew", address or total.source.series, rate)
                known = series.exporters[address] = _Exporter(self.count, rate, pane.at, pane.at)
                self.count += 1
            known.last, known.sampling = max(known.last, pane.at), (7 * known.sampling + rate) / 8
            yield total.source, known.number

    def _forget(self, at: int) -> None:
        latest_last = sorted(self.series.items(), key=lambda entry: entry[1].last)[-MAX_SERIES:]
        self.series = {name: s for name, s in latest_last if at - s.last < (DAY if s.successor else WEEK)}


def _is_near(rate: float, usual: float) -> bool:
    return 1 / _RESAMPLED < rate / usual < _RESAMPLED


def _sampling_rate(total: Total, pane: Pane, usual: float) -> float:
    """Interfaces may be sampled at different rates, so the usual one holds for as long as some row has it."""
    if total.sampling == usual * total.rows:
        return usual
    rates = pane.derived(_sampling_rates).get(total.source) or [total.sampling / total.rows]
    return next((rate for rate in rates if _is_near(rate, usual)), rates[0])


def _sampling_rates(pane: Pane) -> dict[Source, list[float]]:
    """Those of each source, the commonest first."""
    counts = Counter[tuple[Source, float]]()
    for part in pane.parts:
        flows = part.flows
        rates, exporters = flows.number("sampling"), flows.column(EXPORTER)
        pairs, rows = np.unique(rates << 24 | exporters, return_counts=True)
        values = flows.values[pairs & 0xFFFFFF].tolist()
        for value, rate, count in zip(values, (pairs >> 24).tolist(), rows.tolist(), strict=True):
            counts[Source(part.series, exporter_text(value)), rate] += count
    found: dict[Source, list[float]] = {}
    for source, rate in sorted(counts, key=lambda pair: (-counts[pair], pair)):
        found.setdefault(source, []).append(rate)
    return found


def _drop_departed(series: _Series, at: int) -> None:
    """An exporter that falls silent just as another appears has changed its address, or stopped giving it."""
    recent = sum(gap for gap, _ in series.gaps[-2:])
    arrivals = [e.first for e in series.exporters.values() if series.first < e.first >= at - recent]
    is_busy = bool(series.gaps) and series.gaps[-1][1] > _SILENT_ROWS * len(series.exporters) / 3
    series.exporters = {
        address: exporter
        for address, exporter in series.exporters.items()
        if at - exporter.last < WEEK
        if exporter.last == at or not (is_busy and any(0 <= first - exporter.last <= recent / 2 for first in arrivals))
    }


def _covered(series: _Series, gap: int, rows: int, step: int, piled_up: bool) -> int:
    """The time since the series' last pane. After an outage or a backlog that says nothing, and its rows must tell."""
    if gap <= 0 or not series.gaps:
        return max(0, min(gap, DAY))
    lengths = sorted(length for length, _ in series.gaps)
    rate = sum(rows for _, rows in series.gaps) / max(1, sum(lengths))
    is_unusual = gap > 1.5 * lengths[-min(_HABIT, len(lengths))] and gap * rate > _SILENT_ROWS
    if piled_up:
        return round(rows / rate)
    return min(gap, max(step, round(rows / rate))) if is_unusual else gap
