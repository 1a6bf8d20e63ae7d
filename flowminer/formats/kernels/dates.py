"""The parts of a time that differ from row to row: its time of day, or its count since the epoch.

What is left of a cell without its time of day is the same for many rows, and formats/dates.py reads it.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.formats.kernels.machine import VECTOR, Spans, Status, Text, byte_at, inner, signed

NO_TIME = -1
CLOCK_MARK = "@"  # stands where the time of day was

_MARK = ord(CLOCK_MARK)
_ZERO, _COLON, _DOT, _COMMA = b"0:.,"
_DATE_DIGITS = 8  # yyyymmdd
_LAST_TIME = 9.2e12  # ms; in 2261, where nanosecond clocks end


@inner
def _digits(text: Text, at: int, end: int) -> tuple[int, int]:
    """The number here, which is wrong past 18 digits, and where it ends."""
    number = 0
    while at < end and 0 <= byte_at(text, at) - _ZERO <= 9:
        number = number * 10 + byte_at(text, at) - _ZERO
        at += 1
    return number, at


@inner
def _clock_start(text: Text, start: int, end: int) -> int:
    """Where h:mm starts, or the hhmm[ss] that follows a whole date; else `end`."""
    at, digits, parts = start, 0, 0
    while at < end:
        number, stop = _digits(text, at, end)
        size = stop - at
        dated = digits == _DATE_DIGITS or parts == 3
        if (1 <= size <= 2 and stop < end and byte_at(text, stop) == _COLON) or (dated and size in (4, 6)):
            return at
        # As milliseconds, yyyymmddhhmm would be in 1976, and yyyymmddhhmmss in the 27th century.
        if at == start and size in (12, 14) and 199 <= number // 10 ** (size - 3) <= 209:
            return at + _DATE_DIGITS
        if size > _DATE_DIGITS:
            break
        at, digits, parts = stop + 1, digits + size, parts + (size > 0)
    return end


@inner
def _clock(text: Text, at: int, end: int) -> tuple[int, int]:
    """The milliseconds of h:mm[:ss[.fff]] or hhmm[ss], or NO_TIME; and where it ends."""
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
            return NO_TIME, stop
    if stop + 1 < end and byte_at(text, stop) in (_DOT, _COMMA):
        stop += 1
        worth = 100
        while stop < end and 0 <= byte_at(text, stop) - _ZERO <= 9:
            fraction += worth * (byte_at(text, stop) - _ZERO)
            worth = 10 if worth == 100 else 1 if worth == 10 else 0
            stop += 1
    valid = hour < 24 and minute < 60 and second <= 60
    return ((hour * 60 + minute) * 60 + second) * 1000 + fraction if valid else NO_TIME, stop


@njit(cache=True, nogil=True)
def cut_clocks(text: Text, spans: Spans, skip: Status) -> tuple[NDArray[np.int64], Text, Spans]:
    """Each cell's time of day or NO_TIME, and what is left of the cells that have one. The others are left empty."""
    size = 2 * VECTOR
    for row in range(len(spans)):
        size += 0 if skip[row] else signed(spans[row, 1]) - signed(spans[row, 0])
    clocks, rest, rest_spans = np.full(len(spans), NO_TIME), np.empty(size, np.uint8), np.zeros_like(spans)
    size = 0
    for row in range(len(spans)):
        start, end = signed(spans[row, 0]), signed(spans[row, 1])
        at = end if skip[row] else _clock_start(text, start, end)
        if at < end:
            clocks[row], stop = _clock(text, at, end)
            rest_spans[row, 0] = size
            for position in range(start, at):
                rest[np.uint64(size + position - start)] = byte_at(text, position)
            size += at - start + 1
            rest[size - 1] = _MARK
            for position in range(stop, end):
                rest[np.uint64(size + position - stop)] = byte_at(text, position)
            size += end - stop
            rest_spans[row, 1] = size
    return clocks, rest, rest_spans


@njit(cache=True, nogil=True)
def epoch_times(numbers: NDArray[np.float64]) -> NDArray[np.int64]:
    """Milliseconds, or NO_TIME. A number's size tells its unit: the ranges do not overlap between 1977 and 2261."""
    times = np.full(len(numbers), NO_TIME)
    for row in range(len(numbers)):
        number = numbers[row]
        micros = number * (1e6 if number < 1e11 else 1e3 if number < 1e14 else 1.0 if number < 1e17 else 1e-3)
        if 0 <= micros < 1000 * _LAST_TIME:
            times[row] = int(micros + 0.5) // 1000
    return times
