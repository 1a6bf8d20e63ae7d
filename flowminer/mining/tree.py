"""The FP-tree of all transactions.

Items are ranked by falling count, and a path holds its items by rising rank. The nodes of one item lie side by side,
so an entry of the header table is a range of nodes, and the tree is built item by item: no row is sorted and no
child is searched for.
"""

from typing import NamedTuple

import numpy as np

from flowminer.mining.kernel import Array, aligned, kernel, prefetch, record
from flowminer.mining.transactions import Hierarchy, Transactions

NODE = record(
    weight="i8",  # Of the rows that pass through the node.
    carried="i8",  # While a conditional tree is made: the part of the weight that belongs to it. Otherwise 0.
    sign="u4",  # The sum of a hash of those rows. Sets that stand in the same rows have the same sign.
    parent="u4",
    header="u4",
    # One cell with three uses in turn, which keeps a node to half a cache line: its newest child while its own tree is
    # built, the sign of what it carries, and then its image in the conditional tree.
    note="u4",
)
HEADER = record(
    count="i8",
    carried="i8",
    sign="u4",
    carried_sign="u4",
    rank="i4",
    start="u4",
    end="u4",
    reached="u4",  # Where its list of the nodes that carry weight ends. The list begins at start + its own index.
    implied="b1",  # Its rows all hold one item that was already searched, so it leads to nothing closed.
)
_NO_PARENTS = np.empty(0, np.int32)


class Tree(NamedTuple):
    """Node 0 and header 0 are the root's; header r + 1 is that of rank r. Spare room follows, for conditional trees."""

    nodes: Array
    headers: Array
    size: int
    items: Array  # By rank.
    parents: Array  # By rank: the rank of the wider item, or -1.


def build(rows: Transactions, min_count: int, hierarchy: Hierarchy | None) -> Tree:
    counts, places, last_row = np.zeros((3, rows.item_count), np.int64)
    frequent = np.empty(rows.item_count, np.int64)
    found, entries = _count(rows.starts, rows.items, rows.weights, min_count, last_row, counts, places, frequent)
    items = frequent[:found]
    # By falling count. An item never comes before its ancestor, even if their counts are equal.
    keys = (-counts[items],) if hierarchy is None else (hierarchy.depths[items], -counts[items])
    items = items[np.lexsort(keys)]
    ranks, parents = np.empty(rows.item_count, np.int32), np.empty(found, np.int32)
    _rank(items, _NO_PARENTS if hierarchy is None else hierarchy.parent, ranks, parents)

    nodes, headers = aligned(2 * entries + 64, NODE), np.empty(4 * found + 64, HEADER)
    holders, tips = np.empty(entries + 1, np.uint32), np.zeros(len(rows), np.uint32)
    _list_holders(rows.starts, rows.items, rows.weights, items, ranks, places, holders)
    size = _grow(holders, places, items, counts, rows.weights, tips, nodes, headers)
    return Tree(nodes, headers, size, items, parents)


@kernel
def _count(
    starts: Array,
    items: Array,
    weights: Array,
    least: int,
    last_row: Array,
    counts: Array,
    places: Array,
    frequent: Array,
) -> tuple[int, int]:
    """Lists the frequent items, and returns their number and that of their places.

    An item that is repeated in a row counts once, but takes a place each time.
    """
    for row in range(len(weights)):
        weight = weights[row]
        if weight:
            for at in range(starts[row], starts[row + 1]):
                item = np.uint32(items[np.uint64(at)])
                counts[item] += weight if last_row[item] <= row else 0
                last_row[item] = row + 1
                places[item] += 1
    found = entries = 0
    for number in range(len(counts)):
        if counts[number] >= least:
            frequent[found] = number
            found, entries = found + 1, entries + places[number]
    return found, entries


@kernel
def _rank(ranked: Array, parent: Array, ranks: Array, parents: Array) -> None:
    """Fills in each item's rank, and for each rank that of its parent; -1 where there is none."""
    for item in range(len(ranks)):
        ranks[item] = -1
    for rank in range(len(ranked)):
        ranks[ranked[rank]] = rank
    for rank in range(len(ranked)):
        parents[rank] = ranks[parent[ranked[rank]]] if len(parent) and parent[ranked[rank]] >= 0 else -1


@kernel
def _list_holders(
    starts: Array, items: Array, weights: Array, ranked: Array, ranks: Array, places: Array, holders: Array
) -> None:
    """Lists the rows of each frequent item, in order of rank, and leaves in `places` where each list ends."""
    size = 0
    for rank in range(len(ranked)):
        places[ranked[rank]], size = size, size + places[ranked[rank]]
    for item in range(len(places)):
        if ranks[item] < 0:
            places[item] = size  # One spare cell takes all infrequent items, which saves a branch below.
    for row in range(len(weights)):
        if weights[row]:
            for at in range(starts[row], starts[row + 1]):
                entry = np.uint32(items[np.uint64(at)])
                holders[np.uint64(places[entry])] = row
                places[entry] += ranks[entry] >= 0


@kernel
def _grow(
    holders: Array, ends: Array, ranked: Array, counts: Array, weights: Array, tips: Array, nodes: Array, headers: Array
) -> int:
    """Lengthens the paths of all rows by one item at a time. `tips` holds the node that each row has come to."""
    nodes[0]["header"] = nodes[0]["note"] = nodes[0]["carried"] = 0
    headers[0]["start"] = headers[0]["reached"] = 0
    size, end = 1, 0
    for rank in range(len(ranked)):
        first, start, end = size, end, ends[ranked[rank]]
        total_sign = np.int64(0)
        for at in range(start, end):
            prefetch(nodes, tips[holders[np.uint64(min(at + 16, end - 1))]])
            row = holders[np.uint64(at)]
            tip = tips[row]
            if tip >= first:
                continue
            child = nodes[tip]["note"]
            if child < first:
                child = nodes[tip]["note"] = np.uint32(size)
                size += 1
                node = nodes[child]
                node["weight"] = node["carried"] = node["sign"] = node["note"] = 0
                node["parent"], node["header"] = tip, rank + 1
            mixed = (np.int64(row) + 1) * 0x2545F4914F6CDD1D
            sign = ((mixed ^ (mixed >> 31)) * 0x2545F4914F6CDD1D) >> 32
            nodes[child]["weight"] += weights[row]
            nodes[child]["sign"] += sign
            total_sign += sign
            tips[row] = child
        header = headers[rank + 1]
        header["count"], header["sign"], header["rank"] = counts[ranked[rank]], total_sign, rank
        header["start"], header["end"], header["reached"], header["implied"] = first, size, first + rank + 1, False
    return size
