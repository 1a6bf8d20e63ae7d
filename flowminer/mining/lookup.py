"""Finds sets among other sets by hash: the wider neighbours of a pattern, and the two sides of a rule."""

from typing import Any, NamedTuple

import numpy as np

from flowminer.mining.kernel import Array, empty_slots, kernel, scatter, step
from flowminer.mining.kinds import Kind
from flowminer.mining.transactions import Hierarchy, Itemsets

MISSING = -1


class Index(NamedTuple):
    """A hash table of sets. A set's hash is the sum of its items' keys, so that of a subset is a subtraction away."""

    starts: Array
    items: Array
    counts: Array
    keys: Array
    hashes: Array
    slots: Array
    wanted: Array  # By item: whether it is in the set being looked for.


def indexed(sets: Itemsets, item_count: int = 0) -> Index:
    item_count = max(item_count, int(sets.items.max(initial=0)) + 1)
    hashes, wanted = np.empty(len(sets), np.int64), np.zeros(item_count, np.bool_)
    keys = scatter(item_count).view(np.int64)
    index = Index(sets.starts, sets.items, sets.counts, keys, hashes, empty_slots(len(sets)), wanted)
    _fill(index)
    return index


def condensed(sets: Itemsets, kind: Kind, hierarchy: Hierarchy | None) -> Itemsets:
    """The closed or maximal ones among the sets: those that no set one step more specific makes redundant."""
    index = indexed(sets, 0 if hierarchy is None else len(hierarchy.parent))
    parents = np.full(len(index.keys), -1, np.int32) if hierarchy is None else hierarchy.parent
    keep = np.ones(len(sets), np.bool_)
    _strike_wider(index, parents, kind == "closed", keep)
    return sets.where(keep)


@kernel
def _fill(index: Index) -> None:
    for number in range(len(index.counts)):
        code = 0
        for at in range(index.starts[number], index.starts[number + 1]):
            code += index.keys[index.items[at]]
        index.hashes[number] = code
        slot = code & (len(index.slots) - 1)
        while index.slots[slot] >= 0:
            slot = (slot + 1) & (len(index.slots) - 1)
        index.slots[slot] = number


@step
def _find(index: Index, code: Any, length: Any, wanted: Any) -> int:
    """The set of this hash and length whose items are all marked `wanted`, or MISSING."""
    slot = code & (len(index.slots) - 1)
    while index.slots[slot] >= 0:
        number: int = index.slots[slot]
        if index.hashes[number] == code and index.starts[number + 1] - index.starts[number] == length:
            matches = 0
            for at in range(index.starts[number], index.starts[number + 1]):
                matches += index.wanted[np.uint32(index.items[np.uint64(at)])] == wanted
            if matches == length:
                return number
        slot = (slot + 1) & (len(index.slots) - 1)
    return MISSING


@kernel
def _strike_wider(index: Index, parents: Array, only_equal: bool, keep: Array) -> None:
    for number in range(len(keep)):
        start, end = index.starts[number], index.starts[number + 1]
        for at in range(start, end):
            index.wanted[index.items[at]] = True
        for at in range(start, end):
            item, parent = index.items[at], parents[index.items[at]]
            index.wanted[item] = False
            code, length = index.hashes[number] - index.keys[item], end - start - 1
            for widened in range(1 + (parent >= 0)):  # The item is first dropped, then replaced by its parent.
                if widened:
                    index.wanted[parent] = True
                    code += index.keys[parent]
                wider = _find(index, code, length + widened, True)
                if wider != MISSING and (not only_equal or index.counts[wider] == index.counts[number]):
                    keep[wider] = False
                if widened:
                    index.wanted[parent] = False
            index.wanted[item] = True
        for at in range(start, end):
            index.wanted[index.items[at]] = False
