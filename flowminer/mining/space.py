"""The memory of one FP-growth search."""

from typing import NamedTuple

import numpy as np

from flowminer.mining.kernel import Array, aligned, record
from flowminer.mining.tree import Tree

STATE = record(
    goal="i8",
    min_count="i8",
    shortest="i8",  # Branches that cannot reach this length are left out.
    deepest="i8",  # How many conditional trees may be nested.
    depth="i8",
    sets="i8",
    items="i8",
    filed="i8",  # How many closed sets are in the buckets.
    trees="i8",  # How many conditional trees have been made.
)
FRAME = record(
    root="i8",  # The header of the tree's root. Those of its items follow.
    next="i8",  # The header to try next, counting down.
    headers_end="i8",
    nodes_end="i8",
    length="i8",  # Of the path that the tree is conditional on.
    mask="i8",  # One bit for each rank on that path, modulo 64.
    # The maximal sets that may hold the path: a range of `focus`, and all sets from `first_set` on.
    focus_start="i8",
    focus_end="i8",
    first_set="i8",
)
SET = record(start="i8", count="i8", key="i8", length="i4", next="i4")  # key: a mask if maximal, a sign if closed.


class Space(NamedTuple):
    """All the memory of one search."""

    nodes: Array
    reached: Array  # For each header, the nodes that carry weight.
    headers: Array
    busy: Array  # For each 32 headers, whether any has such nodes.
    frames: Array
    sets: Array
    items: Array  # The ranks in the sets.
    buckets: Array  # Chains of sets: by sign if closed; if maximal, by the next of their items that the root will try.
    focus: Array
    path: Array
    met: Array  # The headers that have nodes with weight, from the rarest up.
    marks: Array  # By rank: a set that is known to hold it.
    covered: Array
    parents: Array


def starting_space(root: Tree) -> Space:
    """Room for a small search, with the root tree on the stack."""
    ranks, sets = len(root.items), 1024
    root.headers["implied"][: ranks + 1] = False
    frames = np.zeros(ranks + 2, FRAME)
    frames[0] = (0, ranks, ranks + 1, root.size, 0, 0, 0, 0, 0)
    return Space(
        nodes=root.nodes,
        reached=np.empty(len(root.nodes) + len(root.headers), np.uint32),
        headers=root.headers,
        busy=np.zeros(len(root.headers) // 32 + 1, np.bool_),
        frames=frames,
        sets=np.empty(sets, SET),
        items=np.empty(8 * sets + ranks, np.int32),
        buckets=np.full(max(sets, 1 << ranks.bit_length()), -1, np.int32),
        focus=np.empty(4 * sets, np.uint32),
        path=np.empty(ranks, np.int32),
        met=np.empty(ranks, np.uint32),
        marks=np.full(ranks, -1, np.int32),
        covered=np.zeros(ranks, np.bool_),
        parents=root.parents,
    )


def longer(array: Array, used: int, most: int | None = None) -> Array:
    """A larger array with the same first `used` elements."""
    larger = aligned(min(4 * len(array), most or 4 * len(array)), array.dtype)
    larger[:used].view(np.uint8)[:] = array[:used].view(np.uint8)  # numpy would copy records field by field.
    return larger
