"""Dates, whatever the order of their parts, and what a file's earlier dates tell about the next."""

import calendar
import re
from datetime import date
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from flowminer.errors import InputError
from flowminer.formats.kernels.dates import CLOCK_MARK
from flowminer.schema.times import DAY, HOUR, MINUTE, moment

DAY_FIRST, MONTH_FIRST = 1, 2

_YEARS = range(1970, 2262)  # nanosecond clocks end in 2262
_LEAP_GAP = 8  # the most years between two leap days
_ANCHOR_MOVES = range(30 * DAY + 1, 120 * DAY)  # it follows a file that grows for months, but not one wild date
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_FILLERS = "t at st nd rd th mon tue wed thu fri sat sun".split()  # noqa: SIM905
_HALF_DAYS = {"am": 0, "pm": 12 * HOUR}
_LONGEST = 100  # characters
_OFFSET = re.compile(r"(?<!\d)([+-])(0\d|1[0-4]|\d(?!\d))(?::?([0-5]\d))?(?![\d:])")
_PARTS = re.compile(r"[a-z\d /.,:_\\-]*", re.ASCII)  # JSON may write \/


class Kind(IntEnum):
    """What a cell turned out to be."""

    BAD = 0
    ABSOLUTE = 1
    LOCAL = 2
    TIME_OF_DAY = 3
    FOREIGN_ZONE = 4


class Calendar(NamedTuple):
    """What earlier rows taught. It is stored as a plain tuple, so new members go last. Zero is "nothing yet"."""

    order: int = 0  # DAY_FIRST or MONTH_FIRST
    anchor: int = 0  # a recent date of a file whose dates have no year
    small_numbers: int = 0  # whether they are seconds or a spreadsheet's days
    whole_years: int = 0  # 1 once a date had a year of four digits
    # For the hour that repeats in autumn. Outside it these hold still, since parallel parsing guesses the layout.
    offset: int = 0  # of the zone at the last row, plus a day
    repeated: int = 0  # the last row's time, if it was in that hour

    def of_zone(self) -> "Calendar":
        """The part that holds however dates are spelled."""
        return Calendar(offset=self.offset, repeated=self.repeated)


class Day(NamedTuple):
    kind: Kind = Kind.BAD
    start: int = 0  # to which the time of day is added
    half_day: bool = False  # the time of day is from 1:00 to 12:59, and 12 counts as 0


class _Parts(NamedTuple):
    kind: Kind
    numbers: tuple[int, ...]
    month: int  # if it is named
    shift: int  # ms: the half of the day, less the offset from UTC
    half_day: bool


@lru_cache(maxsize=1 << 12)
def _parts(text: str) -> _Parts | None:
    before, _, after = text.lower().partition(CLOCK_MARK)
    kind, month, shift, half_day = Kind.LOCAL, 0, 0, False
    if offset := _OFFSET.search(after):
        kind, shift = Kind.ABSOLUTE, (int(offset[2]) * HOUR + int(offset[3] or 0) * MINUTE) * -int(f"{offset[1]}1")
        after = f"{after[: offset.start()]} {after[offset.end() :]}"
    whole = re.sub(r"^(\d{4})(\d\d)(\d\d)(?!\d)", r"\1 \2 \3", f"{before} {after}")
    numbers = re.findall(r"\d+", whole)
    if not _PARTS.fullmatch(whole) or any(len(number) not in (1, 2, 4) for number in numbers):
        return None
    for word in re.findall("[a-z]+", whole):
        if word in ("z", "utc", "gmt"):
            kind = Kind.ABSOLUTE
        elif word in _HALF_DAYS:
            shift, half_day = shift + _HALF_DAYS[word], True
        elif word[:3] in _MONTHS and not month:
            month = _MONTHS.index(word[:3]) + 1
        elif word[:3] not in _FILLERS:
            if word in before or not 3 <= len(word) <= 5:
                return None
            kind = kind if kind == Kind.ABSOLUTE else Kind.FOREIGN_ZONE
    return _Parts(kind, tuple(map(int, numbers)), month, shift, half_day)


def read_day(text: str, learnt: Calendar, hint: int) -> tuple[Day, Calendar]:
    """`text` is a cell with CLOCK_MARK for its time of day, and `hint` the file's mtime.

    Raises InputError, with no message, if nothing tells its day from its month.
    """
    if len(text) > _LONGEST or (parts := _parts(text)) is None:
        return Day(), learnt
    kind, numbers, month, shift, half_day = parts
    count, has_clock = len(numbers) + bool(month), CLOCK_MARK in text
    if count == 0 and has_clock and kind == Kind.LOCAL:
        return Day(Kind.TIME_OF_DAY, shift, half_day), learnt
    if count != 3 and not (count == 2 and has_clock):
        return Day(), learnt
    if count == 3 and max(numbers[0], numbers[-1]) >= _YEARS.start:
        learnt = learnt if learnt.whole_years else learnt._replace(whole_years=1)
    elif learnt.whole_years:  # what is left of a date whose row lost its start
        return Day(), learnt
    year, day = numbers[-1], numbers[0]
    if count == 3 and numbers[0] > 99:
        year, month, day = numbers[0], month or numbers[1], numbers[-1]
    elif not month and re.match(r"\D*\d+\.", text):
        month = numbers[1]
    elif not month and count == 2 and f".{CLOCK_MARK}" in text and not learnt.order:  # Argus: 01/09.17:09:04
        month, day = numbers
    elif not month:
        day, month, learnt = _day_and_month(numbers[0], numbers[1], learnt)
    if count == 3:
        midnight = _midnight(year + 2000 * (year < 100), month, day)
    else:
        midnight, learnt = _yearless(month, day, learnt, hint)
    return Day() if midnight is None else Day(kind, midnight + shift, half_day), learnt


def _midnight(year: int, month: int, day: int) -> int | None:
    try:
        return calendar.timegm(date(year, month, day).timetuple()) * 1000 if year in _YEARS else None
    except ValueError:
        return None


def _day_and_month(one: int, other: int, learnt: Calendar) -> tuple[int, int, Calendar]:
    low, high = sorted((one, other))
    if not learnt.order and 1 <= low < high <= 12:
        raise InputError
    if not learnt.order and 1 <= low <= 12 < high <= 31:
        learnt = learnt._replace(order=DAY_FIRST if one > 12 else MONTH_FIRST)
    return (other, one, learnt) if learnt.order == MONTH_FIRST else (one, other, learnt)


def _yearless(month: int, day: int, learnt: Calendar, hint: int) -> tuple[int | None, Calendar]:
    """The first such date is the latest that is not well after the hint. Later ones stay near the earlier ones."""
    anchor = learnt.anchor
    near = moment(anchor or hint).year
    years = range(near - (1 if anchor else _LEAP_GAP), near + 2)
    days = [midnight for year in years if (midnight := _midnight(year, month, day)) is not None]
    if anchor:
        best = min(days, key=lambda midnight: abs(midnight - anchor), default=None)
    else:
        best = max((midnight for midnight in days if midnight <= hint + DAY), default=None)
    moves = best is not None and (not anchor or abs(best - anchor) in _ANCHOR_MOVES)
    return best, learnt._replace(anchor=best or 0) if moves else learnt
