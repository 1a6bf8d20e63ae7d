"""The tables that hold baskets, told apart by their header and first rows. Files and frames share them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

from flowminer.errors import InputError
from flowminer.formats.baskets.lines import SPACE, first_rows, likely_separators
from flowminer.formats.baskets.model import Baskets, Order
from flowminer.formats.headers import printable
from flowminer.schema.fields import fold

Row: TypeAlias = Sequence[str]

# Names of columns, as `fold` leaves them. Of an item's names, the more readable come first.
_ID = "(?:id|no|nr|num|number|key|code)"
_ORDER = re.compile(rf"t?id|(?:order|transaction|trans|txn|invoice|basket|cart|receipt|bill|ticket|session){_ID}?")
_ROW_NAME = re.compile(rf"{_ORDER.pattern}|(?:customer|user|member|row){_ID}?|index|unnamed0|")
_THING = "(?:item|product|article|sku|stock|goods)s?"
_ITEMS = re.compile(rf"{_THING}(?:name|description|list)?|description"), re.compile(_THING + _ID)
_ID_VALUE = re.compile(r"[\w#-]*\d")
_NUMBERED = re.compile(rf"({_THING}|column|col|field|v|x|)(\d+)")

_FLAGS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "x"], True)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "f", "no", "n", "", "?", "na", "n/a", "nan"], False)
_SURE_FLAGS = {"1", "1.0", "true", "yes", "0", "0.0", "false", "no", ""}  # the others may as well be items

NAME_THE_COLUMNS = "name the order's column and the item's with --basket-columns ORDER,ITEM"


@lru_cache(maxsize=1 << 10)
def _presence(cell: str) -> bool | None:
    if cell.lower() in _FLAGS:
        return _FLAGS[cell.lower()]
    with suppress(ValueError):
        return float(cell.replace(",", ".")) > 0
    return None


def _whole(rows: Iterable[Row], header: Row) -> Iterator[Row]:
    """In a row with more or fewer cells than the header, the columns may have shifted."""
    for row in rows:
        if len(row) != len(header) and (len(row) < len(header) or any(row[len(header) :])):
            cells = printable(", ".join(row), 80)
            raise InputError(f"the header has {len(header)} cells, but this row has {len(row)}: {cells}")
        yield row


@dataclass(frozen=True)
class Padded:
    """A row is a basket, and each cell from `first` to `stop` is an item."""

    first: int
    stop: int | None

    def baskets(self, rows: Iterable[Row]) -> Baskets:
        return Baskets.of(row[self.first : self.stop] for row in rows)


@dataclass(frozen=True)
class OneHot:
    """A row is a basket, and each column from `first` on says how many it has of one item."""

    header: Row
    first: int

    def has(self, cell: str, column: int) -> bool:
        if (present := _presence(cell)) is None:
            where = f"{printable(cell, 40)!r} in the column {printable(self.header[column], 40)}"
            raise InputError(f"is a one-hot table, but {where} is not true, false or a count")
        return present

    def baskets(self, rows: Iterable[Row]) -> Baskets:
        columns = list(enumerate(self.header))[self.first :]
        return Baskets.of([name for n, name in columns if self.has(row[n], n)] for row in _whole(rows, self.header))


@dataclass(frozen=True)
class Listed:
    """A row is a basket, and one cell lists its items."""

    header: Row
    column: int
    separator: str

    def baskets(self, rows: Iterable[Row]) -> Baskets:
        cells = (row[self.column] for row in _whole(rows, self.header))
        return Baskets.of(next(iter(first_rows(cell, self.separator)), []) for cell in cells)


@dataclass(frozen=True)
class OrderLines:
    """A row is one item of one order."""

    header: Row
    order: tuple[int, ...]
    item: int

    def baskets(self, rows: Iterable[Row]) -> Baskets:
        orders: list[Order] = []
        lines = (row for row in _whole(rows, self.header) if row[self.item])  # a line of totals has no item

        def runs() -> Iterator[list[str]]:
            for order, run in groupby(lines, itemgetter(*self.order)):
                items = [row[self.item] for row in run]
                if not any(order):
                    raise InputError(f"a row with {printable(items[0], 80)!r} names no order")
                orders.append(order)
                yield items

        return Baskets.of(runs())._replace(orders=orders)


Table: TypeAlias = Padded | OneHot | Listed | OrderLines


def table_of(header: Row, rows: Sequence[Row], columns: Sequence[str] = ()) -> Table | None:
    """None if `header` is no header of baskets. `columns` are those that the user has named."""
    if columns:
        *order, item = (_place(header, name) for name in columns)
        return _by_order(header, rows, tuple(order), item)
    first = int(len(header) > 1 and _ROW_NAME.fullmatch(fold(header[0])) is not None)
    names, cells = header[first:], [cell.lower() for row in rows for cell in row[first:] if cell]
    has_names = len(set(names)) == len(names) > 1 and not {*map(str.lower, names)} <= _FLAGS.keys()
    is_grid = all(len(row) == len(header) for row in rows)
    if has_names and is_grid and cells and set(cells) <= _SURE_FLAGS:
        return OneHot(header, first)
    if table := _numbered(header, rows) or _named(header, rows):
        return table
    if has_names and all(_presence(name) is None for name in names):
        for start in range(first, 2):  # the first column may name the rows, whatever it is called
            bodies = [row[start:] for row in rows]
            repeats = any(len(set(body)) < len(body) for body in bodies)  # a basket does not list an item twice
            if is_grid and repeats and _is_presence({cell for body in bodies for cell in body}):
                return OneHot(header, start)
        if {"0", "false"} & set(cells) and sum(cell in _SURE_FLAGS for cell in cells) > len(cells) / 2:
            return OneHot(header, first)  # reading it names the row or column that does not fit
    if (
        is_grid
        and len(rows) > 1
        and any(_ORDER.fullmatch(fold(n)) and are_ids(c) for n, *c in zip(header, *rows, strict=True))
    ):
        raise _unclear(header)
    return None


def are_ids(cells: Iterable[str]) -> bool:
    return all(map(_ID_VALUE.fullmatch, cells))


def _unclear(header: Row) -> InputError:
    return InputError(f"is a table with the columns {printable(', '.join(header), 300)}; {NAME_THE_COLUMNS}")


def is_header(row: Row) -> bool:
    return any(pattern.fullmatch(fold(name)) for name in row for pattern in (_ORDER, *_ITEMS))


def _is_presence(cells: set[str]) -> bool:
    """Numbers that blanks alone pad are items, not counts."""
    found = {_presence(cell) for cell in cells if cell}
    return None not in found and (False in found or {*map(str.lower, cells)} <= _FLAGS.keys())


def _place(header: Row, name: str) -> int:
    for spell in (str, fold):
        if spell(name) in (names := [*map(spell, header)]):
            return names.index(spell(name))
    if name.isdecimal() and 1 <= int(name) <= len(header):
        return int(name) - 1
    raise InputError(
        f"has no column {name!r} for --basket-columns; its columns are {printable(', '.join(header), 300)}"
    )


def _numbered(header: Row, rows: Sequence[Row]) -> Padded | None:
    """Columns such as `Item 1, Item 2`, or `0, 1` as pandas writes them."""
    found = [(n, match) for n, name in enumerate(header) if (match := _NUMBERED.fullmatch(fold(name)))]
    if len(found) < 2 or not rows:
        return None
    first, stop, stem = found[0][0], found[-1][0] + 1, found[0][1][1]
    start = min(int(match[2]) for _, match in found)
    if {match[0] for _, match in found} != {f"{stem}{start + n}" for n in range(stop - first)}:
        return None
    cells = {fold(cell) if stem else cell for row in rows for cell in row[first:]} - {""}
    if stem:
        are_items = any(cell.startswith(stem) and cell.removeprefix(stem).isdigit() for cell in cells)
    else:
        are_items = start != 0 or all(map(str.isdigit, cells)) or any(len(row) != len(header) for row in rows)
    return None if are_items else Padded(first, stop if stop < len(header) else None)


def _named(header: Row, rows: Sequence[Row]) -> Table | None:
    names = [*map(fold, header)]
    items = next(filter(None, ([n for n, name in enumerate(names) if kind.fullmatch(name)] for kind in _ITEMS)), [])
    orders = [n for n, name in enumerate(names) if _ORDER.fullmatch(name)]
    orders = [n for n in orders if names[n] != "id"] or orders
    if not items or any(header[items[0]] in row for row in rows if row != header):
        return None
    if len(header) == 1 and rows:
        return _by_order(header, rows, (), 0)
    if len(orders) == len(items) == 1:
        return _by_order(header, rows, (orders[0],), items[0])
    if orders or (rows and all(len(row) == len(header) for row in rows)):
        raise _unclear(header)
    return None


def _by_order(header: Row, rows: Sequence[Row], order: tuple[int, ...], item: int) -> Table:
    """Where no order has a second row, a row must hold all of its items."""
    if order and len({tuple(row[n] for n in order if n < len(row)) for row in rows}) < len(rows):
        return OrderLines(header, order, item)
    if item == len(header) - 1 and any(any(row[len(header) :]) for row in rows):
        return Padded(item, None)
    cells = [row[item] for row in rows if item < len(row)]
    if any(cell.startswith(("[", "{")) for cell in cells):
        raise InputError(
            f"the column {header[item]} holds lists in brackets; parse them, and give them to flowminer.mine"
        )
    marks = likely_separators("\n".join(cells))
    is_list = fold(header[item]).endswith(("s", "list"))
    if order and not is_list:  # unsorted lines may repeat their orders further down
        return OrderLines(header, order, item)
    return Listed(header, item, marks[0] if marks else SPACE)
