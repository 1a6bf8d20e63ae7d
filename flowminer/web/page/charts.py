"""The geometry of the charts, in percent of the plot, so that they stretch to any screen while their text does not."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from flowminer.web.page.wording import moment

Values = Sequence[float | None]
Spot = tuple[float, float | None]

MOST_TICKS = 5
MOST_HINTS = 24
TICK_SECONDS = (1, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
DAY = 86400


class Line(NamedTuple):
    name: str
    path: str
    area: str


class Mark(NamedTuple):
    at: float
    label: str
    width: float = 0


@dataclass(frozen=True)
class Chart:
    lines: list[Line]
    levels: list[Mark]  # up the side
    ticks: list[Mark]  # along the time
    bands: list[Mark]  # the stretches of incidents
    hints: list[Mark]  # the values under the pointer
    usual: float | None


def _runs(spots: Iterable[Spot]) -> list[list[Spot]]:
    """A missing value is a gap in the line, never a zero."""
    return [list(run) for known, run in groupby(spots, key=lambda spot: spot[1] is not None) if known]


def _trace(run: list[Spot]) -> str:
    # A lone point is drawn as a line of no length, which its round caps turn into a dot.
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in (run if len(run) > 1 else run * 2))


def _line(name: str, spots: Iterable[Spot]) -> Line:
    runs = _runs(spots)
    return Line(name, "".join(map(_trace, runs)), "".join(f"{_trace(run)}V100H{run[0][0]:.1f}Z" for run in runs))


def _ceiling(highest: float) -> float:
    """A round number whose half is round too."""
    if highest <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(highest))
    return next((step * power for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8) if step * power >= highest), 10 * power)


def _scale(values: Sequence[float], logarithmic: bool) -> tuple[Sequence[float], Callable[[float], float]]:
    """The levels to label, and how far up a value stands, from 0 to 1."""
    if not (logarithmic and (positive := [value for value in values if value > 0])):
        top = _ceiling(max(values))
        return (0, top / 2, top), lambda value: value / top
    low = math.floor(math.log10(min(positive)))
    decades = max(math.ceil(math.log10(max(positive))) - low, 1)
    levels = [10.0 ** (low + decade) for decade in range(0, decades + 1, math.ceil(decades / 4))]
    return levels, lambda value: (math.log10(max(value, levels[0])) - low) / decades


def _ticks(first: float, last: float) -> list[tuple[float, str]]:
    least = (last - first) / MOST_TICKS
    step = next((step for step in TICK_SECONDS if step >= least), math.ceil(least / DAY) * DAY)
    return [
        (
            time,
            moment(time, time, step < 60)
            if time % DAY or step < 3600
            else f"{datetime.fromtimestamp(time, UTC):%b %d}",
        )
        for time in range(math.ceil(first / step) * step, math.floor(last) + 1, step)
    ]


def chart(
    times: Sequence[float],
    series: Mapping[str, Values],
    label: Callable[[float], str],
    *,
    usual: float | None = None,
    bands: Iterable[tuple[float, float]] = (),
    gaps: Sequence[tuple[float, float]] = (),
    timed: bool = True,
    logarithmic: bool = False,
) -> Chart | None:
    """None when there is nothing to draw. Without `timed`, the times only give the order. No line crosses a gap."""
    known = [value for values in series.values() for value in values if value is not None]
    if not known:
        return None
    levels, height = _scale([*known, usual or 0], logarithmic)
    first, last = min(times), max(times)

    def across(time: float) -> float:
        return round(min(max((time - first) / (last - first), 0), 1) * 100, 2) if last > first else 100

    def up(value: float) -> float:
        return round(100 - height(value) * 100, 2)

    def hint(index: int) -> str:
        readings = [f"{name} {label(value)}" for name, values in series.items() if (value := values[index]) is not None]
        return "  ".join(([moment(times[index], last)] if timed else []) + readings)

    def spots(values: Values) -> Iterator[Spot]:
        for index, (place, value) in enumerate(zip(places, values, strict=True)):
            if index in after_gaps:
                yield place, None
            yield place, None if value is None else up(value)

    places, after_gaps = [across(time) for time in times], {bisect_right(times, end) for _, end in gaps}
    hinted = range(len(times) - 1, -1, -math.ceil(len(times) / MOST_HINTS))
    reach = round(100 / max(len(hinted) - 1, 1), 2)
    return Chart(
        lines=[_line(name, spots(values)) for name, values in series.items()],
        levels=[Mark(up(value), label(value)) for value in levels],
        ticks=[Mark(across(time), text) for time, text in _ticks(first, last) if timed and 5 <= across(time) <= 95],
        bands=[
            Mark(across(start), "", round(max(across(end) - across(start), 0.3), 2))
            for start, end in bands
            if end > first and start < last
        ],
        hints=[Mark(round(places[index] - reach / 2, 2), hint(index), reach) for index in hinted],
        usual=None if usual is None else up(usual),
    )


def sparkline(values: Values) -> Line:
    """From zero up, so that a steady pattern looks steady."""
    top = max((value for value in values if value), default=1)
    step = 100 / max(len(values) - 1, 1)
    spots = [
        (100 - age * step, None if value is None else 100 - value / top * 90) for age, value in enumerate(values[::-1])
    ]
    return _line("trend", spots[::-1])
