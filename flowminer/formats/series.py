"""A polars column as cells. Numbers and times keep their types, and become text only where a field is text."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowminer.formats.cells import Cells, TextCells
from flowminer.formats.dates import Kind
from flowminer.formats.kernels.machine import Status, padded
from flowminer.schema.numbers import NO_UNIT, UNIT_EXPONENTS, Notation
from flowminer.schema.table import distinct_numbers

_EXACT_DIGITS = 15  # of a float64; rounding to these undoes the error of a change of unit
_LAST_TIME = 9_200_000_000_000  # ms; as in files, where nanosecond clocks end


def cells_of(column: pl.Series) -> Cells:
    kind = column.dtype
    if kind == pl.Float32:  # by way of its shortest spelling, so that 0.1 stays 0.1
        return TypedCells(column.cast(pl.String).cast(pl.Float64).fill_nan(None))
    if kind.is_float() or kind.is_decimal():
        return TypedCells(column.cast(pl.Float64).fill_nan(None))
    if (kind.is_integer() and kind not in (pl.Int128, pl.UInt128)) or kind in (pl.Datetime, pl.Date, pl.Duration):
        return TypedCells(column)
    if kind.is_nested() or kind in (pl.Object, pl.Binary):
        column = pl.Series([plain_text(value) for value in column.to_list()], dtype=pl.String)
    return joined_text(column.cast(pl.String).str.strip_chars())


def plain_text(value: object) -> str:
    data = value if isinstance(value, bytes) else b"" if value is None else str(value).encode(errors="replace")
    return data.decode(errors="replace")


def joined_text(column: pl.Series) -> TextCells:
    edges = np.append(0, column.str.len_bytes().fill_null(0).cum_sum().to_numpy()).astype(np.uint32)
    return TextCells(padded(column.str.join("").cast(pl.Binary).item()), np.column_stack([edges[:-1], edges[1:]]))


@dataclass(frozen=True)
class TypedCells:
    column: pl.Series

    def __len__(self) -> int:
        return len(self.column)

    def distinct(self, skip: Status, codes: NDArray[np.int32]) -> TypedCells:
        bits = self.column.to_physical().fill_null(0).to_numpy()
        return TypedCells(self.column.gather(distinct_numbers(bits, self.missing(skip).view(np.uint8), codes)))

    def numbers(self, skip: Status, notation: Notation) -> NDArray[np.float64]:
        column, shift = self.column, notation.shift
        if column.dtype == pl.Duration and notation.unit != NO_UNIT:
            column, shift = column.dt.total_nanoseconds(), UNIT_EXPONENTS["ns"] - notation.unit
        if column.dtype.is_temporal():
            return np.full(len(column), np.nan)
        column = column.cast(pl.Float64)
        if shift:
            column = (column * 10.0**shift).round_sig_figs(_EXACT_DIGITS)
        numbers = column.to_numpy()
        return np.where((skip == 0) & np.isfinite(numbers), numbers + 0.0, np.nan)

    def missing(self, skip: Status) -> NDArray[np.bool_]:
        return np.asarray(self.column.is_null().to_numpy() | (skip != 0))

    def datetimes(self, skip: Status) -> tuple[Status, NDArray[np.int64]] | None:
        if self.column.dtype not in (pl.Datetime, pl.Date):
            return None
        kind = Kind.ABSOLUTE if getattr(self.column.dtype, "time_zone", None) else Kind.LOCAL
        times = self.column.dt.epoch("ms").fill_null(-1).to_numpy(writable=True)
        return ((skip == 0) & (times >= 0) & (times < _LAST_TIME)) * np.uint8(kind), times

    def written(self) -> TextCells:
        column = self.column
        if column.dtype == pl.Duration:
            return joined_text(column.dt.to_string("polars"))
        # pandas turns a column of whole numbers into floats if one is missing.
        return joined_text(column.cast(pl.String).str.strip_suffix(".0"))
