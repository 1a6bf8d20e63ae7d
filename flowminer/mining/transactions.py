"""The miner's input and output: rows and sets of integer items, in flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from flowminer.mining import counting

Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]


def _settle(value: object, **types: type) -> None:
    """Gives a frozen value's arrays the one type and layout that the kernels are compiled for."""
    for name, dtype in types.items():
        array: NDArray[Any] = np.ascontiguousarray(getattr(value, name), dtype)
        object.__setattr__(value, name, array if array.flags.writeable else array.copy())


def _offsets(lengths: NDArray[Any] | Sequence[int]) -> Int64s:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _joined(parts: Sequence["Transactions | Itemsets"]) -> tuple[Int64s, Int32s]:
    lengths = np.concatenate([np.diff(part.starts) for part in parts])
    return _offsets(lengths), np.concatenate([part.items[part.starts[0] : part.starts[-1]] for part in parts])


@dataclass(frozen=True, eq=False)
class Transactions:
    """Row r is `items[starts[r]:starts[r + 1]]`, in any order, perhaps with repeats. It weighs `weights[r]`."""

    starts: Int64s
    items: Int32s
    weights: Int64s
    item_count: int

    def __post_init__(self) -> None:
        _settle(self, starts=np.int64, items=np.int32, weights=np.int64)
        # Kernels check no bounds, so nothing malformed may reach them.
        if not counting.well_formed(self.starts, self.items, self.weights, int(self.item_count)):
            raise ValueError("rows need rising starts, items below item_count, and weights whose sum fits 63 bits")

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def total(self) -> int:
        """The weight of all rows, empty ones too."""
        return int(self.weights.sum())

    def renumbered(self, numbers: NDArray[Any], item_count: int) -> "Transactions":
        """Item i becomes `numbers[i]`, or leaves its rows where that is negative."""
        items = numbers.astype(np.int32)[self.items]
        kept = items >= 0
        return Transactions(_offsets(kept)[self.starts], items[kept], self.weights, item_count)


@dataclass(frozen=True, eq=False)
class Itemsets:
    """Set s is `items[starts[s]:starts[s + 1]]`, in any order, and its rows weigh `counts[s]`."""

    starts: Int64s
    items: Int32s
    counts: Int64s

    def __post_init__(self) -> None:
        _settle(self, starts=np.int64, items=np.int32, counts=np.int64)

    @classmethod
    def of(cls, sets: Sequence[Sequence[int]], counts: Sequence[int]) -> Self:
        items = np.fromiter(chain.from_iterable(sets), np.int32)
        return cls(_offsets([len(members) for members in sets]), items, np.array(counts, np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Itemsets"]) -> Self:
        return cls(*_joined(parts), np.concatenate([part.counts for part in parts]))

    def __len__(self) -> int:
        return len(self.counts)

    def __iter__(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """Each set's items, sorted, and its count."""
        items = self.items.tolist()
        for (start, end), count in zip(pairwise(self.starts.tolist()), self.counts.tolist(), strict=True):
            yield tuple(sorted(items[start:end])), count

    @property
    def lengths(self) -> Int64s:
        return np.diff(self.starts)

    def where(self, keep: NDArray[np.bool_]) -> "Itemsets":
        lengths = self.lengths
        items = self.items[self.starts[0] : self.starts[-1]]
        return Itemsets(_offsets(lengths[keep]), items[np.repeat(keep, lengths)], self.counts[keep])


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """`parent[item]` is the next wider item (host, /24, /16), or -1. A row that has an item has its ancestors too."""

    parent: Int32s
    depths: Int32s = field(init=False)  # How many ancestors each item has.
    roots: Int32s = field(init=False)  # The widest of them, or the item itself.

    def __post_init__(self) -> None:
        _settle(self, parent=np.int32)
        depths, roots = np.zeros((2, len(self.parent)), np.int32)
        if not counting.climb(self.parent, depths, roots):
            raise ValueError("each parent must be an item or -1, and no item its own ancestor")
        object.__setattr__(self, "depths", depths)
        object.__setattr__(self, "roots", roots)


def needed(support: Fraction, total: int) -> int:
    """The least count that is frequent. In floats, 0.07 of 100 would be just over 7."""
    return max(1, -(-support.numerator * int(total) // support.denominator))


def count_sets(itemsets: Itemsets, transactions: Transactions) -> Int64s:
    """The weight of the rows that hold each set. An item that the transactions do not know is in no row."""
    rows = transactions
    return counting.count(itemsets.starts, itemsets.items, rows.starts, rows.items, rows.weights, rows.item_count)


def merged(parts: Sequence[Transactions]) -> Transactions:
    """The rows of all parts, with those that hold the same items made one row of their summed weight."""
    if not parts:
        return Transactions(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.int64), 0)
    item_count = max(part.item_count for part in parts)
    rows = Transactions(*_joined(parts), np.concatenate([part.weights for part in parts]), item_count)
    return Transactions(*counting.merge(rows.starts, rows.items, rows.weights, item_count), item_count)
