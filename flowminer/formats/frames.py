"""Data frames and Parquet files. Their wanted columns are written as CSV, so that one reader decides every value."""

import io
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import polars as pl

from flowminer.errors import InputError
from flowminer.formats.headers import no_flow_columns
from flowminer.formats.layout import Header, Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.plan import Columns, make_plan
from flowminer.formats.reader import Batch, check_weight, read_lines
from flowminer.schema.fields import DEFAULT

Key = TypeVar("Key")
SLICE_ROWS = 200_000


def read_frame(frame: Any, options: ReadOptions) -> Iterator[Batch]:
    """Reads a polars or pandas frame. A batch's lines are its rows, and there is always one batch at least."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _read_polars(frame.lazy(), options)
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def slices(columns: list[int]) -> Iterator[pl.DataFrame]:
        for start in range(0, len(frame), SLICE_ROWS):
            rows = frame.iloc[start : start + SLICE_ROWS]
            yield pl.DataFrame({str(column): _from_pandas(rows.iloc[:, column]) for column in columns})

    return _read(tuple(map(str, frame.columns)), slices, options)


def read_parquet(source: str | os.PathLike[str] | IO[bytes], options: ReadOptions) -> Iterator[Batch]:
    # An absolute path cannot be taken for a URL.
    file = Path(source).absolute() if isinstance(source, str | os.PathLike) else source
    try:
        yield from _read_polars(pl.scan_parquet(file, glob=False), options)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot be read as Parquet: {reason}") from None


def _read_polars(frame: pl.LazyFrame, options: ReadOptions) -> Iterator[Batch]:
    def slices(columns: list[int]) -> Iterator[pl.DataFrame]:
        wanted = frame.select(pl.nth(column).alias(str(column)) for column in columns)
        return wanted.collect_batches(chunk_size=SLICE_ROWS)

    return _read(tuple(frame.collect_schema().names()), slices, options)


def _read(
    names: tuple[str, ...], slices: Callable[[list[int]], Iterable[pl.DataFrame]], options: ReadOptions
) -> Iterator[Batch]:
    plan = make_plan(names, options)
    if plan.named_fields < 2 and len(plan.fields.keys() & DEFAULT) < 2:
        raise no_flow_columns(names)
    check_weight(Layout(Header(names, ","), plan=plan), options)
    columns = plan.wanted(options)

    def renumbered(found: Mapping[Key, Columns]) -> dict[Key, Columns]:
        read = {key: each for key, each in found.items() if set(each.columns) <= set(columns)}
        return {key: replace(each, columns=tuple(map(columns.index, each.columns))) for key, each in read.items()}

    kept = tuple(names[column] for column in columns)
    line = ",".join(kept).encode(errors="replace").decode("latin-1")
    layout = Layout(
        Header(kept, ",", line),
        seen=names,
        plan=replace(plan, fields=renumbered(plan.fields), roles=renumbered(plan.roles)),
    )
    batch, now = None, time.time()
    for rows in slices(columns):
        data = io.BytesIO()
        pl.DataFrame([_writable(column) for column in rows]).write_csv(data, include_header=False)
        batch = read_lines(data.getvalue(), layout, options, now)
        layout = batch.layout
        yield batch
    if batch is None:
        yield read_lines(b"", layout, options, now)


def _writable(column: pl.Series) -> pl.Series:
    """The column with values that CSV can hold, each on one line."""
    kind = column.dtype
    if kind == pl.Duration:
        return column.dt.total_nanoseconds().cast(pl.String) + "ns"
    if kind.is_numeric() or kind.is_temporal():
        return column
    if kind.is_nested() or kind in (pl.Object, pl.Binary):
        column = pl.Series(column.name, [_text(value) for value in column.to_list()], pl.String)
    column = column.cast(pl.String)
    return column.str.replace_all("\n", " ", literal=True) if column.str.contains("\n", literal=True).any() else column


def _text(value: object) -> str:
    data = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    return data.decode(errors="replace")


def _from_pandas(column: Any) -> pl.Series:
    """`polars.from_pandas` needs pyarrow, and refuses a column of mixed objects."""
    if getattr(column.dtype, "tz", None) is not None:
        return _from_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufMm":
        values = column.to_numpy()
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "Mm" else values)
    values = column.to_numpy(dtype=object, na_value="").tolist()
    try:
        return pl.Series(values, dtype=pl.String)
    except (TypeError, ValueError):
        return pl.Series([_text(value) for value in values], dtype=pl.String)
