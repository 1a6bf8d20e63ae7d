"""Baskets as Python programs hold them: collections, matrices and frames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowminer.errors import InputError, UsageError
from flowminer.formats.baskets.model import BasketOptions, Baskets
from flowminer.formats.baskets.tables import NAME_THE_COLUMNS, OneHot, Padded, Table, table_of
from flowminer.formats.headers import printable

_BASKETS_AT_ONCE = 100_000
_HEAD_ROWS = 1000  # of a frame, to tell what kind of table it is
_MOSTLY_EMPTY = 1 / 3  # of a matrix's cells; so many zeros are padding or counts, not an item


def item_text(item: object) -> str:
    """Empty for what stands for no item. 7.0 is 7, since a gap turns a column of whole numbers into floats."""
    if type(item) is str:
        return "" if item.isspace() else item
    if type(item) is int:
        return str(item)
    if isinstance(item, float | np.floating | Decimal):
        return "" if item != item else str(int(item)) if float(item).is_integer() else str(item)
    if item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(item, Iterator) or getattr(item, "shape", None):
        raise UsageError(
            f"an item cannot be a {type(item).__name__}; of a groupby, give the items alone, as "
            "frame.groupby('order')['item'], or give the frame itself with basket_columns=('order', 'item')"
        )
    return str(item).strip() and str(item)


def of_collection(source: Any) -> Iterator[Baskets]:
    if type(source).__module__.startswith("scipy.sparse"):
        yield _of_matrix(source)
        return
    if isinstance(source, np.ndarray) and source.ndim == 2 and _is_one_hot(source):
        yield _of_matrix(np.asarray(source))
        return
    if type(source).__name__ == "SeriesGroupBy":
        source = (group.to_list() for _, group in source)
    remaining = iter(source)
    baskets = list(islice(remaining, _BASKETS_AT_ONCE))
    one_hot = _are_flags(baskets)
    while baskets:
        if one_hot and not _are_flags(baskets):
            raise UsageError("the first transactions are one-hot rows, but later ones are not")
        yield _of_matrix(np.array(baskets)) if one_hot else Baskets.of(map(_items, baskets))
        baskets = list(islice(remaining, _BASKETS_AT_ONCE))


def of_frame(frame: Any, options: BasketOptions) -> Iterator[Baskets]:
    """A polars or pandas frame."""
    if hasattr(type(frame), "collect"):
        frame = frame.collect()
    elif options.columns and hasattr(type(frame), "index") and any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = frame.get_columns() if hasattr(type(frame), "get_columns") else [cells for _, cells in frame.items()]
    header = [str(name) for name in frame.columns]
    heads = [column.head(_HEAD_ROWS).to_list() for column in columns]
    lists = [n for n, head in enumerate(heads) if any(isinstance(v, list | tuple | set | np.ndarray) for v in head)]
    if lists:
        chosen = [n for n in lists if header[n] in options.columns[-1:]] if options.columns else lists
        if len(chosen) != 1:
            names = printable(", ".join(header[n] for n in lists), 300)
            raise UsageError(f"the frame has lists in {names}; give the one column that holds the baskets")
        yield from of_collection([] if cell is None else cell for cell in columns[chosen[0]].to_list())
    elif len(frame):
        table = _table(header, [*zip(*(map(item_text, head) for head in heads), strict=True)], options)
        if isinstance(table, OneHot):
            rows = [_present(table, column, n) for n, column in enumerate(columns) if n >= table.first]
            items = np.repeat(np.arange(len(rows)), [len(some) for some in rows])
            yield Baskets.of_pairs(np.concatenate(rows), items, len(frame), header[table.first :])
            return
        for start in range(0, len(frame), _BASKETS_AT_ONCE):
            texts = (
                map(item_text, getattr(column, "iloc", column)[start : start + _BASKETS_AT_ONCE].to_list())
                for column in columns
            )
            yield table.baskets(zip(*texts, strict=True))


def _table(header: list[str], rows: Sequence[Sequence[str]], options: BasketOptions) -> Table:
    if not options.columns and header == [str(n) for n in range(len(header))]:  # the frame was made of bare rows
        cells = {cell for row in rows for cell in row}
        return OneHot(header, 0) if cells <= {"0", "1"} or cells <= {"True", "False", ""} else Padded(0, None)
    if table := table_of(header, rows, options.columns):
        return table
    raise InputError(
        f"the frame, with the columns {printable(', '.join(header), 300)}, is not one-hot and has no column of lists; "
        f"{NAME_THE_COLUMNS}, or give its rows if each cell is an item"
    )


def _present(table: OneHot, column: Any, place: int) -> NDArray[np.intp]:
    values = column.to_numpy()
    if values.dtype.kind not in "biuf":
        values = np.array([table.has(item_text(value), place) for value in column.to_list()])
    return np.flatnonzero(values > 0)


def _of_matrix(matrix: Any) -> Baskets:
    """Its items are the numbers of its columns."""
    rows, columns = (matrix > 0).nonzero()
    used, items = np.unique(columns, return_inverse=True)
    return Baskets.of_pairs(rows, items, matrix.shape[0], map(str, used.tolist()))


def _is_one_hot(matrix: NDArray[Any]) -> bool:
    if matrix.dtype.kind not in "biuf" or np.ma.is_masked(matrix):
        return False
    if matrix.dtype.kind == "b" or ((matrix == 0) | (matrix == 1)).all():
        return True
    empty = matrix <= 0
    if empty.mean() >= _MOSTLY_EMPTY and empty.sum(axis=1).max() > 1:
        raise UsageError(
            "the array's many zeros may be counts or padding; give `array > 0` if each column is an item, "
            "or else lists without the padding"
        )
    return False


def _are_flags(rows: Sequence[Any]) -> bool:
    """Rows of booleans, or of more zeros and ones than a basket of those two items would have."""
    return bool(rows) and all(
        isinstance(row, list | tuple | np.ndarray)
        and len(row) == len(rows[0]) > 0
        and all(
            isinstance(cell, (int | float | np.number | np.bool_) if len(row) > 2 else bool | np.bool_) for cell in row
        )
        and set(row) <= {0, 1}
        for row in rows
    )


def _items(basket: object) -> list[str]:
    if not isinstance(basket, list | tuple | set):
        if isinstance(basket, Mapping):
            return [f"{field}={text}" for field, value in basket.items() if (text := item_text(value))]
        if isinstance(basket, str) and any(letter.isspace() or letter in ",;|" for letter in basket):
            raise UsageError(
                f"the transaction {basket[:40]!r} is a string, whose items would be letters; split it first"
            )
        if isinstance(basket, bytes) or not isinstance(basket, Iterable) or hasattr(basket, "columns"):
            raise UsageError(f"a transaction must be a collection of items, not {type(basket).__name__}")
    return [*map(item_text, basket)]
