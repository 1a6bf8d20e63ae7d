"""Loops over rows of items: checking, merging equal rows, and counting given sets by bitmaps."""

import numpy as np

from flowminer.mining.kernel import Array, empty_slots, kernel, scatter, step

_BITMAP_WORDS = 1 << 21  # Rows are counted a block at a time, so that the bitmaps of all items take 16 MB.


@kernel
def well_formed(starts: Array, items: Array, weights: Array, item_count: int) -> bool:
    if len(starts) != len(weights) + 1:
        return False
    bad = (starts[0] < 0) | (starts[len(weights)] > len(items))
    total = np.uint64(0)
    for row in range(len(weights)):
        total += np.uint64(weights[row])
        bad |= (starts[row] > starts[row + 1]) | (weights[row] < 0) | (np.int64(total) < 0)
    for at in range(len(items)):
        bad |= (items[at] < 0) | (items[at] >= item_count)
    return not bad


@kernel
def climb(parents: Array, depths: Array, roots: Array) -> bool:
    """Fills in each item's depth and root. Returns whether the parents form a forest."""
    for item in range(len(parents)):
        roots[item] = item
        while parents[roots[item]] != -1:
            roots[item] = parents[roots[item]]
            depths[item] += 1
            if not 0 <= roots[item] < len(parents) or depths[item] > len(parents):
                return False
    return True


def merge(starts: Array, items: Array, weights: Array, item_count: int) -> tuple[Array, Array, Array]:
    """The distinct rows in order of first appearance, without repeated items. The arguments are overwritten."""
    last_row = np.full(item_count, -1, np.int64)
    hashes = np.empty(len(weights), np.uint64)
    rows = _merge(starts, items, weights, scatter(item_count), last_row, hashes, empty_slots(len(weights)))
    return starts[: rows + 1].copy(), items[: starts[rows]].copy(), weights[:rows].copy()


@kernel
def _merge(
    starts: Array, items: Array, weights: Array, keys: Array, last_row: Array, hashes: Array, slots: Array
) -> int:
    kept = end = 0
    for row in range(len(weights)):
        start, end = end, starts[row + 1]
        size = starts[kept]
        code = np.uint64(0)
        for at in range(start, end):
            item = items[at]
            if last_row[item] != row:
                last_row[item] = row
                code += keys[item]
                items[size] = item
                size += 1
        slot = np.int64(code) & (len(slots) - 1)
        while slots[slot] >= 0:
            other = slots[slot]
            if hashes[other] == code and starts[other + 1] - starts[other] == size - starts[kept]:
                same = True
                for at in range(starts[other], starts[other + 1]):
                    same &= last_row[items[at]] == row
                if same:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] >= 0:
            weights[slots[slot]] += weights[row]
        else:
            slots[slot], hashes[kept], weights[kept] = kept, code, weights[row]
            kept += 1
            starts[kept] = size
    return kept


def count(set_starts: Array, set_items: Array, starts: Array, items: Array, weights: Array, item_count: int) -> Array:
    """For each set, the weight of the rows that hold it."""
    line_of, set_lines = np.zeros(item_count, np.uint32), np.empty(len(set_items), np.uint32)
    lines = _assign_lines(set_items, line_of, set_lines)
    rows, counts = weights.nonzero()[0], np.zeros(len(set_starts) - 1, np.int64)
    words = max(1, _BITMAP_WORDS // lines)
    for first in range(0, len(rows), 64 * words):
        block = rows[first : first + 64 * words]
        bitmaps = np.zeros((lines + 1, (len(block) + 63) // 64), np.uint64)
        _draw(starts, items, block, line_of, bitmaps)
        _intersect(set_starts, set_lines, bitmaps, weights.take(block), bitmaps[lines], counts)
    return counts


@kernel
def _assign_lines(set_items: Array, line_of: Array, set_lines: Array) -> int:
    """Gives each item of the sets a bitmap. Items that no set has share line 0, and unknown ones the empty line 1."""
    lines = 2
    for at in range(len(set_items)):
        item, set_lines[at] = set_items[at], 1
        if 0 <= item < len(line_of):
            if not line_of[item]:
                line_of[item] = lines
                lines += 1
            set_lines[at] = line_of[item]
    return lines


@kernel
def _draw(starts: Array, items: Array, rows: Array, line_of: Array, bitmaps: Array) -> None:
    for place in range(len(rows)):
        word, bit = np.uint64(place >> 6), np.uint64(1) << np.uint64(place & 63)
        for at in range(starts[rows[place]], starts[rows[place] + 1]):
            bitmaps[line_of[np.uint32(items[np.uint64(at)])], word] |= bit


@step
def _ones(word: np.uint64) -> np.int64:
    """LLVM knows this idiom, and emits the processor's own bit count."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def _intersect(starts: Array, lines: Array, bitmaps: Array, weights: Array, common: Array, counts: Array) -> None:
    alike = True
    for row in range(len(weights)):
        alike &= weights[row] == weights[0]
    for index in range(len(counts)):
        for word in range(len(common)):
            common[word] = ~np.uint64(0)
        common[len(common) - 1] >>= np.uint64(-len(weights) & 63)
        for at in range(starts[index], starts[index + 1]):
            line = np.uint64(lines[at])
            for word in range(len(common)):
                common[word] &= bitmaps[line, word]
        total = np.int64(0)
        if alike:
            for word in range(len(common)):
                total += _ones(common[word])
            total *= weights[0]
        else:
            for word in range(len(common)):
                bits = common[word]
                while bits:
                    below = bits - np.uint64(1)
                    total += weights[64 * word + _ones(below & ~bits)]
                    bits &= below
        counts[index] += total
