"""Data frames and Parquet files."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from flowminer.errors import InputError
from flowminer.formats import hints
from flowminer.formats.fields import FieldReader
from flowminer.formats.headers import no_flow_columns
from flowminer.formats.layout import Header, Layout
from flowminer.formats.logs import mark_other_logs
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import MAX_EXAMPLES, Batch, Reject, check_weight, is_rejected, read_numbers, unnamed_rows
from flowminer.formats.series import cells_of, joined_text, plain_text
from flowminer.formats.table import Table, classify
from flowminer.formats.verdicts import FLOW, SKIPPED
from flowminer.schema.fields import DEFAULT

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
    top = enumerate(frame.collect_schema().items())
    leaves = [leaf for place, (name, kind) in top for leaf in _leaves(name, pl.nth(place), kind)]

    def slices(columns: list[int]) -> Iterator[pl.DataFrame]:
        wanted = frame.select(leaves[column][1].alias(str(column)) for column in columns)
        return wanted.collect_batches(chunk_size=SLICE_ROWS)

    return _read(tuple(name for name, _ in leaves), slices, options)


def _leaves(name: str, column: pl.Expr, kind: object) -> Iterator[tuple[str, pl.Expr]]:
    """A struct's members are named as nested keys of JSON are."""
    if isinstance(kind, pl.Struct):
        for place, member in enumerate(kind.fields):
            yield from _leaves(f"{name}.{member.name}", column.struct[place], member.dtype)
    else:
        yield name, column


def _read(
    names: tuple[str, ...], slices: Callable[[list[int]], Iterable[pl.DataFrame]], options: ReadOptions
) -> Iterator[Batch]:
    """`slices` gives the columns at some positions, each named by its position."""
    layout = Layout.of(Header(names, ","), options)
    assert layout.plan is not None
    if layout.plan.named_fields < 2 and len(layout.plan.fields.keys() & DEFAULT) < 2:
        raise no_flow_columns(names)
    check_weight(layout, options)
    columns, batch, now = layout.plan.wanted(options), None, time.time()
    unused_time = []
    if options.times and not layout.timed:
        for rows in islice(slices(list(range(len(names)))), 1):
            unused_time = hints.unused_time(_named_cells(rows[:1], names), layout)
    for rows in slices(columns):
        batch = _read_rows(rows, layout, options, now)
        layout = batch.layout
        yield replace(batch, warnings=(*unused_time, *batch.warnings))
    if batch is None:
        yield _read_rows(pl.DataFrame(schema=dict.fromkeys(map(str, columns), pl.String)), layout, options, now)


def _read_rows(rows: pl.DataFrame, layout: Layout, options: ReadOptions, now: float) -> Batch:
    assert layout.header is not None and layout.plan is not None
    cells = {int(column.name): cells_of(column) for column in rows}
    status = np.zeros(len(rows), np.uint8)
    mark_other_logs(cells, status, layout.plan)
    reader = FieldReader(cells, status, layout.plan, decimal_comma=False)
    flows = reader.read(options.fields)
    if layout.plan.of_flows:
        status[unnamed_rows(flows, np.flatnonzero(status == FLOW))] = SKIPPED
        # A frame made from a spreadsheet may hold its totals and titles.
        if len(bad := np.flatnonzero(is_rejected(status))):
            status[bad[classify(_as_lines(rows[bad]), np.arange(len(bad)), layout, options) != FLOW]] = SKIPPED
    flows, calendar = read_numbers(cells, status, flows, layout, options, now)
    examples = []
    for row in np.flatnonzero(is_rejected(status))[:MAX_EXAMPLES].tolist():
        column = hints.bad_column(_named_cells(rows[row], layout.header.names), int(status[row]), layout, options)
        examples.append(Reject.of(row + 1, int(status[row]), _as_lines(rows[row]).line(0), column))
    verdicts = Counter(dict(enumerate(np.bincount(status).tolist())))
    return Batch.of(flows, replace(layout, calendar=calendar), +verdicts, examples, reader.warnings)


def _named_cells(row: pl.DataFrame, names: tuple[str, ...]) -> dict[str, str]:
    return {names[int(column.name)]: "".join(cells_of(column).written().strings()) for column in row}


def _as_lines(rows: pl.DataFrame) -> Table:
    texts = pl.DataFrame([cells_of(column).written().strings() for column in rows], orient="col")
    lines = joined_text(texts.select(pl.concat_str(pl.all(), separator=",") + "\n").to_series())
    return Table(lines.text, np.append(lines.spans[:, 0], lines.spans[-1, 1]), np.zeros(len(rows), np.uint8), {})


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
        return pl.Series([plain_text(value) for value in values], dtype=pl.String)
