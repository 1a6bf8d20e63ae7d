"""Finds sets among other sets by hash: the wider neighbours of a pattern, and the two sides of a rule."""

from typing import Any, NamedTuple

import numpy as np

from flowminer.mining.kernel import Array, empty_slots, kernel, scatter, step
from flowminer.mining.kinds import Kind
from flowminer.mining.transactions import Hierarchy, Itemsets

MISSING = -1
_OUTSIDE, _LEFT, _RIGHT = np.arange(3, dtype=np.uint8)


class Index(NamedTuple):
    """A hash table of sets. A set's hash is the sum of its items' keys, so that of a subset is a subtraction away."""

    starts: Array
    items: Array
    counts: Array
    keys: Array
    hashes: Array
    slots: Array
    sides: Array  # By item: its side of the rule at hand. A set is looked up by the side that its items are on.


def indexed(sets: Itemsets, item_count: int = 0) -> Index:
    item_count = max(item_count, int(sets.items.max(initial=0)) + 1)
    hashes, sides = np.empty(len(sets), np.int64), np.zeros(item_count, np.uint8)
    keys = scatter(item_count).view(np.int64)
    index = Index(sets.starts, sets.items, sets.counts, keys, hashes, empty_slots(len(sets)), sides)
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
def _find(index: Index, code: Any, length: Any, side: Any) -> int:
    """The set of this hash and length whose items are all on this side, or MISSING."""
    slot = code & (len(index.slots) - 1)
    while index.slots[slot] >= 0:
        number: int = index.slots[slot]
        if index.hashes[number] == code and index.starts[number + 1] - index.starts[number] == length:
            matches = 0
            for at in range(index.starts[number], index.starts[number + 1]):
                matches += index.sides[np.uint32(index.items[np.uint64(at)])] == side
            if matches == length:
                return number
        slot = (slot + 1) & (len(index.slots) - 1)
    return MISSING


@kernel
def _strike_wider(index: Index, parents: Array, only_equal: bool, keep: Array) -> None:
    for number in range(len(keep)):
        start, end = index.starts[number], index.starts[number + 1]
        for at in range(start, end):
            index.sides[index.items[at]] = _LEFT
        for at in range(start, end):
            item, parent = index.items[at], parents[index.items[at]]
            index.sides[item] = _OUTSIDE
            code, length = index.hashes[number] - index.keys[item], end - start - 1
            for widened in range(1 + (parent >= 0)):  # The item is first dropped, then replaced by its parent.
                if widened:
                    index.sides[parent] = _LEFT
                    code += index.keys[parent]
                wider = _find(index, code, length + widened, _LEFT)
                if wider != MISSING and (not only_equal or index.counts[wider] == index.counts[number]):
                    keep[wider] = False
                if widened:
                    index.sides[parent] = _OUTSIDE
            index.sides[item] = _LEFT
        for at in range(start, end):
            index.sides[index.items[at]] = _OUTSIDE


@step
def _parts_a_field(index: Index, fields: Array, start: int, end: int) -> bool:
    for first in range(start, end):
        for second in range(start, first):
            one, other = index.items[first], index.items[second]
            if fields[one] == fields[other] and index.sides[one] != index.sides[other]:
                return True
    return False


@kernel
def split(
    index: Index,
    fields: Array,
    ceilings: Array,
    least_ratio: float,
    movable: Array,
    wanted: Array,
    max_tried: int,
    moved: Array,
    found: Array,
) -> tuple[int, int]:
    """Lists in `found` the (antecedent, consequent, union) of rules, until it is full or too many were tried.

    The antecedent's count is at most the union's ceiling, and the union's count is at least `least_ratio` times the
    product of the sides' counts. A consequent is a set that is `wanted`, all of whose items are `movable`.
    Returns how many were listed, or MISSING if a subset is, and how many were tried.
    """
    items, counts = index.items, index.counts
    size = tried = 0
    for union in range(len(counts)):
        start, end = index.starts[union], index.starts[union + 1]
        repeats_a_field = False
        for at in range(start, end):
            index.sides[items[at]] = _LEFT
            for earlier in range(start, at):
                repeats_a_field |= fields[items[at]] == fields[items[earlier]]
        # Items move to the consequent one by one. That never raises confidence, so a failure ends its branch.
        at, taken, code = start, 0, 0
        while at < end or taken:
            if at < end and not movable[items[at]]:
                at += 1
                continue
            if at < end and taken + 1 < end - start:
                index.sides[items[at]], moved[taken] = _RIGHT, at
                code += index.keys[items[at]]
                taken += 1
                at += 1
                antecedent = _find(index, index.hashes[union] - code, end - start - taken, _LEFT)
                if antecedent == MISSING:
                    return MISSING, tried
                if counts[antecedent] <= ceilings[union]:
                    consequent = _find(index, code, taken, _RIGHT)
                    if consequent == MISSING:
                        return MISSING, tried
                    lifted = counts[union] >= least_ratio * counts[antecedent] * counts[consequent]
                    if (
                        lifted
                        and wanted[consequent]
                        and not (repeats_a_field and _parts_a_field(index, fields, start, end))
                    ):
                        found[size, 0], found[size, 1], found[size, 2] = antecedent, consequent, union
                        size += 1
                    tried += 1
                    if size == len(found) or tried > max_tried:
                        return size, tried
                    continue
            elif taken == 0:
                break
            taken -= 1
            index.sides[items[moved[taken]]] = _LEFT
            code -= index.keys[items[moved[taken]]]
            at = moved[taken] + 1
        for at in range(start, end):
            index.sides[items[at]] = _OUTSIDE
    return size, tried
