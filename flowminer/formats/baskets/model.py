"""Baskets in flat arrays, and what a user can say of their form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flowminer.errors import UsageError

Order: TypeAlias = str | tuple[str, ...]  # its cells in the columns that name it

SEPARATORS = {"space": " ", "tab": "\t", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class BasketOptions:
    separator: str | None = None  # a space stands for any run of spaces and tabs
    columns: tuple[str, ...] = ()  # those that name the order, and then that of the item

    @staticmethod
    def of(separator: str | None, columns: str | Sequence[str | int] | None) -> BasketOptions:
        mark = SEPARATORS.get(str(separator).lower().replace("\\t", "tab"), separator)
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise UsageError(f"--separator: must be {', '.join(SEPARATORS)} or one ASCII character other than a quote")
        names = columns.split(",") if isinstance(columns, str) else columns or ()
        return BasketOptions(mark, tuple(str(name).strip() for name in names))


class Baskets(NamedTuple):
    starts: NDArray[np.int64]  # basket n is items[starts[n] : starts[n + 1]]
    items: NDArray[np.int32]  # codes into names; an item may repeat within a basket
    names: list[str]  # a name may be listed twice
    orders: list[Order] | None = None  # of each basket, if those of one order are still to be joined

    @staticmethod
    def of(rows: Iterable[Sequence[str]]) -> Baskets:
        texts: list[str] = []
        starts = [0]
        for row in rows:
            texts += row
            starts.append(len(texts))
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        items = np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))
        return Baskets(np.array(starts), items, list(numbers)).without_blanks()

    @staticmethod
    def of_pairs(rows: NDArray[Any], items: NDArray[Any], count: int, names: Iterable[str]) -> Baskets:
        """Basket `rows[n]`, of `count`, has the item `items[n]`."""
        starts = np.append(0, np.cumsum(np.bincount(rows, minlength=count)))
        return Baskets(starts, items[np.argsort(rows, kind="stable")].astype(np.int32), list(names))

    def renamed(self, names: list[str]) -> Baskets:
        return self._replace(names=names).without_blanks()

    def without_blanks(self) -> Baskets:
        if "" not in self.names:
            return self
        is_name = np.array([name != "" for name in self.names])
        kept, places = is_name[self.items], np.cumsum(is_name, dtype=np.int32) - 1
        starts = np.append(0, np.cumsum(kept))[self.starts]
        return Baskets(starts, places[self.items[kept]], list(filter(None, self.names)), self.orders)
