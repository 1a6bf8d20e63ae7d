"""From cells to milliseconds since the epoch."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from flowminer.errors import InputError
from flowminer.formats import zones
from flowminer.formats.cells import Cells, TextCells
from flowminer.formats.dates import DAY_FIRST, MONTH_FIRST, Calendar, Day, Kind, read_day
from flowminer.formats.kernels.cells import run_starts
from flowminer.formats.kernels.dates import NO_TIME, cut_clocks, epoch_times
from flowminer.formats.kernels.machine import Status, one_cell
from flowminer.formats.options import ReadOptions
from flowminer.formats.zones import Times
from flowminer.schema.numbers import Notation
from flowminer.schema.times import DAY, HOUR

_ORDERS = {"day-first": DAY_FIRST, "month-first": MONTH_FIRST}
_SMALL = 1e6  # a number below this is no time since the epoch
_SECONDS, _SERIAL_DAYS = 1, 2
_SERIAL_1970, _SERIAL_2000, _SERIAL_2100 = 25569, 36526, 73051  # spreadsheets count days
_FIRST_DATE, _LAST_DATE = 1970_01_01, 2099_12_31  # as numbers


class TimeReader:
    """Reads the time cells of some rows, and learns from them."""

    def __init__(self, options: ReadOptions, calendar: Sequence[int], modified: float) -> None:
        self._zone = None if options.timezone == "UTC" else ZoneInfo(options.timezone)
        self._modified = int(modified * 1000)
        self._learnt = Calendar(*calendar)
        self._given_order = options.date_order is not None
        self._strict = True
        if options.date_order is not None:
            self._learnt = self._learnt._replace(order=_ORDERS[options.date_order])

    @property
    def calendar(self) -> tuple[int, ...]:
        return tuple(self._learnt._replace(order=0) if self._given_order else self._learnt)

    def lenient(self) -> "TimeReader":
        """For a column that rows can do without: it teaches this reader nothing, and refuses no file."""
        reader = copy(self)
        reader._strict = False
        return reader

    def read(self, cells: Cells, skip: Status, days: Cells | None = None, utc: bool = False) -> tuple[Times, Times]:
        """Each cell's time or NO_TIME; and how much later it may also be, in the hour that repeats.

        `days` are the dates of cells that hold only a time of day.
        """
        kinds, times = self._parse(cells, skip)
        if days is not None:
            day_kinds, midnights = self._parse(days, (kinds != Kind.TIME_OF_DAY.value).view(np.uint8))
            dated = day_kinds == Kind.LOCAL.value
            times[dated] += midnights[dated] - midnights[dated] % DAY
            kinds[dated] = Kind.LOCAL
        valid, repeats = (kinds == Kind.ABSOLUTE.value) | (kinds == Kind.LOCAL.value), np.zeros(len(times), np.int64)
        if self._zone is not None and not utc:
            # An abbreviation such as CST means several zones. It is taken for the configured one, if there is one.
            local = (kinds == Kind.LOCAL.value) | (kinds == Kind.FOREIGN_ZONE.value)
            times[local], repeats[local] = zones.readings(times[local], self._zone)
            valid |= local
        times[~valid | (times < 0)] = NO_TIME
        return times, repeats

    def settle(self, times: Times, repeats: Times) -> None:
        """Chooses among the readings of rows' times."""
        if self._zone is not None and (real := times >= DAY).any():
            times[real], self._learnt = zones.settle(
                times[real], repeats[real], self._zone, self._learnt, self._modified
            )

    def _parse(self, cells: Cells, skip: Status) -> tuple[Status, Times]:
        if (typed := cells.datetimes(skip)) is not None:
            return typed
        if not isinstance(cells, TextCells):
            return self._counted(cells, skip)
        # The busier a file is, the more often a row has the time of the one before.
        starts = run_starts(cells.text, cells.spans, skip)
        if 2 * len(starts) > len(cells):
            return self._parse_text(cells, skip)
        kinds, times = self._parse_text(replace(cells, spans=cells.spans.take(starts, axis=0)), skip[starts])
        lengths = np.diff(starts, append=len(cells))
        return kinds.repeat(lengths), times.repeat(lengths)

    def _parse_text(self, cells: TextCells, skip: Status) -> tuple[Status, Times]:
        clocks, text, spans = cut_clocks(cells.text, cells.spans, skip)
        clocked = clocks != NO_TIME
        kinds, times = self._counted(cells, skip | clocked)
        if clocked.any():
            self._add_days(TextCells(text, spans), cells, clocked, clocks, kinds, times)
        return kinds, times

    def _counted(self, cells: Cells, skip: Status) -> tuple[Status, Times]:
        """Of cells with no time of day: numbers, and bare dates."""
        if skip.all():
            return np.zeros(len(skip), np.uint8), np.zeros(len(skip), np.int64)
        numbers = cells.numbers(skip, Notation(decimal_comma=True))
        dates = (np.isnan(numbers) & (skip == 0)) | ((numbers >= _FIRST_DATE) & (numbers <= _LAST_DATE))
        dates[dates] = ~(numbers[dates] % 1 > 0)
        times = epoch_times(numbers)
        kinds = (times != NO_TIME) * np.uint8(Kind.ABSOLUTE)
        if (small := (numbers >= 0) & (numbers < _SMALL)).any():
            self._read_serial_days(numbers, small, kinds, times)
        if dates.any():
            written = cells.written()
            self._add_days(written, written, dates, np.zeros(len(times), np.int64), kinds, times)
        return kinds, times

    def _read_serial_days(
        self, numbers: NDArray[np.float64], small: NDArray[np.bool_], kinds: Status, times: Times
    ) -> None:
        """Seconds since a capture began start near zero, and a spreadsheet's days do not."""
        if not self._learnt.small_numbers and len(telling := numbers[small & (numbers > 0)]):
            serial = _SERIAL_2000 <= telling[0] < _SERIAL_2100
            self._learnt = self._learnt._replace(small_numbers=_SERIAL_DAYS if serial else _SECONDS)
        if self._learnt.small_numbers == _SERIAL_DAYS:
            days = numbers[small]
            kinds[small] = np.where((days >= _SERIAL_1970) & (days < _SERIAL_2100), Kind.LOCAL, Kind.BAD)
            times[small] = (days - _SERIAL_1970) * DAY + 0.5

    def _add_days(
        self, days: TextCells, whole: TextCells, rows: NDArray[np.bool_], clocks: Times, kinds: Status, times: Times
    ) -> None:
        """Fills in these rows from their days and times of day. Each distinct day is read once."""
        codes = np.empty(len(rows), np.int32)
        texts = days.distinct((~rows).view(np.uint8), codes).strings()
        chosen = slice(None) if rows.all() else rows
        codes, clocks = codes[chosen], clocks[chosen]
        found, settled = self._days(texts, whole, rows, codes)
        if not settled:  # a day may then read differently further down, so each run of rows is read in its turn
            firsts = np.diff(codes, prepend=-1) != 0
            texts, codes = [texts[code] for code in codes[firsts].tolist()], firsts.cumsum(dtype=np.int32) - 1
            found, _ = self._days(texts, whole, rows, codes, keep=True)
        day_kinds, starts, half_days = np.array(found, np.int64).T
        kinds[chosen] = day_kinds.astype(np.uint8)[codes]
        if half_days.any():
            halved = half_days.astype(np.bool_)[codes]
            kinds[chosen] *= ~halved | ((clocks >= HOUR) & (clocks < 13 * HOUR))
            clocks = np.where(halved, clocks % (12 * HOUR), clocks)
        times[chosen] = starts[codes] + clocks

    def _days(
        self, texts: list[str], whole: TextCells, rows: NDArray[np.bool_], codes: NDArray[np.int32], keep: bool = False
    ) -> tuple[list[Day], bool]:
        """The days, and whether only the first taught anything. If not, what they taught is kept only if asked."""
        found, learnt, settled = [], self._learnt, True
        for code, text in enumerate(texts):
            try:
                day, taught = read_day(text, learnt, self._modified)
            except InputError:
                if self._strict:
                    (cell,) = TextCells(whole.text, whole.spans[rows][codes == code][:1]).strings()
                    raise InputError(
                        f"the date {cell[:60]!r} may have its day or its month first: "
                        "set date_order to day-first or month-first"
                    ) from None
                day, taught = Day(), learnt
            settled &= not code or taught == learnt
            learnt = taught
            found.append(day)
        if settled or keep:
            self._learnt = learnt
        return found, settled


def parse_time(text: str, options: ReadOptions) -> int:
    """A time that a user typed, in any form that a cell may have."""
    try:
        times, _ = TimeReader(options, (), time.time()).read(TextCells(*one_cell(text)), np.zeros(1, np.uint8))
    except InputError as error:
        raise ValueError(str(error)) from None
    if times[0] == NO_TIME:
        raise ValueError(
            f"{text!r} is not a time: write it like 2026-01-31, 2026-01-31T14:05:00Z or 1769868300 (epoch seconds)"
        )
    return int(times[0])
