"""The second pass of mining: rows projected onto the candidate items, and equal rows merged into weights."""

from __future__ import annotations

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.errors import FlowminerError
from flowminer.projection.numbering import Numbering
from flowminer.projection.tally import Counts
from flowminer.schema.columns import sum_by_code
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable, RowTable
from flowminer.schema.values import KEY_SHIFT, Texts, Values, no_values, texts_of

MAX_ITEMS = (1 << 21) - 1
_STRETCH = 1 << 14  # rows packed at a time, to stay in the processor's cache


@njit(cache=True, nogil=True)
def _pack(
    codes: NDArray[np.int32], item_of: NDArray[np.int32], places: NDArray[np.int64], width: int, start: int, stop: int
) -> Values:
    """Each line of `places` is a field's line in `codes`, and the word and the bit at which its item goes."""
    packed = np.zeros((stop - start, width), np.uint64)
    for place in range(len(places)):
        # Unsigned indexes spare numba its check for negative ones.
        line, word, bit = codes[places[place, 0], start:stop], np.uint64(places[place, 1]), np.uint64(places[place, 2])
        for row in range(stop - start):
            packed[row, word] |= np.uint64(item_of[np.uint32(line[row])]) << bit
    return packed


def canonical_order(items: Values) -> NDArray[np.intp]:
    """By field and then by value, so that no result depends on what was read first."""
    return np.lexsort((items[:, 2], items[:, 1], items[:, 0]))


class Catalog(Numbering):
    """A fixed choice of items, numbered in their canonical order.

    A projected row is its most specific item in each field, in as few bits as the number of items allows.
    """

    def __init__(self, items: Values, encoding: Encoding, *texts: Texts) -> None:
        items = items[np.isin(items[:, 0] >> np.uint64(KEY_SHIFT), [field.key for field in encoding.fields])]
        distinct = KeyTable(len(items))
        distinct.add(encoding.levels(items))
        if len(distinct) > MAX_ITEMS:
            raise FlowminerError(
                f"more than {MAX_ITEMS:,} values are frequent, which is the limit; raise --min-support or --min-count"
            )
        super().__init__(encoding, len(distinct))
        self.add(distinct.keys[1:].take(canonical_order(distinct.keys[1:]), axis=0))
        self.texts = texts_of(self.items, *texts)
        self._bits = max(1, len(self.items).bit_length())
        in_word = 64 // self._bits
        self._places = {field: (n // in_word, n % in_word * self._bits) for n, field in enumerate(encoding.fields)}
        self._width = max(3, -(-len(encoding.fields) // in_word) | 1)

    def __reduce__(self) -> tuple[type[Catalog], tuple[Values, Encoding, Texts]]:
        # A table's slots hold only in the process that made them.
        return Catalog, (self.items, self.encoding, self.texts)

    def project(self, flows: Flows) -> Counts:
        item_of = self._table.find(self.encoding.items(flows.values))
        left = self.encoding.with_prefixes(flows.values)
        for depth in range(1, self.encoding.depths):
            left = left[item_of[left] == 0]
            item_of[left] = self._table.find(self.encoding.items(flows.values.take(left, axis=0), depth))
        lines = [(line, *self._places[field]) for line, field in enumerate(flows.fields) if field in self._places]
        places = np.array(lines, np.int64).reshape(-1, 3)
        table = RowTable(self._width, min(len(flows), _STRETCH))
        codes = np.empty(len(flows), np.int32)
        for start in range(0, len(flows), _STRETCH):
            stop = min(start + _STRETCH, len(flows))
            codes[start:stop] = table.add(_pack(flows.codes, item_of, places, self._width, start, stop))
        return Counts(table.keys, sum_by_code(codes, flows.weights(self.encoding.weight), len(table)))

    def flows(self, rows: Counts) -> Flows:
        """Projected rows as flows whose values are items. Every pattern of the catalog has its count in them."""
        codes = np.zeros((len(self._places), len(rows.keys)), np.int32)
        for line, (word, bit) in enumerate(self._places.values()):
            if word < rows.keys.shape[1]:  # no rows at all may come in any width
                codes[line] = rows.keys[:, word] >> np.uint64(bit) & np.uint64((1 << self._bits) - 1)
        values = np.concatenate([no_values(), self.items])
        return Flows(self.encoding.fields, codes, values, self.texts, None, {self.encoding.weight: rows.counts})
