"""From cells to milliseconds since the epoch."""

import time
from datetime import UTC, datetime, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from flowminer.errors import InputError
from flowminer.formats.kernels import dates
from flowminer.formats.kernels.decimals import Notation, parse_numbers
from flowminer.formats.kernels.machine import Spans, Status, Text, one_cell
from flowminer.formats.options import ReadOptions

Calendar: TypeAlias = tuple[int, ...]  # what a file's earlier dates taught: see `dates.ORDER`
NEW_CALENDAR: Calendar = (0, 0, 0, 0)
NO_TIME = -1

_ORDERS = {"day-first": dates.DAY_FIRST, "month-first": dates.MONTH_FIRST}
_QUARTER_HOUR = 900_000  # zones change their offsets only on one


class TimeReader:
    """Reads the time cells of some rows, and learns from them."""

    def __init__(self, options: ReadOptions, calendar: Calendar, year_hint: float) -> None:
        self._zone = options.timezone
        self._hint = int(year_hint * 1000)
        self._learnt = np.array(calendar, np.int64)
        self._given_order = options.date_order is not None
        if options.date_order is not None:
            self._learnt[dates.ORDER] = _ORDERS[options.date_order]

    @property
    def calendar(self) -> Calendar:
        order, *rest = self._learnt.tolist()
        return (0 if self._given_order else order, *rest)

    def read(
        self, text: Text, spans: Spans, skip: Status, days: Spans | None = None, utc: bool = False
    ) -> NDArray[np.int64]:
        """NO_TIME where a cell has none. `days` are the dates of cells that hold only a time of day."""
        kinds, times = self._parse(text, spans, skip)
        if days is not None:
            day_kinds, midnights = self._parse(text, days, (kinds != dates.TIME_OF_DAY).view(np.uint8))
            dated = day_kinds == dates.LOCAL
            times[dated] += midnights[dated] - midnights[dated] % dates.DAY
            kinds[dated] = dates.LOCAL
        valid = (kinds == dates.ABSOLUTE) | (kinds == dates.LOCAL)
        if self._zone != "UTC" and not utc:
            # An abbreviation such as CST means several zones. It is taken for the configured one, if there is one.
            local = (kinds == dates.LOCAL) | (kinds == dates.FOREIGN_ZONE)
            times[local] -= _offsets(times[local], ZoneInfo(self._zone))
            valid |= local
        times[~valid | (times < 0)] = NO_TIME
        return times

    def _parse(self, text: Text, spans: Spans, skip: Status) -> tuple[Status, NDArray[np.int64]]:
        numbers = parse_numbers(text, spans, skip, Notation(decimal_comma=True))
        kinds, times = dates.parse_times(text, spans, skip, numbers, self._learnt, self._hint)
        ambiguous = kinds == dates.AMBIGUOUS
        if ambiguous.any():
            start, end = spans[ambiguous.argmax()]
            raise InputError(
                f"the date {text[start:end].tobytes().decode()[:60]!r} may have its day or its month first: "
                "set date_order to day-first or month-first"
            )
        return kinds, times


def _offsets(local: NDArray[np.int64], zone: ZoneInfo) -> NDArray[np.int64]:
    """A time in the hour that repeats when clocks go back is taken as the earlier one."""
    quarters, rows = np.unique(local // _QUARTER_HOUR, return_inverse=True)
    walls = (datetime.fromtimestamp(quarter * _QUARTER_HOUR // 1000, UTC) for quarter in quarters.tolist())
    offsets = [wall.replace(tzinfo=zone).utcoffset() or timedelta() for wall in walls]
    return np.array([offset // timedelta(milliseconds=1) for offset in offsets], np.int64)[rows]


def parse_time(text: str, options: ReadOptions) -> int:
    """A time that a user typed, in any form that a cell may have."""
    try:
        times = TimeReader(options, NEW_CALENDAR, time.time()).read(*one_cell(text), np.zeros(1, np.uint8))
    except InputError as error:
        raise ValueError(str(error)) from None
    if times[0] == NO_TIME:
        raise ValueError(
            f"{text!r} is not a time: write it like 2026-01-31, 2026-01-31T14:05:00Z or 1769868300 (epoch seconds)"
        )
    return int(times[0])
