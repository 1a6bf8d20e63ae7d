"""The second pass of mining: rows projected onto the candidate items, and equal rows merged into weights."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.errors import FlowminerError
from flowminer.projection.tally import Counts
from flowminer.schema.columns import sum_by_code
from flowminer.schema.encoding import Encoding, item_text
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import FIELD_ORDER
from flowminer.schema.table import KeyTable
from flowminer.schema.values import DST_IP, FIELDS, SRC_IP, Values

# A projected row is its most specific item in each field, packed three to a word.
_BITS = 21
MAX_ITEMS = (1 << _BITS) - 1
_STRETCH = 1 << 14  # rows packed at a time, to stay in the processor's cache
_PLACE_OF_FIELD = np.array([FIELD_ORDER.index(field) for field in FIELDS])


@njit(cache=True, nogil=True)
def _pack(codes: NDArray[np.int32], item_of: NDArray[np.int32], start: int, stop: int) -> Values:
    packed = np.empty((stop - start, 3), np.uint64)
    for index in range(stop - start):
        # Unsigned indexes spare numba its check for negative ones.
        row = np.uint64(start + index)
        for word in range(2):
            packed[index, word] = (
                np.int64(item_of[np.uint32(codes[3 * word, row])])
                | np.int64(item_of[np.uint32(codes[3 * word + 1, row])]) << _BITS
                | np.int64(item_of[np.uint32(codes[3 * word + 2, row])]) << 2 * _BITS
            )
        packed[index, 2] = item_of[np.uint32(codes[6, row])]
    return packed


def canonical_order(items: Values) -> NDArray[np.intp]:
    """By field as patterns are written, then by value, so that no result depends on what was read first."""
    tags = items[:, 0]
    return np.lexsort((items[:, 2], items[:, 1], tags, _PLACE_OF_FIELD[tags & np.uint64(255)]))


class Catalog:
    """Numbers some items, and the prefixes that hold them, from 0."""

    def __init__(self, items: Values, encoding: Encoding) -> None:
        distinct = KeyTable(len(items))
        for depth in range(encoding.depths):
            distinct.add(encoding.items(items, depth))
        if len(distinct) > MAX_ITEMS:
            raise FlowminerError(
                f"more than {MAX_ITEMS:,} values are frequent, which is the limit; raise --min-support or --min-count"
            )
        self.encoding = encoding
        self.items = distinct.keys[1:].take(canonical_order(distinct.keys[1:]), axis=0)
        self._table = KeyTable(len(self.items))
        self._table.add(self.items)
        self.parent = self.find(encoding.items(self.items, 1))

    def __len__(self) -> int:
        return len(self.items)

    def __reduce__(self) -> tuple[type[Catalog], tuple[Values, Encoding]]:
        return Catalog, (self.items, self.encoding)  # a table's slots hold only in the process that made them

    def find(self, items: Values) -> NDArray[np.int32]:
        """Each item's number, or -1."""
        return self._table.find(items) - 1

    def pattern(self, numbers: Iterable[int]) -> dict[str, str]:
        return dict(item_text(*self.items[number].tolist()) for number in sorted(numbers))

    def project(self, flows: Flows) -> Counts:
        item_of = self._table.find(self.encoding.items(flows.values))
        for depth in range(1, self.encoding.depths):
            item_of = np.where(item_of, item_of, self._table.find(self.encoding.items(flows.values, depth)))
        table = KeyTable(min(len(flows), _STRETCH))
        codes = np.empty(len(flows), np.int32)
        for start in range(0, len(flows), _STRETCH):
            stop = min(start + _STRETCH, len(flows))
            codes[start:stop] = table.add(_pack(flows.codes, item_of, start, stop))
        return Counts(table.keys, sum_by_code(codes, flows.weight, len(table)))

    def matrix(self, rows: Counts) -> NDArray[np.int32]:
        """Each projected row's items with their prefixes; -1 is no item."""
        wider = self.encoding.depths - 1
        matrix = np.empty((len(rows.keys), len(FIELDS) + 2 * wider), np.int32)
        words = rows.keys.view(np.int64)
        for field in range(len(FIELDS)):
            matrix[:, field] = (words[:, field // 3] >> _BITS * (field % 3) & MAX_ITEMS) - 1
        parent = np.append(self.parent, np.int32(-1))
        for step, narrower in enumerate((SRC_IP, DST_IP, len(FIELDS), len(FIELDS) + 1)[: 2 * wider]):
            matrix[:, len(FIELDS) + step] = parent[matrix[:, narrower]]
        return matrix
