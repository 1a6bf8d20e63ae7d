"""Numbers for items, which is all that the miner knows of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.mining.transactions import Transactions
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import Item, items_of
from flowminer.schema.table import KeyTable
from flowminer.schema.values import Values

Codes = NDArray[np.int32]  # an item's number plus one, and 0 for no item


@njit(cache=True, nogil=True)
def _link(levels: Codes, depths: int, parent: NDArray[np.int32]) -> None:
    """`levels` has the codes of some values at each depth in turn."""
    values = len(levels) // depths
    for at in range(len(levels)):
        if levels[at]:
            parent[levels[at] - 1] = levels[at + values] - 1 if at + values < len(levels) else -1


@njit(cache=True, nogil=True)
def _with_prefixes(
    codes: Codes, parent: NDArray[np.int32], depths: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    starts, items = np.zeros(codes.shape[1] + 1, np.int64), np.empty(codes.shape[1] * depths.sum(), np.int32)
    size = 0
    for row in range(codes.shape[1]):
        for line in range(len(codes)):
            item = np.int64(codes[line, row] - 1)
            for _ in range(depths[line]):
                if item < 0:
                    break
                items[np.uint64(size)] = item
                size += 1
                item = np.int64(parent[np.uint64(item)])
        starts[row + 1] = size
    return starts, items[:size]


class Numbering:
    """Numbers items, and the prefixes that hold them, from 0 in the order they come. A number never changes."""

    def __init__(self, encoding: Encoding, expected: int = 0) -> None:
        self.encoding, self.texts = encoding, dict[str, str]()
        self._table, self._parent = KeyTable(expected), np.empty(0, np.int32)
        self._depths = np.array([encoding.depths if field.prefixes else 1 for field in encoding.fields], np.int64)
        self._named: dict[int, Item] = {}

    def __len__(self) -> int:
        return len(self._table) - 1

    @property
    def items(self) -> Values:
        return self._table.keys[1:]

    @property
    def parent(self) -> NDArray[np.int32]:
        """The number of each item's next wider prefix, or -1."""
        return self._parent[: len(self)]

    def add(self, values: Values) -> Codes:
        """Of each value's own item."""
        levels = self._table.add(self.encoding.levels(values))
        if len(self._parent) < len(self):
            self._parent = np.concatenate([self._parent, np.empty(len(self), np.int32)])
        _link(levels, self.encoding.depths, self._parent)
        return levels[: len(values)]

    def add_rows(self, flows: Flows) -> Codes:
        """Of each row's own item in each field of the encoding."""
        self.texts.update(flows.texts)
        return self.add(flows.values).take(flows.columns(self.encoding.fields))

    def find(self, items: Values) -> NDArray[np.int32]:
        """Each item's number, or -1."""
        return self._table.find(items) - 1

    def named(self, numbers: Sequence[int]) -> list[Item]:
        if new := list(set(numbers).difference(self._named)):
            self._named.update(zip(new, items_of(self.items[new], self.encoding.fields, self.texts), strict=True))
        return [self._named[number] for number in numbers]

    def transactions(self, codes: Codes, weights: NDArray[np.int64]) -> Transactions:
        """From each row's most specific item in each field."""
        return Transactions(
            *_with_prefixes(np.ascontiguousarray(codes), self._parent, self._depths), weights, len(self)
        )
