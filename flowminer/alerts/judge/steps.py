"""Runs of steps. A step is a sample of one pane, with the pane's true total."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flowminer.projection.projection import Item
from flowminer.schema.columns import join, recode, rtts
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable
from flowminer.schema.values import DST_IP, DST_PORT, ERSPAN_IP, FIELDS, PROTO, RTT, SRC_IP, SRC_PORT, Form, tag
from flowminer.windows.shelf import Arrays, new_name

# A row's items by field and depth. The rtt is no item here: it is what `slow` measures.
COLUMNS = (
    *((address, depth) for address in (SRC_IP, DST_IP) for depth in range(3)),
    *((other, 0) for other in (SRC_PORT, DST_PORT, PROTO, ERSPAN_IP)),
)
_MOST_RTT = 1e30  # fits a float32
_DEPTH_OF_LENGTH = {0: 0, 24: 1, 64: 1, 16: 2, 48: 2}

Ints: TypeAlias = NDArray[np.int64]
Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Coded: TypeAlias = Sequence[tuple[int, int]]  # a pattern as columns and codes


def field_of(item: Item) -> int:
    return item[0] & 255


def depth_of(item: Item) -> int:
    return _DEPTH_OF_LENGTH[item[0] >> 16]


def column_of(item: Item) -> int:
    return COLUMNS.index((field_of(item), depth_of(item)))


def matching(items: NDArray[np.int32], pattern: Coded) -> Rows:
    if not pattern:
        return np.arange(items.shape[1])
    rows = np.flatnonzero(items[pattern[0][0]] == pattern[0][1])
    for column, code in pattern[1:]:
        rows = rows[items[column][rows] == code]
    return rows


@dataclass(frozen=True, eq=False)
class Steps:
    at: Ints
    end: Ints
    span: Ints  # the time that each stands for
    total: Ints
    sizes: Ints  # rows in each sample
    items: NDArray[np.int32]  # shape (columns, rows): codes in the baseline's table
    rtt: NDArray[np.float32]
    name: str = field(default_factory=new_name)

    @staticmethod
    def of(sample: Flows, table: KeyTable, at: int, end: int, span: int, total: int) -> Steps:
        items = np.empty((len(COLUMNS), len(sample)), np.int32)
        own = sample.values.take(sample.codes.ravel(), axis=0).reshape(len(FIELDS), len(sample), 3)
        for column, (number, depth) in enumerate(COLUMNS):
            items[column] = table.add(_EVERYTHING.items(own[number], depth))
        ats, ends, spans, totals, sizes = np.array([[at], [end], [span], [total], [len(sample)]], np.int64)
        return Steps(ats, ends, spans, totals, sizes, items, np.minimum(rtts(sample), _MOST_RTT).astype(np.float32))

    @staticmethod
    def joined(parts: Sequence[Steps]) -> Steps:
        arrays = [part.arrays() for part in parts]
        columns: dict[str, Any] = {name: np.concatenate([part[name] for part in arrays], axis=-1) for name in arrays[0]}
        return Steps(**columns)

    def __len__(self) -> int:
        return len(self.at)

    def arrays(self) -> Arrays:
        return {name: array for name, array in vars(self).items() if name != "name"}

    def per_step(self, rows: Rows) -> Ints:
        """How many of these rows, which are in order, each step has."""
        return np.diff(np.searchsorted(rows, np.cumsum(self.sizes)), prepend=0)

    def spread(self, wanted: NDArray[Any]) -> Rows:
        """So many rows of each step, as far as it has them."""
        counts = np.minimum(np.ceil(wanted).astype(np.int64), self.sizes)
        nth = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        within = ((nth + 0.5) * np.repeat(self.sizes / np.maximum(counts, 1), counts)).astype(np.intp)
        rows: Rows = within + np.repeat(np.cumsum(self.sizes) - self.sizes, counts)
        return rows

    def in_proportion(self, chosen: Mask, most: int) -> Rows:
        """About `most` rows of the chosen steps, each step by its true total."""
        totals = self.total * chosen
        return self.spread(totals * min(1.0, most / max(1, totals.sum())))

    def thinned(self, wanted: NDArray[Any]) -> Steps:
        rows = self.spread(wanted)
        items = self.items.take(rows, axis=1)
        return replace(self, sizes=self.per_step(rows), items=items, rtt=self.rtt[rows], name=new_name())

    def flows(self, rows: Rows, table: KeyTable) -> Flows:
        measured = self.rtt[rows].astype(str).astype(np.float64)  # by way of text, 0.1 stays 0.1
        readings = np.zeros((len(rows), 3), np.uint64)
        readings[:, 0], readings[:, 2] = tag(RTT, Form.REAL), measured.view(np.uint64)
        used, items = self._own_codes(self.items.take(rows, axis=1))
        codes = np.empty((len(FIELDS), len(rows)), np.int32)
        codes[RTT] = np.where(np.isnan(measured), 0, len(used) + np.arange(len(rows)))
        for column, (number, depth) in enumerate(COLUMNS):
            if depth == 0:
                codes[number] = items[column]
        return join([Flows(codes, np.concatenate([table.keys[used], readings]))])

    def exported(self, table: KeyTable) -> Arrays:
        """With a table of its own, for storing."""
        used, items = self._own_codes(self.items)
        return self.arrays() | {"items": items, "values": table.keys[used]}

    @staticmethod
    def imported(arrays: Arrays, table: KeyTable, name: str) -> Steps:
        columns: dict[str, Any] = arrays | {"items": recode(arrays["items"], table.add(arrays["values"]))}
        del columns["values"]
        return Steps(**columns, name=name)

    @staticmethod
    def _own_codes(items: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        used, codes = np.unique(np.append(items, np.int32(0)), return_inverse=True)
        return used, codes[:-1].astype(np.int32).reshape(items.shape)


_EVERYTHING = Encoding()
