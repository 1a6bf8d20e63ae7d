"""Splits delimited lines into the spans of the wanted cells. A quote never reaches past its line."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.formats.kernels.machine import (
    BOM,
    CELL_ERRORS,
    VECTOR,
    Status,
    Text,
    byte_at,
    inner,
    lowest_bit,
    matches,
    word_at,
)
from flowminer.formats.verdicts import (
    BAD_QUOTE,
    FLOW,
    LINE_TOO_LONG,
    MAX_COLUMNS,
    MAX_LINE_BYTES,
    SKIPPED,
    TOO_FEW_COLUMNS,
    TOO_MANY_COLUMNS,
)

_NEWLINE, _RETURN, _TAB, _SPACE, _QUOTE, _HASH = b'\n\r\t "#'
_UTF8_LEAD, _NO_BREAK = b"\xc2\xa0"


@inner
def _is_padding(byte: int) -> bool:
    return byte <= _SPACE and (byte == _SPACE or byte == _RETURN or byte == _TAB)  # noqa: SIM109


@inner
def _may_be_wrapped(text: Text, first: int, last: int) -> bool:
    return not (_QUOTE < byte_at(text, first) < _NO_BREAK and _QUOTE < byte_at(text, last - 1) < _NO_BREAK)


@inner
def _trim(text: Text, first: int, last: int) -> tuple[int, int]:
    """Drops padding and no-break spaces, in UTF-8 or Latin-1. Their bytes also occur inside other characters."""
    while first < last:
        byte = byte_at(text, first)
        if not (
            _is_padding(byte) or byte == _NO_BREAK or (byte == _UTF8_LEAD and byte_at(text, first + 1) == _NO_BREAK)
        ):
            break
        first += 1
    while first < last:
        byte, before = byte_at(text, last - 1), byte_at(text, last - 2) if last - first > 1 else 0
        if byte == _NO_BREAK and before == _UTF8_LEAD:
            last -= 1
        elif not (_is_padding(byte) or (byte == _NO_BREAK and before < 0x80)):
            break
        last -= 1
    return first, last


@inner
def _find(text: Text, at: int, byte: int) -> int:
    """The next `byte`, or else the line's end."""
    while True:
        found = matches(text, at, byte) | matches(text, at, _NEWLINE)
        if found:
            return int(at + lowest_bit(found))
        at += VECTOR


@inner
def _cut_carefully(text: Text, at: int, end: int, delimiter: int, cuts: NDArray[np.int64]) -> tuple[int, bool]:
    """Cuts a line that has quotes or is aligned with spaces. Gives its cells, and whether its quotes closed."""
    cells = 0
    while cells <= MAX_COLUMNS:
        while _is_padding(byte_at(text, at)) and (delimiter == _SPACE or byte_at(text, at) != delimiter):
            at += 1
        if at == end and delimiter == _SPACE:
            break
        cells += 1
        if byte_at(text, at) == _QUOTE:
            while byte_at(text, at) == _QUOTE:
                at = _find(text, at + 1, _QUOTE) + 1
                if at > end:
                    cuts[cells] = end
                    return cells, False
        if byte_at(text, at) != delimiter:
            at = _find(text, at, delimiter)
        cuts[cells] = at
        if at == end:
            break
        at += 1
    return cells, True


@inner
def _only_empty_cells(text: Text, at: int, end: int, delimiter: int) -> bool:
    for position in range(at, end):
        byte = byte_at(text, position)
        if byte != delimiter and byte != _QUOTE and not _is_padding(byte):
            return False
    return True


@njit(cache=True, nogil=True)
def split_delimited(
    text: Text,
    size: int,
    delimiter: int,
    least: int,
    most: int,
    last_needed: int,
    comments: bool,
    wanted: NDArray[np.int64],
    spans: NDArray[np.uint32],
    starts: NDArray[np.uint32],
    status: Status,
) -> int:
    """Fills `spans[slot, line]`, `starts` and `status` until the text or the room ends; gives the count of lines.

    A row has from `least` to `most` cells, and then only empty ones. `wanted` is each slot's column.
    """
    cuts = np.empty(MAX_COLUMNS + 2 * VECTOR, np.int64)  # cell n lies between cuts n and n + 1
    at = line = 0
    while at < size and line < len(status):
        starts[line] = at
        if word_at(text, at) & 0xFFFFFF == BOM:
            at += 3
        cuts[0] = at - 1
        cells = quotes = 0
        end = at
        while True:
            newlines = matches(text, end, _NEWLINE)
            inside = (newlines - 1) & ~newlines
            quotes |= matches(text, end, _QUOTE) & inside
            found = matches(text, end, delimiter) & inside
            if cells <= MAX_COLUMNS and not quotes and delimiter != _SPACE:
                while found:
                    cells += 1
                    cuts[np.uint64(cells)] = end + lowest_bit(found)
                    found &= found - 1
            end += lowest_bit(newlines)
            if newlines:
                break
        cells += 1
        cuts[np.uint64(cells)] = end
        closed = True
        if quotes or delimiter == _SPACE:
            cells, closed = _cut_carefully(text, at, end, delimiter, cuts)

        verdict = FLOW
        if end - at > MAX_LINE_BYTES:
            verdict = LINE_TOO_LONG
        elif comments and byte_at(text, at) == _HASH and word_at(text, at) & 0xFFFFFFFF not in CELL_ERRORS:
            verdict = SKIPPED
        elif not closed and (cells != most or cells == last_needed + 1):
            # A last cell that is not needed may be a note of several lines, and the row is whole without it.
            verdict = BAD_QUOTE
        elif cells < least:
            verdict = TOO_FEW_COLUMNS
        elif cells > most and not _only_empty_cells(text, cuts[most], end, delimiter):
            verdict = TOO_MANY_COLUMNS
        else:
            for slot in range(len(wanted)):
                column = wanted[slot]
                first, last = cuts[np.uint64(column)] + 1, cuts[np.uint64(column + 1)]
                if not closed and column + 1 == cells:
                    last = first
                elif _may_be_wrapped(text, first, last):
                    first, last = _trim(text, first, last)
                    if last - first > 1 and byte_at(text, first) == byte_at(text, last - 1) == _QUOTE:
                        first, last = first + 1, last - 1
                        if _may_be_wrapped(text, first, last):
                            first, last = _trim(text, first, last)
                spans[slot, np.uint64(line), 0] = first
                spans[slot, np.uint64(line), 1] = last
        status[line] = verdict
        line += 1
        at = end + 1
    starts[line] = min(at, size)
    return line
