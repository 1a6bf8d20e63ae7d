"""Reads plain decimals, such as 443 and 12.5. schema/numbers.py reads every other spelling."""

from typing import Any

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from flowminer.formats.kernels.machine import Spans, Status, Text, byte_at, inner, signed
from flowminer.schema.numbers import Notation

_ZERO, _DOT, _COMMA, _PLUS, _MINUS, _E = b"0.,+-e"
_POWERS = np.array([float(10**power) for power in range(23)])  # all that a float64 holds exactly
_FULL = 10**17  # a mantissa this large has all the digits that a float64 can tell apart
_LONGEST = 40  # bytes
_strtod: Any = types.ExternalFunction("strtod", types.float64(types.voidptr, types.intp))


@inner
def _scale(mantissa: int, exponent: int, scratch: Text) -> float:
    """The float nearest to mantissa x 10^exponent, so that all spellings of a number are one value."""
    while mantissa >= 1 << 53 and mantissa % 10 == 0:
        mantissa //= 10
        exponent += 1
    if mantissa < 1 << 53 and abs(exponent) < len(_POWERS):
        return float(mantissa * _POWERS[exponent] if exponent >= 0 else mantissa / _POWERS[-exponent])
    # Digits and an exponent with no decimal mark read the same in every locale.
    scratch[19], scratch[20], scratch[23] = _E, _MINUS if exponent < 0 else _PLUS, 0
    scratch[21], scratch[22] = _ZERO + abs(exponent) // 10, _ZERO + abs(exponent) % 10
    for position in range(19):
        scratch[18 - position] = _ZERO + mantissa % 10
        mantissa //= 10
    return float(_strtod(scratch.ctypes.data, 0))


@njit(cache=True, nogil=True)
def plain_numbers(text: Text, spans: Spans, skip: Status, notation: Notation) -> NDArray[np.float64]:
    """Each cell's number; NaN where it is skipped, or is not digits with at most one decimal mark."""
    numbers = np.full(len(spans), np.nan)
    scratch = np.empty(32, np.uint8)
    for row in range(len(spans)):
        at, end = signed(spans[row, 0]), signed(spans[row, 1])
        if skip[row] or not 0 < end - at <= _LONGEST:
            continue
        mantissa, exponent, point = 0, notation.shift, end
        for position in range(at, end):
            byte = byte_at(text, position)
            if 0 <= byte - _ZERO <= 9:
                if mantissa < _FULL:
                    mantissa = mantissa * 10 + byte - _ZERO
                else:
                    exponent += 1
            elif (byte == _DOT or byte == _COMMA) and point == end and position > at:  # noqa: SIM109
                point = position
            else:
                break
        else:
            if end - point == 4:  # the mark may stand between thousands
                comma = byte_at(text, point) == _COMMA
                if notation.whole if notation.decimal_comma else comma:
                    continue
            numbers[row] = _scale(mantissa, exponent - max(end - point - 1, 0), scratch)
    return numbers
