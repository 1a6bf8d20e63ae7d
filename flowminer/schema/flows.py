"""Flows in columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from flowminer.records import Int32s, Int64s
from flowminer.schema.fields import Field
from flowminer.schema.values import Texts, Values, no_values

Measure: TypeAlias = Literal["flows", "bytes", "packets"]
MEASURES: tuple[Measure, ...] = get_args(Measure)
# What a row has where its input has no such column. Any other number is 0.
DEFAULTS = {"flows": 1, "sampling": 1, "stride": 1}


@dataclass(frozen=True, eq=False)
class Flows:
    """Rows as codes into a table of values, so that work on a value is done once and not per row.

    The table may repeat a value or hold one that no row uses. Its first entry is the missing value.

    `numbers` has those of these that the input has and the caller asked for: the measures, with bytes and packets
    already multiplied by the rate in `sampling`; the `duration` in milliseconds; and the `stride`, by which
    the measures of a row from a thinned history have been multiplied.
    """

    fields: tuple[Field, ...]
    codes: Int32s  # shape (fields, rows), C order
    values: Values
    texts: Texts = field(default_factory=dict)
    time: Int64s | None = None  # milliseconds since the epoch: a flow's end where there is one
    numbers: Mapping[str, Int64s] = field(default_factory=dict)

    @staticmethod
    def empty() -> Flows:
        return Flows((), np.empty((0, 0), np.int32), no_values())

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    @property
    def nbytes(self) -> int:
        arrays: list[NDArray[np.generic]] = [self.codes, self.values, *self.numbers.values()]
        arrays += [] if self.time is None else [self.time]
        return sum(array.nbytes for array in arrays) + sum(len(text) + 200 for text in self.texts.values())

    def column(self, wanted: Field) -> NDArray[np.int32]:
        """A field's codes, which are all 0 if the input lacks it."""
        keys = [each.key for each in self.fields]  # comparing the fields themselves is many times slower
        return self.codes[keys.index(wanted.key)] if wanted.key in keys else np.zeros(len(self), np.int32)

    def columns(self, wanted: tuple[Field, ...]) -> NDArray[np.int32]:
        """A line of codes for each of these fields."""
        if wanted == self.fields:
            return self.codes
        line_of = {each.key: line for line, each in enumerate(self.fields)}
        lines = [line_of.get(each.key, -1) for each in wanted]
        codes = np.concatenate([self.codes, np.zeros((1, len(self)), np.int32)]) if -1 in lines else self.codes
        return codes.take(lines, axis=0)

    def number(self, name: str) -> NDArray[np.int64]:
        return self.numbers[name] if name in self.numbers else np.full(len(self), DEFAULTS.get(name, 0))

    def weights(self, measure: Measure) -> NDArray[np.int64] | None:
        """None if each row weighs 1."""
        return self.numbers.get(measure) if measure == "flows" else self.number(measure)

    def total(self, measure: Measure) -> int:
        return int(self.numbers[measure].sum()) if measure in self.numbers else len(self) * DEFAULTS.get(measure, 0)

    def take(self, rows: NDArray[np.intp] | slice) -> Flows:
        """Some rows, with the same table."""
        return Flows(
            self.fields,
            np.ascontiguousarray(self.codes[:, rows]) if isinstance(rows, slice) else self.codes.take(rows, axis=1),
            self.values,
            self.texts,
            None if self.time is None else self.time[rows],
            {name: column[rows] for name, column in self.numbers.items()},
        )

    def where(self, kept: NDArray[np.bool_]) -> Flows:
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def within(self, span: int) -> Flows:
        """With only that part of a longer flow's volume which its last `span` milliseconds had."""
        if (duration := self.numbers.get("duration")) is None or duration.max(initial=0) <= span:
            return self
        part = span / np.maximum(duration, span)
        volumes: dict[str, Int64s] = {
            name: np.rint(self.numbers[name] * part).astype(np.int64) for name in MEASURES[1:] if name in self.numbers
        }
        return replace(self, numbers={**self.numbers, **volumes, "duration": np.minimum(duration, span)})
