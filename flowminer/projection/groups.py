"""The total of each combination of values in some fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowminer.errors import FlowminerError
from flowminer.projection.tally import Counts
from flowminer.schema.columns import hashes, sum_by_code
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import Type
from flowminer.schema.flows import Flows
from flowminer.schema.table import distinct_numbers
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
    def of(flows: Flows, encoding: Encoding, part: int = 0, parts: int = 1) -> Groups:
        """Groups that are too many to hold can be counted in `parts`, each of which has some of them whole."""
        total, flows = counted_once(flows).total(encoding.weight), counted_once(flows, encoding.fields)
        if parts > 1:  # by the fields whose values are their own items
            apart = [field for field in encoding.fields if encoding.exact or field.type is not Type.NUMBER]
            flows = flows.where(hashes(flows, apart) % np.uint64(parts) == part)
        columns = [flows.column(field) for field in encoding.fields]
        groups, size = columns[0], len(flows.values)
        for codes in columns[1:]:
            pairs, groups = groups.astype(np.int64) << 32 | codes, np.empty_like(codes)
            size = len(a_row := distinct_numbers(pairs, None, groups))
        sums = sum_by_code(groups, flows.weights(encoding.weight), max(size, 1))
        used = np.flatnonzero(sums)
        codes_of = [codes[a_row[used]] for codes in columns] if len(columns) > 1 else [used.astype(np.int32)]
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

    def leading(self, most: int | None) -> Groups:
        """The largest, in order. Ties go by value."""
        keys, counts = self.counts.keys, self.counts.counts
        kept = np.arange(len(counts))
        if most is not None and most < len(counts):
            least = np.partition(counts, -most)[-most]
            kept, tied = np.flatnonzero(counts > least), np.flatnonzero(counts == least)
            for word in keys.T:  # in a flood nearly all are tied, and sorting them would take long
                room, words = most - len(kept), word[tied]
                last = np.partition(words, room - 1)[room - 1]
                kept, tied = np.append(kept, tied[words < last]), tied[words == last]
            kept = np.append(kept, tied)
        order = kept[np.lexsort((*keys[kept].T[::-1], -counts[kept]))]
        keys = keys[order]
        return Groups(Counts(keys, counts[order]), self.total, texts_of(_values_in(keys), self.texts))

    def largest(self, most: int | None) -> tuple[Values, list[int]]:
        """Their values, group after group, and their totals."""
        leading = self.leading(most).counts
        return _values_in(leading.keys), leading.counts.tolist()


def _values_in(keys: Values) -> Values:
    return keys[:, : keys.shape[1] // 3 * 3].reshape(-1, 3)
