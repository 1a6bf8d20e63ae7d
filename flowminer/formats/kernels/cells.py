"""Kernels on cells as plain bytes: which are equal, which say that there is no value, which are words."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.formats.kernels.machine import Spans, Status, Text, byte_at, inner, prefetch, signed, word_at
from flowminer.schema.parsing import NO_VALUE

_AHEAD = 128
_MIX = 0x2545F4914F6CDD1D
# For each size of cell, masks for the bytes of its first two words. The second leaves a byte for the size.
_KEEP = np.array(
    [[(1 << 8 * min(size, 8)) - 1, (1 << 8 * min(max(size - 8, 0), 7)) - 1] for size in range(17)], np.uint64
).view(np.int64)
_NO_VALUE = np.array([int.from_bytes(word.encode(), "little") for word in NO_VALUE], np.int64)
_UPPER_A, _UPPER_Z, _LOWER_A, _LOWER_Z, _ZERO, _NINE, _COMMA, _DOT = b"AZaz09,."
_NAME_SIGNS = tuple(b"-_./+")


@inner
def _same_tail(text: Text, one: int, other: int, size: int) -> bool:
    differ = word_at(text, one + size - 8) ^ word_at(text, other + size - 8)
    for offset in range(8, size - 8, 8):
        differ |= word_at(text, one + offset) ^ word_at(text, other + offset)
    return bool(differ == 0)


@njit(cache=True, nogil=True)
def run_starts(text: Text, spans: Spans, skip: Status) -> NDArray[np.intp]:
    """The rows whose cell may differ from the one before. Cells of under 8 bytes are not compared."""
    starts, count, before, size_before = np.empty(len(spans), np.intp), 0, 0, 0
    for row in range(len(spans)):
        start, size = signed(spans[row, 0]), 0 if skip[row] else signed(spans[row, 1]) - signed(spans[row, 0])
        starts[count] = row
        count += not (
            8 <= size == size_before
            and word_at(text, start) == word_at(text, before)
            and _same_tail(text, start, before, size)
        )
        before, size_before = start, size
    return starts[:count]


@njit(cache=True, nogil=True)
def intern(text: Text, spans: Spans, skip: Status, codes: NDArray[np.int32], seed: int) -> Spans:
    """Numbers the distinct cells in order of appearance, and gives their spans. A skipped row gets -1."""
    bits = 4
    while 1 << bits < 2 * len(spans):
        bits += 1
    mask = (1 << bits) - 1
    table = np.zeros(1 << bits, np.int32)  # a code plus one
    heads = np.empty((len(spans), 2), np.int64)
    distinct = np.empty((len(spans), 2), np.uint32)
    ahead = np.empty((_AHEAD, 3), np.int64)
    count = 0
    for first in range(0, len(spans), _AHEAD):
        rows = min(_AHEAD, len(spans) - first)
        # Hashing some rows before probing for any lets their cache misses overlap.
        for index in range(rows):
            row = np.uint64(first + index)
            start = 0 if skip[row] else signed(spans[row, 0])
            size = 0 if skip[row] else signed(spans[row, 1]) - start
            # Up to 15 bytes, these two words are the whole cell and its size.
            short = min(size, 16)
            head = word_at(text, start) & _KEEP[np.uint64(short), 0]
            rest = word_at(text, start + 8) & _KEEP[np.uint64(short), 1] | short << 56
            digest = (head ^ seed) * _MIX
            digest = (digest ^ digest >> 32 ^ rest) * _MIX
            if size > 15:
                for offset in range(15, size, 8):
                    digest = (digest ^ digest >> 32 ^ word_at(text, start + min(offset, size - 8))) * _MIX
            slot = digest >> (64 - bits) & mask
            prefetch(table, slot)
            ahead[index, 0], ahead[index, 1], ahead[index, 2] = head, rest, slot
        for index in range(rows):
            row = np.uint64(first + index)
            if skip[row]:
                codes[row] = -1
                continue
            head, rest, slot = ahead[index, 0], ahead[index, 1], ahead[index, 2]
            while True:
                code = signed(table[np.uint64(slot)]) - 1
                if code < 0:
                    code = count
                    count += 1
                    table[np.uint64(slot)] = count
                    heads[np.uint64(code), 0], heads[np.uint64(code), 1] = head, rest
                    distinct[np.uint64(code), 0], distinct[np.uint64(code), 1] = spans[row, 0], spans[row, 1]
                    break
                if heads[np.uint64(code), 0] == head and heads[np.uint64(code), 1] == rest:
                    if rest >> 56 <= 15:
                        break
                    start, other = signed(spans[row, 0]), signed(distinct[code, 0])
                    size = spans[row, 1] - start
                    if distinct[code, 1] - other == size and _same_tail(text, start, other, size):
                        break
                slot = (slot + 1) & mask
            codes[row] = code
    return distinct[:count]


@njit(cache=True, nogil=True)
def recode(codes: NDArray[np.int32], meanings: NDArray[np.int32], status: Status) -> None:
    """Replaces each code with its meaning. A negative meaning is a verdict on the row."""
    for row in range(len(codes)):
        meaning = meanings[np.uint64(codes[row])] if codes[row] >= 0 else 0
        if meaning < 0:
            status[row] = -meaning
        codes[row] = max(meaning, 0)


@njit(cache=True, nogil=True)
def mark_missing(text: Text, spans: Spans, skip: Status, missing: NDArray[np.bool_]) -> None:
    for row in range(len(spans)):
        start = signed(spans[row, 0])
        size = signed(spans[row, 1]) - start
        missing[row] = skip[row] != 0 or size == 0
        if not missing[row] and size < 8 and not _ZERO <= byte_at(text, start) <= _NINE:
            word = 0
            for offset in range(size):
                byte = byte_at(text, start + offset)
                word |= (byte | 0x20 if _UPPER_A <= byte <= _UPPER_Z else byte) << 8 * offset
            for spelling in _NO_VALUE:
                missing[row] |= word == spelling


@njit(cache=True, nogil=True)
def spell_words(text: Text, spans: Spans, words: NDArray[np.uint8]) -> None:
    """Copies each cell that is a short name to its row of `words`, in lower case. Other rows stay zero."""
    for row in range(len(spans)):
        start = signed(spans[row, 0])
        size = signed(spans[row, 1]) - start
        size -= size > 0 and byte_at(text, start + size - 1) == _DOT
        is_name, has_letter = size <= words.shape[1], False
        for offset in range(size if is_name else 0):
            byte = byte_at(text, start + offset)
            is_letter = _LOWER_A <= byte | 0x20 <= _LOWER_Z
            has_letter |= is_letter
            is_name &= is_letter or _ZERO <= byte <= _NINE or (offset > 0 and byte in _NAME_SIGNS)
        for offset in range(size if is_name and has_letter else 0):
            byte = byte_at(text, start + offset)
            words[row, offset] = byte | 0x20 if _UPPER_A <= byte <= _UPPER_Z else byte


@njit(cache=True, nogil=True)
def items_of_lists(text: Text, spans: Spans, skip: Status, later: NDArray[np.int64]) -> Spans:
    """Of each cell's comma-separated items, the one that has so many `later` ones; or else the first."""
    items = np.zeros_like(spans)
    for row in range(len(spans)):
        if skip[row]:
            continue
        start, end, left = signed(spans[row, 0]), signed(spans[row, 1]), later[row]
        for position in range(end - 1, start - 1, -1):
            if byte_at(text, position) == _COMMA:
                if not left:
                    start = position + 1
                    break
                end, left = position, left - 1
        items[row, 0], items[row, 1] = start, end
    return items
