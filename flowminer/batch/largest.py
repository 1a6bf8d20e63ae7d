"""`top`: the largest values of some fields, counted exactly."""

from __future__ import annotations

from functools import partial

import numpy as np

from flowminer.batch.datasets import Dataset
from flowminer.batch.encoded import Encoded
from flowminer.batch.results import Patterns
from flowminer.mining.transactions import Itemsets, Transactions
from flowminer.projection.groups import Groups
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import place_of
from flowminer.schema.table import KeyTable
from flowminer.schema.values import KEY_SHIFT, value_text


class Top(Patterns):
    """A pattern for each group, the largest first."""

    def __init__(self, sets: Itemsets, encoded: Encoded, groups: int, grouped: int) -> None:
        super().__init__(sets, encoded)
        self.groups = groups
        """How many there are, with those that were cut off."""
        self.without_value = max(0, self.total - grouped)
        """How much of the total lacks a value in one of the fields, and so is in no group."""
        self.overlap = grouped > self.total
        """Whether connections are in several groups, as exporters saw them with different values."""

    def coverage(self, most: int | None = None) -> float:
        return min(1.0, float(self.sets.counts[:most].sum() / max(1, self.total)))


def largest_groups(dataset: Dataset, encoding: Encoding, most: int | None) -> Top:
    groups = dataset.fold(partial(Groups.of, encoding=encoding), Groups.merged)
    values, counts = groups.largest(most)
    table, names = KeyTable(len(values)), {field.key: field.name for field in encoding.fields}
    sets = Itemsets(np.arange(len(counts) + 1) * len(encoding.fields), table.add(values), np.array(counts, np.int64))

    def label(item: int) -> tuple[str, str]:
        tag, high, low = table.keys[item].tolist()
        return names[tag >> KEY_SHIFT], value_text((tag, high, low), groups.texts)

    whole = Transactions(np.zeros(2, np.int64), np.empty(0, np.int32), np.array([groups.total]), len(table))
    encoded = Encoded(
        whole, 1, label, dataset.account, encoding.weight, None, tuple(sorted(names.values(), key=place_of))
    )
    return Top(sets, encoded, len(groups), int(groups.counts.counts.sum()))
