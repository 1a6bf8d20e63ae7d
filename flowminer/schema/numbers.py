"""Numbers as people and spreadsheets write them: 0x01bb, 1.2e-3, 12,5, 1,234.5, 12 ms, 1.8 M, 00:00:02.5."""

import math
import re
from typing import NamedTuple

AMBIGUOUS = -math.inf  # 1,234 where the comma may be either mark
NO_UNIT = 99
UNIT_EXPONENTS = {"s": 0, "ms": -3, "us": -6, "ns": -9}

# The surrogates are Latin-1's no-break space and micro sign, as `surrogateescape` decodes them.
_SPACES, _MICROS = "\xa0\u202f\udca0", "\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\udcb5"
_PLAINER = str.maketrans(dict.fromkeys(_SPACES, " ") | dict.fromkeys(_MICROS, "u"))
_HEXADECIMAL = re.compile(r"0x[\da-f]{1,32}", re.ASCII)
_NUMBER = re.compile(r"([+-]?)((?:[\d.,]|[' ](?=\d))+)(?:e([+-]?\d{1,4}))? ?([mun]?s)?", re.ASCII)
_SCALED = re.compile(r"(\d{1,4}\.\d) ?([mgt])", re.ASCII)  # a count, as nfdump shortens it
_SCALES = {"m": 6, "g": 9, "t": 12}
_CLOCK = re.compile(r"(?:(\d{1,5}) ?d(?:ays?)? ?)?(\d{1,5}):([0-5]\d):([0-5]\d)(\.\d{1,9})?", re.ASCII)
_GROUPED = re.compile(r"([1-9]\d{0,2}([.,' ])\d{3}((?:\2\d{3})*))((?!\2)[.,]\d*)?")


class Notation(NamedTuple):
    whole: bool = False  # a count, so that 1,234 can only be a thousand and more
    decimal_comma: bool = False  # whether the file's delimiter leaves room for one
    shift: int = 0  # a bare number is multiplied by ten to this power
    unit: int = NO_UNIT  # the result's power of ten of a second, if a cell may name its own unit


def read_number(text: str, notation: Notation) -> float:
    """The nearest float, so that all spellings of a number are one value. NaN if the text is none."""
    text = text.lower() if text.isascii() else text.translate(_PLAINER).lower()
    if (parts := _NUMBER.fullmatch(text)) is None:
        return _not_decimal(text, notation)
    sign, digits, power, unit = parts.groups()
    if unit and notation.unit == NO_UNIT:
        return math.nan
    if grouped := _GROUPED.fullmatch(digits):
        integer, mark, more_groups, fraction = grouped.groups("")
        if more_groups or fraction or mark in "' " or (notation.whole and (mark == "," or notation.decimal_comma)):
            digits = integer.replace(mark, "") + fraction
        elif mark == "," and not notation.decimal_comma:
            return AMBIGUOUS
    exponent = int(power or 0) + (UNIT_EXPONENTS[unit] - notation.unit if unit else notation.shift)
    try:
        number = float(f"{sign}{digits.replace(',', '.')}e{exponent}")
    except ValueError:
        return math.nan
    return number + 0.0 if math.isfinite(number) else math.nan


def _not_decimal(text: str, notation: Notation) -> float:
    if notation.whole and (scaled := _SCALED.fullmatch(text)):
        return float(f"{scaled[1]}e{_SCALES[scaled[2]]}")
    if notation.unit != NO_UNIT and (clock := _CLOCK.fullmatch(text)):
        days, hours, minutes, seconds = map(int, clock.groups("0")[:4])
        return float(f"{((days * 24 + hours) * 60 + minutes) * 60 + seconds}{clock[5] or ''}e{-notation.unit}")
    return float(int(text, 16)) if _HEXADECIMAL.fullmatch(text) else math.nan
