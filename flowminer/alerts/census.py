"""Who is in some flows: for each field, how many values it has and which are the heaviest.

Censuses merge and stay small, so one can follow an incident or a replay of any length.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.model import OpenField, Top, rounded
from flowminer.projection.catalog import canonical_order
from flowminer.projection.tally import Counts
from flowminer.records import Int64s, UInt64s, WrittenOnce
from flowminer.schema.columns import sum_by_code
from flowminer.schema.fields import RTT, Field, place_of
from flowminer.schema.flows import Flows, Measure
from flowminer.schema.patterns import items_of
from flowminer.schema.table import row_hashes
from flowminer.schema.values import Texts, Values, no_values, texts_of

SHOWN = 5
KEPT_HASHES = 8192  # so many values are counted exactly; more are estimated from the smallest hashes, to about 1%
_KEPT_VALUES = 256  # one that is forgotten had under 0.4% of the weight


def _hashes(values: Values) -> NDArray[np.uint64]:
    each = np.arange(len(values), dtype=np.int32).reshape(1, -1)
    return row_hashes(each, np.zeros(1, np.intp), np.ascontiguousarray(values), np.zeros(len(values), np.uint64))


@dataclass(frozen=True, eq=False)
class _Column:
    field: Field
    distinct: int
    exact: bool
    hashes: UInt64s  # the smallest, in order
    values: Values  # the heaviest
    weights: Int64s

    @staticmethod
    def of(field: Field, counts: Counts) -> _Column:
        hashes = np.sort(_hashes(counts.keys))[:KEPT_HASHES]
        return _Column(field, len(counts.keys), True, hashes, *_heaviest(counts))

    @staticmethod
    def merged(parts: Sequence[_Column]) -> _Column:
        hashes = np.sort(np.concatenate([part.hashes for part in parts]))
        hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]  # np.unique takes ten times as long
        exact = all(part.distinct == len(part.hashes) for part in parts)
        distinct = len(hashes)
        if not exact:
            estimate = round((KEPT_HASHES - 1) * 2.0**64 / float(hashes[KEPT_HASHES - 1]))
            distinct = max(distinct, estimate, *(part.distinct for part in parts))
        counts = Counts.merged([Counts(part.values, part.weights) for part in parts])
        heaviest = _heaviest(Counts(counts.keys[1:], counts.counts[1:]))  # the first is the missing value
        return _Column(parts[0].field, distinct, exact, hashes[:KEPT_HASHES], *heaviest)


def _counts(flows: Flows, field: Field, measure: Measure) -> Counts:
    codes, weights, size = flows.column(field), flows.weights(measure), len(flows.values)
    used = np.flatnonzero(rows := sum_by_code(codes, None, size))
    return Counts(flows.values[used], (rows if weights is None else sum_by_code(codes, weights, size))[used])


def _heaviest(counts: Counts) -> tuple[Values, NDArray[np.int64]]:
    """Ties go by hash, so that the order of the rows does not matter."""
    values, weights = counts.keys, counts.counts
    if len(weights) <= _KEPT_VALUES:
        return values, weights
    least = np.partition(weights, -_KEPT_VALUES)[-_KEPT_VALUES]
    above, tied = np.flatnonzero(weights > least), np.flatnonzero(weights == least)
    room = _KEPT_VALUES - len(above)
    kept = np.append(above, tied[np.argpartition(_hashes(values[tied]), room - 1)[:room]])
    return values[kept], weights[kept]


@dataclass(frozen=True, eq=False)
class Census(WrittenOnce):
    columns: tuple[_Column, ...]
    total: int
    texts: Texts
    complete: bool  # otherwise some of the flows are known only by a sample

    @staticmethod
    def of(flows: Flows, measure: Measure, complete: bool = True) -> Census:
        return Census.of_all([flows], measure, complete)

    @staticmethod
    def of_all(parts: Sequence[Flows], measure: Measure, complete: bool) -> Census:
        """A field at a time, and with no copy of the rows, since those of a flood are many."""
        columns = []
        for field in dict.fromkeys(field for part in parts for field in part.fields if field != RTT):
            counts = Counts.merged([_counts(part, field, measure) for part in parts])
            if len(counts.keys) > 1:  # the first is the missing value
                columns.append(_Column.of(field, Counts(counts.keys[1:], counts.counts[1:])))
        total = sum(part.total(measure) for part in parts)
        return Census._made(columns, total, [part.texts for part in parts], complete)

    @staticmethod
    def merged(parts: Sequence[Census]) -> Census:
        by_field: dict[Field, list[_Column]] = {}
        for column in (column for part in parts for column in part.columns):
            by_field.setdefault(column.field, []).append(column)
        columns = [same[0] if len(same) == 1 else _Column.merged(same) for same in by_field.values()]
        total, complete = sum(part.total for part in parts), all(part.complete for part in parts)
        return Census._made(columns, total, [part.texts for part in parts], complete)

    @staticmethod
    def _made(columns: Sequence[_Column], total: int, texts: Sequence[Texts], complete: bool) -> Census:
        kept = texts_of(np.concatenate([no_values(), *(column.values for column in columns)]), *texts)
        return Census(tuple(sorted(columns, key=lambda column: place_of(column.field.name))), total, kept, complete)

    def open_fields(self, pattern: Mapping[str, str]) -> dict[str, OpenField]:
        """Those that the pattern does not fix to one value."""
        fields = {}
        for column in self.columns:
            field, order = column.field, canonical_order(column.values)
            if field.name in pattern and not (field.prefixes and "/" in pattern[field.name]):
                continue
            leaders = order[np.argsort(-column.weights[order], kind="stable")[:SHOWN]]
            items = items_of(column.values[leaders], [field], self.texts)
            shares = column.weights[leaders] / max(1, self.total)
            top = [Top(value=item.text, share=rounded(share)) for item, share in zip(items, shares, strict=True)]
            fields[field.name] = OpenField(distinct=column.distinct, top=top)
            if not (self.complete and column.exact):
                fields[field.name]["estimate"] = "about" if self.complete else "at least"
        return fields
