"""The total of each combination of values in some fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowminer.errors import FlowminerError
from flowminer.projection.tally import Counts
from flowminer.schema.columns import sum_by_code
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable
from flowminer.schema.values import Texts, Values, texts_of
from flowminer.windows.copies import counted_once

MOST_VALUES = 30_000_000  # groups times fields


@dataclass(frozen=True, eq=False)
class Groups:
    """Exact, and mergeable. A row with no value in one of the fields is in the total and in no group."""

    counts: Counts  # a key has the three words of each field's value, and perhaps one more to make their number odd
    total: int
    texts: Texts

    @staticmethod
    def of(flows: Flows, encoding: Encoding) -> Groups:
        total, flows = counted_once(flows).total(encoding.weight), counted_once(flows, encoding.fields)
        columns = [flows.column(field) for field in encoding.fields]
        groups, size = columns[0], len(flows.values)
        for codes in columns[1:]:
            table = KeyTable()
            groups = table.add(np.column_stack([groups, codes, np.ones_like(codes)]).astype(np.uint64))
            size = len(table)
        sums = sum_by_code(groups, flows.weights(encoding.weight), size)
        used = np.flatnonzero(sums)
        codes_of = [used.astype(np.int32)]
        if len(columns) > 1:
            a_row = np.zeros(size, np.intp)
            a_row[groups] = np.arange(len(groups))
            codes_of = [codes[a_row[used]] for codes in columns]
        values = [encoding.items(flows.values.take(codes, axis=0)) for codes in codes_of]
        is_whole = np.logical_and.reduce([each[:, 0] != 0 for each in values])
        keys = np.hstack([*values, np.zeros((len(used), 1 - len(columns) % 2), np.uint64)])
        counts = Counts.merged([Counts(keys[is_whole], sums[used][is_whole])])
        return Groups(counts.above(0), total, texts_of(np.concatenate(values), flows.texts))

    @staticmethod
    def merged(parts: Sequence[Groups]) -> Groups:
        counts = Counts.merged([part.counts for part in parts]).above(0)
        if counts.keys.size > 3 * MOST_VALUES:
            raise FlowminerError(
                f"the groups have more than {MOST_VALUES:,} values, which is the limit; choose fewer fields or flows"
            )
        texts = {digest: text for part in parts for digest, text in part.texts.items()}
        return Groups(counts, sum(part.total for part in parts), texts)

    def __len__(self) -> int:
        return len(self.counts.counts)

    def largest(self, most: int | None) -> tuple[Values, list[int]]:
        """Their values, group after group, and their totals. Ties go by value."""
        keys, counts = self.counts.keys, self.counts.counts
        if most is not None and most < len(counts):
            kept = counts >= np.partition(counts, -most)[-most]
            keys, counts = keys[kept], counts[kept]
        order = np.lexsort((*keys.T[::-1], -counts))[:most]
        return keys[order, : keys.shape[1] // 3 * 3].reshape(-1, 3), counts[order].tolist()
