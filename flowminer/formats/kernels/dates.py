"""Reads dates and times of day, whatever the order of their parts."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.formats.kernels.machine import Spans, Status, Text, byte_at, inner, signed, word_at

# What a cell turned out to be.
BAD, ABSOLUTE, LOCAL, TIME_OF_DAY, FOREIGN_ZONE, AMBIGUOUS = range(6)
# What earlier rows taught, as positions in one array. Zero is "nothing yet".
ORDER, ANCHOR, SMALL_NUMBERS, WHOLE_YEARS = range(4)
DAY_FIRST, MONTH_FIRST = 1, 2
DAY = 86_400_000

_SECONDS, _SERIAL_DAYS = 1, 2
_SERIAL_1970, _SERIAL_2000, _SERIAL_2100 = 25569, 36526, 73051  # spreadsheets count days
_LAST_YEAR = 2261  # where nanosecond clocks end
_ZERO, _COLON, _DOT, _COMMA, _SLASH, _PLUS, _MINUS, _SPACE, _A, _Z, _UNDERSCORE, _BACKSLASH = b"0:.,/+- az_\\"


def _packed(words: str) -> tuple[int, ...]:
    return tuple(int.from_bytes(word.encode()) for word in words.split())


_MONTHS = _packed("jan feb mar apr may jun jul aug sep oct nov dec")
_FILLERS = _packed("t at st nd rd th mon tue wed thu fri sat sun")
_UTC = _packed("z utc gmt")
_AM, _PM = _packed("am pm")


@inner
def _midnight(year: int, month: int, day: int) -> int:
    """Milliseconds since the epoch; negative if there is no such day since then."""
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    length = 28 + leap if month == 2 else 30 + (month + month // 8) % 2
    if not (1 <= month <= 12 and 1 <= day <= length and 1970 <= year <= _LAST_YEAR):
        return -1
    year -= month <= 2  # years that start in March have their leap day last
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day
    return (days - 719469) * DAY


@inner
def _yearless(month: int, day: int, learnt: NDArray[np.int64], hint: int) -> int:
    """The first such date is the latest that is not well after the hint. Later ones stay near the earlier ones."""
    anchor = learnt[ANCHOR]
    near = 1970 + int((anchor or hint) / (365.2425 * DAY))
    best = -1
    for year in range(near - (1 if anchor else 8), near + 2):
        midnight = _midnight(year, month, day)
        if midnight >= 0 and (abs(midnight - anchor) < abs(best - anchor) if anchor else midnight <= hint + DAY):
            best = midnight
    # The anchor follows a file that grows for months, but not one wild date.
    if best >= 0 and (not anchor or 30 * DAY < abs(best - anchor) < 120 * DAY):
        learnt[ANCHOR] = best
    return best


@inner
def _digits(text: Text, at: int, end: int) -> tuple[int, int]:
    """The number here, and where it ends."""
    number = 0
    while at < end and 0 <= byte_at(text, at) - _ZERO <= 9:
        number = min(number * 10 + byte_at(text, at) - _ZERO, 10**17)
        at += 1
    return number, at


@inner
def _clock(text: Text, at: int, end: int) -> tuple[int, int]:
    """The milliseconds of h:mm[:ss[.fff]] or hhmm[ss], negative if it is none; and where it ends."""
    hour, stop = _digits(text, at, end)
    minute = second = fraction = 0
    if stop - at == 6:
        hour, minute, second = hour // 10000, hour // 100 % 100, hour % 100
    elif stop - at == 4:
        hour, minute = hour // 100, hour % 100
    else:
        at = stop + 1
        minute, stop = _digits(text, at, end)
        if stop - at == 2 and stop < end and byte_at(text, stop) == _COLON:
            at = stop + 1
            second, stop = _digits(text, at, end)
        if stop - at != 2:
            return -1, stop
    if stop + 1 < end and byte_at(text, stop) in (_DOT, _COMMA):
        stop += 1
        worth = 100
        while stop < end and 0 <= byte_at(text, stop) - _ZERO <= 9:
            fraction += worth * (byte_at(text, stop) - _ZERO)
            worth = 10 if worth == 100 else 1 if worth == 10 else 0
            stop += 1
    valid = hour < 24 and minute < 60 and second <= 60
    return ((hour * 60 + minute) * 60 + second) * 1000 + fraction if valid else -1, stop


@inner
def _day_and_month(one: int, other: int, learnt: NDArray[np.int64]) -> tuple[int, int]:
    """Zeros if nothing tells which is which."""
    if not learnt[ORDER] and 1 <= min(one, other) <= 12 < max(one, other) <= 31:
        learnt[ORDER] = DAY_FIRST if one > 12 else MONTH_FIRST
    if not 1 <= min(one, other) <= max(one, other) <= 31:
        return -1, -1
    if not learnt[ORDER] and one != other and max(one, other) <= 12:
        return 0, 0
    return (other, one) if learnt[ORDER] == MONTH_FIRST else (one, other)


@inner
def _date(
    text: Text, at: int, end: int, learnt: NDArray[np.int64], hint: int, parts: NDArray[np.int64]
) -> tuple[int, int]:
    """(kind, milliseconds)."""
    count = month = offset = half_day = separator = before_clock = 0
    kind, clock = LOCAL, -1
    while at < end:
        byte = byte_at(text, at)
        if 0 <= byte - _ZERO <= 9:
            number, stop = _digits(text, at, end)
            if clock < 0 and (count == 3 or (stop < end and byte_at(text, stop) == _COLON and stop - at <= 2)):
                if count == 3 and stop - at not in (4, 6) and byte_at(text, stop) != _COLON:
                    return BAD, 0
                before_clock = byte_at(text, at - 1) if count else 0
                clock, stop = _clock(text, at, end)
                if clock < 0:
                    return BAD, 0
            elif count == 0 and stop - at == 8:
                parts[0], parts[1], parts[2], count = number // 10000, number // 100 % 100, number % 100, 3
            elif count == 3 or stop - at not in (1, 2, 4):
                return BAD, 0
            else:
                separator = separator if count else byte_at(text, stop)
                parts[count] = number
                count += 1
            at = stop
        elif _A <= byte | 0x20 <= _Z:
            word = size = 0
            while at < end and _A <= byte_at(text, at) | 0x20 <= _Z:
                word = word << 8 | byte_at(text, at) | 0x20 if size < 3 else word
                size += 1
                at += 1
            if word in _UTC:
                kind = ABSOLUTE
            elif word in (_AM, _PM):
                half_day = word
            elif word in _MONTHS and not month:
                while _MONTHS[month] != word:
                    month += 1
                month += 1
            elif word not in _FILLERS:
                if clock < 0 or not 3 <= size <= 5:
                    return BAD, 0
                kind = ABSOLUTE if kind == ABSOLUTE else FOREIGN_ZONE
        elif clock >= 0 and byte in (_PLUS, _MINUS):
            hours, stop = _digits(text, at + 1, end)
            size, minutes = stop - at - 1, 0
            if size == 4:
                hours, minutes = hours // 100, hours % 100
            elif stop < end and byte_at(text, stop) == _COLON:
                minutes, stop = _digits(text, stop + 1, end)
            if size not in (1, 2, 4) or hours > 14 or minutes > 59:
                return BAD, 0
            kind, offset, at = ABSOLUTE, (hours * 60 + minutes) * (60_000 if byte == _PLUS else -60_000), stop
        elif byte in (_SPACE, _MINUS, _SLASH, _DOT, _COMMA, _COLON, _UNDERSCORE, _BACKSLASH):  # JSON may write \/
            at += 1
        else:
            return BAD, 0

    if half_day:
        if not 3_600_000 <= clock < 13 * 3_600_000:
            return BAD, 0
        clock = clock % (DAY // 2) + (DAY // 2 if half_day == _PM else 0)
    if count == 0 and not month and clock >= 0 and kind == LOCAL:
        return TIME_OF_DAY, clock
    has_year = count + (month > 0) == 3
    if not has_year and (count + (month > 0) != 2 or clock < 0):
        return BAD, 0
    year, day = parts[count - 1], parts[0]
    if has_year and max(year, parts[0]) >= 1970:
        learnt[WHOLE_YEARS] = 1
    elif learnt[WHOLE_YEARS]:  # what is left of a date whose row lost its start
        return BAD, 0
    if has_year and parts[0] > 99:
        year, month, day = parts[0], month or parts[1], parts[count - 1]
    elif not month:
        if separator == _DOT:
            month = parts[1]
        elif before_clock == _DOT and not has_year and not learnt[ORDER]:  # Argus: 01/09.17:09:04
            month, day = parts[0], parts[1]
        else:
            day, month = _day_and_month(parts[0], parts[1], learnt)
            if day == 0:
                return AMBIGUOUS, 0
    midnight = _midnight(year + 2000 * (year < 100), month, day) if has_year else _yearless(month, day, learnt, hint)
    return kind if midnight >= 0 else BAD, midnight + max(clock, 0) - offset


@inner
def _epoch(number: float, learnt: NDArray[np.int64]) -> tuple[int, int]:
    """A number's size tells its unit: the ranges do not overlap between 1977 and 2261."""
    if not 0 <= number < 9.2e18:
        return BAD, 0
    if number < 1e6:
        # Seconds since a capture began start near zero, and a spreadsheet's days do not.
        if number and not learnt[SMALL_NUMBERS]:
            learnt[SMALL_NUMBERS] = _SERIAL_DAYS if _SERIAL_2000 <= number < _SERIAL_2100 else _SECONDS
        if learnt[SMALL_NUMBERS] == _SERIAL_DAYS:
            return LOCAL if _SERIAL_1970 <= number < _SERIAL_2100 else BAD, int((number - _SERIAL_1970) * DAY + 0.5)
    if 1.99e11 < number < 2.1e11:  # yyyymmddhhmm; as milliseconds, this would be 1976
        number *= 100
    if 1.99e13 < number < 2.1e13:  # yyyymmddhhmmss; as milliseconds, this would be the 27th century
        day, clock = int(number) // 10**6, int(number) % 10**6
        midnight = _midnight(day // 10000, day // 100 % 100, day % 100)
        seconds = clock // 10000 * 3600 + clock // 100 % 100 * 60 + clock % 100
        return LOCAL if midnight >= 0 else BAD, midnight + seconds * 1000
    scale = 1e6 if number < 1e11 else 1e3 if number < 1e14 else 1.0 if number < 1e17 else 1e-3
    milliseconds = int(number * scale + 0.5) // 1000
    return ABSOLUTE if milliseconds < 9.2e12 else BAD, milliseconds


@njit(cache=True, nogil=True)
def parse_times(
    text: Text, spans: Spans, skip: Status, numbers: NDArray[np.float64], learnt: NDArray[np.int64], hint: int
) -> tuple[Status, NDArray[np.int64]]:
    """Each cell's kind and milliseconds. Rows are read in order, and add to what is `learnt`."""
    kinds = np.empty(len(spans), np.uint8)
    times = np.empty(len(spans), np.int64)
    parts = np.empty(3, np.int64)
    known_head = known_tail = known_day = -1  # the last yyyy-mm-dd and its separator: most rows repeat it
    for row in range(len(spans)):
        kinds[row], times[row] = BAD, 0
        at, end = signed(spans[row, 0]), signed(spans[row, 1])
        if skip[row]:
            continue
        number = numbers[row]
        if not np.isnan(number) and not (end - at == 8 and 19_700_101 <= number < 21_000_000):
            kinds[row], times[row] = _epoch(number, learnt)
            continue
        head, tail = word_at(text, at), word_at(text, at + 8) & 0xFF0000FFFFFF
        iso = end - at >= 16 and tail >> 40 == _COLON and _digits(text, at, end)[1] == at + 4
        if iso and head == known_head and tail == known_tail:
            clock, stop = _clock(text, at + 11, end)
            if clock >= 0 and (stop == end or (stop + 1 == end and byte_at(text, stop) | 0x20 == _Z)):
                kinds[row], times[row] = LOCAL if stop == end else ABSOLUTE, known_day + clock
                continue
        kinds[row], times[row] = _date(text, at, end, learnt, hint, parts)
        if iso and (head != known_head or tail != known_tail) and not 0 <= byte_at(text, at + 10) - _ZERO <= 9:
            kind, midnight = _date(text, at, at + 11, learnt, hint, parts)
            if kind == LOCAL:
                known_head, known_tail, known_day = head, tail, midnight
    return kinds, times
