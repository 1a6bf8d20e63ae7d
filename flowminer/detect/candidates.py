"""The patterns that FP-growth proposes: the closed ones of some rows, to be counted in others."""

from __future__ import annotations

import logging
from functools import cache

import numpy as np
from numpy.typing import NDArray

from flowminer.detect.sample import Rows, Sample
from flowminer.mining.miner import mine_affordably
from flowminer.mining.transactions import Itemsets, Transactions, count_sets
from flowminer.records import Floats
from flowminer.schema.patterns import Items

log = logging.getLogger(__name__)

_WEIGHT_UNITS = float(1 << 40)  # the miner counts in whole numbers


@cache
def _warn_once(length: int) -> None:
    log.warning("the fields make too many patterns, so an incident may be named by only %d of its items", length)


class Candidates:
    """The last is the empty pattern."""

    def __init__(
        self, sample: Sample, lines: Rows, rows: Rows, weights: Floats, least: float, left_out: NDArray[np.intp]
    ) -> None:
        """`lines` are the sample's columns that patterns may hold, and `left_out` the codes that they may not."""
        self._sample, self._lines = sample, lines
        sums = sample.item_sums(lines, rows, weights)
        sums[left_out] = 0
        codes = np.flatnonzero(sums >= max(least * (1 - 1e-9), 1e-30))
        self._codes = codes[np.lexsort(sample.table.keys[codes].T[::-1])]  # codes differ after a restart
        self._places = np.full(codes.max(initial=0) + 1, -1, np.int32)
        self._places[self._codes] = np.arange(len(codes))
        transactions, unit = self._transactions(rows, weights)
        sets, length = mine_affordably(transactions, max(1, int(least / unit)), "closed")
        self.held_to = length  # the most items of a pattern, where there would be too many without a limit
        if length:
            _warn_once(length)
        self.sets = Itemsets.joined([sets, Itemsets.of([[]], [transactions.total])])
        self.counts: Floats = self.sets.counts.astype(np.float64) * unit

    def count(self, rows: Rows, weights: Floats) -> Floats:
        transactions, unit = self._transactions(rows, weights)
        return count_sets(self.sets, transactions).astype(np.float64) * unit

    def items(self, index: int) -> Items:
        return self._sample.named(self._codes[self.sets.items[self.sets.starts[index] : self.sets.starts[index + 1]]])

    def _transactions(self, rows: Rows, weights: Floats) -> tuple[Transactions, float]:
        starts, items = self._sample.transactions(self._lines, rows, self._places)
        if len(weights) and weights.min() == weights.max() > 0:  # rows of equal weight are quicker to count
            return Transactions(starts, items, np.ones(len(rows), np.int64), len(self._codes)), float(weights[0])
        unit = max(float(weights.sum()), 1e-9) / _WEIGHT_UNITS
        return Transactions(starts, items, np.ceil(weights / unit).astype(np.int64), len(self._codes)), unit
