"""Hash tables that number keys in the order they first come."""

import secrets

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.values import Values

# Senders choose their addresses, so they must not be able to choose their slots. No result depends on it.
_SALT = secrets.randbits(63)
_AHEAD = 256
_NO_SKIP = np.empty(0, np.uint8)
_ODD = np.uint64(0x9E3779B97F4A7C15)


@njit(cache=True, nogil=True, inline="always")
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(32))) * _ODD
    return word ^ (word >> np.uint64(29))


@njit(cache=True, nogil=True)
def _probe(
    slots: NDArray[np.int32], stored: Values, size: int, keys: Values, codes: NDArray[np.int32], insert: bool, salt: int
) -> tuple[int, int]:
    """Fill `codes` until done or `stored` is full; return how many were filled, and the new size."""
    mask = np.uint64(len(slots) - 1)
    ahead = np.empty(_AHEAD, np.uint64)
    for start in range(0, len(keys), _AHEAD):
        rows = min(_AHEAD, len(keys) - start)
        # Hashing some rows before probing for any keeps a mispredicted probe from waiting on the next hash.
        for index in range(rows):
            row = np.uint64(start + index)
            ahead[index] = _mix(_mix(_mix(keys[row, 0] + np.uint64(salt)) + keys[row, 1]) + keys[row, 2]) & mask
        for index in range(rows):
            row, slot = np.uint64(start + index), ahead[index]
            first, second, third = keys[row, 0], keys[row, 1], keys[row, 2]
            while True:
                # An empty slot points at the key of all zeros, which so needs no case of its own.
                code = np.uint32(slots[slot])
                if (stored[code, 0] ^ first) | (stored[code, 1] ^ second) | (stored[code, 2] ^ third) == 0:
                    break
                if code == 0:
                    if insert:
                        if size == len(stored):
                            return start + index, size
                        code = np.uint32(size)
                        stored[code, 0], stored[code, 1], stored[code, 2] = first, second, third
                        slots[slot] = code
                        size += 1
                    break
                slot = (slot + np.uint64(1)) & mask
            codes[row] = code
    return len(keys), size


@njit(cache=True, nogil=True)
def _number(
    words: NDArray[np.uint64], skip: NDArray[np.uint8], codes: NDArray[np.int32], first: int, salt: int
) -> NDArray[np.uint32]:
    # Half full at most. The first table fits the processor's cache, and most columns need no other.
    bits, count, start = 2, 0, 0
    while bits < 15 and 1 << bits - 1 < len(words):
        bits += 1
    firsts = np.empty(len(words), np.uint32)
    while start < len(words):
        shift, mask = np.uint64(64 - bits), np.uint64((1 << bits) - 1)
        slots, stored = np.zeros(1 << bits, np.uint32), np.empty(1 + (1 << bits - 1), np.uint64)
        for known in range(count):
            stored[known + 1] = words[firsts[known]]
            slot = _mix(stored[known + 1] + np.uint64(salt)) * _ODD >> shift
            while slots[slot]:
                slot = (slot + np.uint64(1)) & mask
            slots[slot] = known + 1
        while start < len(words) and count + 1 < len(stored):
            row = np.uint64(start)
            start += 1
            if len(skip) and skip[row]:
                codes[row] = first - 1
                continue
            word = words[row]
            slot = _mix(word + np.uint64(salt)) * _ODD >> shift
            while slots[slot] and stored[slots[slot]] != word:
                slot = (slot + np.uint64(1)) & mask
            if not slots[slot]:
                firsts[np.uint64(count)] = row
                count += 1
                slots[slot], stored[np.uint64(count)] = count, word
            codes[row] = np.int32(slots[slot]) + first - 1
        bits += 2
    return firsts[:count]


def distinct_numbers(
    numbers: NDArray[np.generic], skip: NDArray[np.uint8] | None, codes: NDArray[np.int32], first: int = 0
) -> NDArray[np.uint32]:
    """The row at which each number first appears. `codes` gets each row's place among those, counted from `first`, or
    one less than that where the row is skipped."""
    words = np.ascontiguousarray(numbers.view(f"u{numbers.itemsize}"), np.uint64).view()
    words.flags.writeable = False  # as polars gives them; to the kernel, a writable array is of another type
    return _number(words, _NO_SKIP if skip is None else skip, codes, first, _SALT)


@njit(cache=True, nogil=True)
def row_hashes(
    codes: NDArray[np.int32], fields: NDArray[np.intp], values: Values, seeds: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    """A hash of each row's seed and its values in these fields. A missing value adds nothing to it."""
    of_value = np.empty(len(values), np.uint64)
    for code in range(len(values)):
        of_value[code] = _mix(_mix(_mix(_mix(values[code, 0]) + values[code, 1]) + values[code, 2]))
    hashes = np.empty(len(seeds), np.uint64)
    for row in range(len(seeds)):
        word = _mix(seeds[row] + _ODD)
        for field in fields:
            word += of_value[np.uint32(codes[field, row])]
        hashes[row] = _mix(_mix(word))
    return hashes


class KeyTable:
    """The key of all zeros, which is the missing value, always has code 0."""

    def __init__(self, expected: int = 0) -> None:
        self._size = 1
        self._allocate(1 << max(expected, 255).bit_length())

    def __len__(self) -> int:
        return self._size

    @property
    def keys(self) -> Values:
        return self._stored[: self._size]

    def add(self, keys: Values) -> NDArray[np.int32]:
        codes = np.empty(len(keys), np.int32)
        done = 0
        while True:
            filled, self._size = _probe(self._slots, self._stored, self._size, keys[done:], codes[done:], True, _SALT)
            done += filled
            if done == len(keys):
                return codes
            held = self.keys
            self._size = 1
            self._allocate(len(self._stored) * (4 if len(held) < 1 << 18 else 2))
            self.add(held)

    def find(self, keys: Values) -> NDArray[np.int32]:
        """Codes, with 0 for a key that is absent."""
        codes = np.empty(len(keys), np.int32)
        _probe(self._slots, self._stored, self._size, keys, codes, False, _SALT)
        return codes

    def _allocate(self, capacity: int) -> None:
        self._stored = np.zeros((capacity, 3), np.uint64)
        self._slots = np.zeros(max(2 * capacity, min(8 * capacity, 1 << 16)), np.int32)  # room is cheap in a small one


class RowTable:
    """Numbers rows of any odd number of words. Each further table takes the last one's code and two more words."""

    def __init__(self, width: int, expected: int = 0) -> None:
        self._tables = [KeyTable(expected) for _ in range(width // 2)]

    def __len__(self) -> int:
        return len(self._tables[-1])

    @property
    def keys(self) -> Values:
        keys = self._tables[-1].keys
        for table in reversed(self._tables[:-1]):
            keys = np.hstack([table.keys[keys[:, 0]], keys[:, 1:]])
        return keys

    def add(self, rows: Values) -> NDArray[np.int32]:
        codes = self._tables[0].add(np.ascontiguousarray(rows[:, :3]))
        for number, table in enumerate(self._tables[1:], 1):
            codes = table.add(np.column_stack([codes.astype(np.uint64), rows[:, 2 * number + 1 : 2 * number + 3]]))
        return codes


@njit(cache=True, nogil=True)
def mixed(numbers: NDArray[np.int64]) -> NDArray[np.float64]:
    """For each number, one that looks random between 0 and 1."""
    draws = np.empty(len(numbers))
    for row in range(len(numbers)):
        draws[row] = (_mix(_mix(np.uint64(numbers[row]) * _ODD)) >> np.uint64(11)) / float(1 << 53)
    return draws
