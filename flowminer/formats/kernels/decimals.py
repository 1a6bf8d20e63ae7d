"""Reads numbers as programs and spreadsheets write them: 443.0, 0x01bb, 1.2e-3, 12,5, 1,234.5, 12 ms."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from flowminer.formats.kernels.machine import Spans, Status, Text, byte_at, inner, signed, word_at

AMBIGUOUS = -np.inf  # 1,234 where the comma may be either mark
NO_UNIT = 99

_ZERO, _DOT, _COMMA, _SPACE, _APOSTROPHE, _PLUS, _MINUS, _E, _X, _A, _F, _S, _M, _U, _N = b"0., '+-exafsmun"
_POWERS = np.array([float(10**power) for power in range(23)])  # all that a float64 holds exactly
_MAX_DIGITS = 18
_strtod: Any = types.ExternalFunction("strtod", types.float64(types.voidptr, types.intp))


class Notation(NamedTuple):
    whole: bool = False  # a count, so that 1,234 can only be a thousand and more
    decimal_comma: bool = False  # whether the file's delimiter leaves room for one
    shift: int = 0  # a bare number is multiplied by ten to this power
    unit: int = NO_UNIT  # the result's power of ten of a second, if a cell may name its own unit


@inner
def _scale(mantissa: int, exponent: int, scratch: Text) -> float:
    """The float nearest to mantissa x 10^exponent, so that all spellings of a number are one value."""
    while mantissa >= 1 << 53 and mantissa % 10 == 0:
        mantissa //= 10
        exponent += 1
    if mantissa < 1 << 53 and abs(exponent) < len(_POWERS):
        return float(mantissa * _POWERS[exponent] if exponent >= 0 else mantissa / _POWERS[-exponent])
    # Digits and an exponent with no decimal mark read the same in every locale.
    scratch[19], scratch[20], scratch[24] = _E, _MINUS if exponent < 0 else _PLUS, 0
    exponent = min(abs(exponent), 999)
    for position in range(19):
        scratch[18 - position] = _ZERO + mantissa % 10
        mantissa //= 10
    for position in range(3):
        scratch[23 - position] = _ZERO + exponent % 10
        exponent //= 10
    return float(_strtod(scratch.ctypes.data, 0))


@inner
def _hexadecimal(text: Text, at: int, end: int) -> float:
    number = 0.0
    for position in range(at, end):
        byte = byte_at(text, position)
        if 0 <= byte - _ZERO <= 9:
            number = number * 16 + byte - _ZERO
        elif _A <= byte | 0x20 <= _F:
            number = number * 16 + (byte | 0x20) - _A + 10
        else:
            return np.nan
    return number


@inner
def _space_size(text: Text, at: int) -> int:
    """The bytes of a space here, be it plain, no-break (Latin-1 or UTF-8) or narrow; else zero."""
    word = word_at(text, at)
    if word & 0xFF in (_SPACE, 0xA0):
        return 1
    return 2 if word & 0xFFFF == 0xA0C2 else 3 if word & 0xFFFFFF == 0xAF80E2 else 0


@inner
def _unit(text: Text, at: int, end: int) -> int:
    if byte_at(text, end - 1) | 0x20 != _S:
        return NO_UNIT
    if end - at == 1:
        return 0
    prefix = word_at(text, at) & 0xFFFF if end - at == 3 else byte_at(text, at) | 0x20 if end - at == 2 else 0
    return -3 if prefix == _M else -6 if prefix in (_U, 0xB5, 0xB5C2, 0xBCCE) else -9 if prefix == _N else NO_UNIT


@inner
def _any_number(text: Text, at: int, end: int, notation: Notation, scratch: Text) -> float:
    if end - at > 2 and byte_at(text, at) == _ZERO and byte_at(text, at + 1) | 0x20 == _X:
        return _hexadecimal(text, at + 2, end)
    sign = -1.0 if byte_at(text, at) == _MINUS else 1.0
    at += byte_at(text, at) in (_MINUS, _PLUS)
    may_group = byte_at(text, at) != _ZERO
    mantissa = exponent = digits = run = marks = mark = grouping = 0
    while at < end:
        byte = byte_at(text, at)
        size = 1
        if 0 <= byte - _ZERO <= 9:
            if mantissa < 10 ** (_MAX_DIGITS - 1):
                mantissa = mantissa * 10 + byte - _ZERO
            else:
                exponent += 1
            digits += 1
            run += 1
        else:
            if byte not in (_DOT, _COMMA, _APOSTROPHE):
                byte, size = _SPACE, _space_size(text, at)
                if not size or at + size >= end or not 0 <= byte_at(text, at + size) - _ZERO <= 9:
                    break
            may_group &= run == 3 if marks else 1 <= run <= 3
            if marks and (not may_group or (grouping and mark != grouping)):
                return np.nan
            grouping, mark, run = mark, byte, 0
            marks += 1
        at += size
    if not digits:
        return np.nan
    may_group &= run == 3
    # Every mark but the last stands between thousands. So may the last.
    if marks and (mark == grouping or mark in (_SPACE, _APOSTROPHE)):
        if not may_group or (grouping and mark != grouping):
            return np.nan
    elif marks == 1 and may_group and notation.whole and (mark == _COMMA or notation.decimal_comma):
        pass
    elif marks == 1 and may_group and mark == _COMMA and not notation.decimal_comma:
        return AMBIGUOUS
    elif marks:
        exponent -= run

    if at + 1 < end and byte_at(text, at) | 0x20 == _E:
        negative = byte_at(text, at + 1) == _MINUS
        at += 1 + (byte_at(text, at + 1) in (_MINUS, _PLUS))
        first, power = at, 0
        while at < end and 0 <= byte_at(text, at) - _ZERO <= 9:
            power = min(power * 10 + byte_at(text, at) - _ZERO, 9999)
            at += 1
        if at == first:
            return np.nan
        exponent += -power if negative else power
    if at < end:
        at += _space_size(text, at)
    if at < end:
        unit = _unit(text, at, end)
        if unit == NO_UNIT or notation.unit == NO_UNIT:
            return np.nan
        exponent += unit - notation.unit
    else:
        exponent += notation.shift
    number = _scale(mantissa, exponent, scratch)
    return sign * number + 0.0 if number < np.inf else np.nan


@njit(cache=True, nogil=True)
def parse_numbers(text: Text, spans: Spans, skip: Status, notation: Notation) -> NDArray[np.float64]:
    """Each cell's number; NaN where it has none, or is skipped."""
    numbers = np.empty(len(spans), np.float64)
    scratch = np.empty(32, np.uint8)
    for row in range(len(spans)):
        numbers[row] = np.nan
        at, end = signed(spans[row, 0]), signed(spans[row, 1])
        if skip[row] or at == end:
            continue
        mantissa, point = 0, end
        plain = end - at <= _MAX_DIGITS
        for position in range(at, end if plain else at):
            digit = byte_at(text, position) - _ZERO
            if 0 <= digit <= 9:
                mantissa = mantissa * 10 + digit
            elif digit == _DOT - _ZERO and point == end and position > at and not notation.whole:
                point = position
            else:
                plain = False
                break
        if plain:
            numbers[row] = _scale(mantissa, notation.shift - max(end - point - 1, 0), scratch)
        else:
            numbers[row] = _any_number(text, at, end, notation, scratch)
    return numbers
