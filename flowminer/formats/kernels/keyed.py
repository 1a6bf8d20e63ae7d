"""Kernels that look for column names: as the keys of JSON lines, and in lines that may be headers."""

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
    signed,
    word_at,
)
from flowminer.formats.names import FOLDED, HASH_FACTOR, HASH_MASK, KEY_FOLDED, KEY_START
from flowminer.formats.verdicts import BAD_JSON, FLOW, HEADER, LINE_TOO_LONG, MAX_LINE_BYTES, SKIPPED

UNUSED_KEY, NEW_KEY = -1, -2  # in a table of keys, in place of a slot
MAX_DEPTH = 32

_NEWLINE, _TAB, _SPACE, _QUOTE, _BACKSLASH, _COMMA, _COLON, _HASH, _SEMICOLON, _PIPE = b'\n\t "\\,:#;|'
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _NINE, _TILDE, _EQUALS = b"{}[]9~="
_FIELDS_MARK = int.from_bytes(b"#fields\t", "little")  # starts the header of each of Zeek's logs
_TWO_DASHES = int.from_bytes(b"--", "little")


@inner
def _look_up(table: NDArray[np.int64], digest: int) -> int:
    row = digest & (len(table) - 1)
    while table[np.uint64(row), 0]:
        if table[np.uint64(row), 0] == digest:
            return int(table[np.uint64(row), 1])
        row = (row + 1) & (len(table) - 1)
    return UNUSED_KEY


@inner
def _extend(digest: int, folded: int) -> int:
    return int(digest * HASH_FACTOR + folded) if folded else digest


@inner
def _skip_space(text: Text, at: int) -> int:
    while byte_at(text, at) <= _SPACE and byte_at(text, at) != _NEWLINE:
        at += 1
    return at


@inner
def _string_end(text: Text, at: int) -> int:
    """The closing quote, or else the line's end."""
    while True:
        found = matches(text, at, _QUOTE) | matches(text, at, _BACKSLASH) | matches(text, at, _NEWLINE)
        at += lowest_bit(found)
        if found:
            if byte_at(text, at) != _BACKSLASH:
                return at
            at += 1 if byte_at(text, at + 1) == _NEWLINE else 2


@inner
def _value_end(text: Text, at: int) -> int:
    """Just past a list, number or word; the line's end if it is torn."""
    depth = 0
    while True:
        byte = byte_at(text, at)
        if byte == _NEWLINE or (depth == 0 and (byte <= _QUOTE or byte in (_COMMA, _CLOSE, _OPEN))):
            return at
        if byte == _QUOTE:
            at = _string_end(text, at + 1)
            if byte_at(text, at) == _NEWLINE:
                return at
        depth += (byte == _OPEN_LIST) - (byte == _CLOSE_LIST)
        at += 1


@inner
def _read_object(
    text: Text, at: int, keys: NDArray[np.int64], paths: NDArray[np.int64], spans: NDArray[np.uint32], line: int
) -> int:
    """A nested key's name runs on from its parent's: {"source": {"ip": ...}} is source.ip."""
    if byte_at(text, at) != _OPEN:
        return BAD_JSON
    verdict, depth = FLOW, 0
    at = _skip_space(text, at + 1)
    while True:
        if byte_at(text, at) == _QUOTE:
            end = _string_end(text, at + 1)
            if byte_at(text, end) != _QUOTE:
                return BAD_JSON
            digest = paths[depth]
            for position in range(at + 1, end):
                digest = _extend(digest, KEY_FOLDED[np.uint64(byte_at(text, position))])
            at = _skip_space(text, end + 1)
            if byte_at(text, at) != _COLON:
                return BAD_JSON
            first = _skip_space(text, at + 1)
            if byte_at(text, first) == _OPEN:
                depth += 1
                if depth == MAX_DEPTH:
                    return BAD_JSON
                paths[depth] = digest
                at = _skip_space(text, first + 1)
                continue
            if byte_at(text, first) == _QUOTE:
                last = _string_end(text, first + 1)
                if byte_at(text, last) != _QUOTE:
                    return BAD_JSON
                at = last + 1
                first = _skip_space(text, first + 1)
                while last > first and byte_at(text, last - 1) == _SPACE:
                    last -= 1
            else:
                at = last = _value_end(text, first)
                if last == first:
                    return BAD_JSON
            slot = _look_up(keys, digest & HASH_MASK)
            if slot >= 0:
                spans[slot, line, 0] = first
                spans[slot, line, 1] = last
            elif slot == NEW_KEY:
                verdict = HEADER
            at = _skip_space(text, at)
        while byte_at(text, at) == _CLOSE:
            at = _skip_space(text, at + 1)
            depth -= 1
            if depth < 0:
                if byte_at(text, at) in (_COMMA, _CLOSE_LIST):  # a list may have a record on each line
                    at = _skip_space(text, at + 1)
                return verdict if byte_at(text, at) == _NEWLINE else BAD_JSON
        if byte_at(text, at) != _COMMA:
            return BAD_JSON
        at = _skip_space(text, at + 1)


@njit(cache=True, nogil=True)
def split_json(
    text: Text,
    size: int,
    keys: NDArray[np.int64],
    spans: NDArray[np.uint32],
    starts: NDArray[np.uint32],
    status: Status,
) -> int:
    """Like `split_delimited`. An absent key is an empty cell; a line with a NEW_KEY is a HEADER, and is split too."""
    paths = np.full(MAX_DEPTH, KEY_START)
    at = line = 0
    while at < size and line < len(status):
        starts[line] = end = at
        while not matches(text, end, _NEWLINE):
            end += VECTOR
        end += lowest_bit(matches(text, end, _NEWLINE))
        if word_at(text, at) & 0xFFFFFF == BOM:
            at += 3
        for slot in range(len(spans)):
            spans[slot, line, 0] = spans[slot, line, 1] = 0
        too_long = end - at > MAX_LINE_BYTES
        status[line] = (
            LINE_TOO_LONG if too_long else _read_object(text, _skip_space(text, at), keys, paths, spans, line)
        )
        line += 1
        at = end + 1
    starts[line] = min(at, size)
    return line


@inner
def _repeats(text: Text, at: int, end: int, header: Text) -> bool:
    while end > at and byte_at(text, end - 1) <= _SPACE:
        end -= 1
    if end - at != len(header):
        return False
    same = True
    for offset in range(len(header)):
        same &= byte_at(text, at + offset) == header[offset]
    return same


@njit(cache=True, nogil=True)
def triage(
    text: Text,
    starts: NDArray[np.uint32],
    lines: NDArray[np.int64],
    header: Text,
    names: NDArray[np.int64],
    footers: NDArray[np.int64],
    totals: int,
    found: Status,
) -> None:
    """Tells which of `lines` are SKIPPED, and which name two fields and so may be a HEADER. The rest stay FLOW.

    A footer is known by its first words, digits aside, or by being `totals` whole numbers.
    """
    for index in range(len(lines)):
        at, end = signed(starts[lines[index]]), signed(starts[lines[index] + 1])
        if word_at(text, at) & 0xFFFFFF == BOM:
            at += 3
        if end - at > MAX_LINE_BYTES:
            continue
        if _repeats(text, at, end, header):
            found[index] = SKIPPED
            continue
        lead = _skip_space(text, at)
        lead += byte_at(text, lead) == _QUOTE
        comment = byte_at(text, lead) == _HASH and word_at(text, lead) & 0xFFFFFFFF not in CELL_ERRORS
        comment |= word_at(text, lead) & 0xFFFF == _TWO_DASHES and FOLDED[byte_at(text, lead + 2)] > _NINE  # --END--
        cell = word = opening = named = commas = words = 0
        letters = footer = has_text = False
        integers = True
        for position in range(at, end):
            byte = byte_at(text, position)
            folded = FOLDED[np.uint64(byte)]
            if folded:
                cell, word, has_text = _extend(cell, folded), _extend(word, folded), True
                if byte > _NINE:
                    opening, letters, integers = _extend(opening, folded), True, False
                continue
            has_text |= byte > _TILDE or byte < _TAB
            commas += byte == _COMMA
            integers &= byte == _COMMA or byte <= _SPACE
            ends_cell = byte in (_COMMA, _SEMICOLON, _PIPE, _TAB, _COLON, _EQUALS, _HASH, _NEWLINE)
            if ends_cell or byte == _SPACE:
                if letters:
                    is_name = _look_up(names, word & HASH_MASK) > 0
                    named += is_name or (ends_cell and _look_up(names, cell & HASH_MASK) > 0)
                    footer |= words < 3 and _look_up(footers, opening & HASH_MASK) > 0
                words += word != 0
                word = 0
                if ends_cell:
                    cell, letters = 0, False
        if named >= 2 or (byte_at(text, lead) == _OPEN and named) or word_at(text, at) == _FIELDS_MARK:
            found[index] = HEADER
        elif comment or footer or not has_text or (integers and commas + 1 == totals):
            found[index] = SKIPPED
