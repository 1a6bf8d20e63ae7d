"""What `mine` and `rules` return. Results stay in columns, and become text or objects only when asked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from flowminer.batch.encoded import Encoded
from flowminer.mining import rules as mined
from flowminer.mining.transactions import Itemsets

if TYPE_CHECKING:
    import polars as pl

    from flowminer.batch.spelling import Numbers, Spelling

Members: TypeAlias = dict[str, str] | list[str]  # fields and values, or a basket's sorted items
Row = TypeVar("Row")

_ROWS_AT_ONCE = 100_000
_OBJECTS_AT_ONCE = 5000  # more would outlive young collections, and make the garbage collector slow


@dataclass(slots=True)
class Pattern:
    pattern: Members
    count: int
    support: float


@dataclass(slots=True)
class Rule:
    antecedent: Members
    consequent: Members
    count: int
    support: float
    confidence: float
    lift: float
    leverage: float
    conviction: float  # infinite for a rule that never fails


class Result(Generic[Row]):
    """Has a length, iterates by falling count and then by text, and can be indexed and sliced."""

    _row: Callable[..., Row]
    _sides: tuple[str, ...]  # the columns that hold a set's number

    def __init__(self, sets: Itemsets, encoded: Encoded) -> None:
        self.sets, self.encoded = sets, encoded
        self.total = encoded.transactions.total
        """The flows, bytes, packets or baskets that supports are shares of."""
        self.min_count = encoded.least
        self.rejected = dict(encoded.account.rejected)
        """Lines that were skipped, by reason."""
        self.refused = dict(encoded.account.refused)
        """Files that could not be read, or not to their end, each with the message."""
        self.estimated = encoded.account.estimated
        """Whether the counts rest on a thinned part of the daemon's history."""

    def _columns(self) -> dict[str, NDArray[Any]]:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Row]:
        for part in self._frame.iter_slices(_OBJECTS_AT_ONCE):
            yield from self._rows(part)

    @overload
    def __getitem__(self, index: int) -> Row: ...

    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...

    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return list(self._rows(self._frame[np.arange(*index.indices(len(self)))]))
        if not -len(self) <= index < len(self):
            raise IndexError(f"there are {len(self):,} {type(self).__name__.lower()}")
        return next(self._rows(self._frame.slice(index, 1)))

    def __repr__(self) -> str:
        skipped = f", {sum(self.rejected.values()):,} lines rejected" * bool(self.rejected)
        skipped += f", {len(self.refused):,} files refused" * bool(self.refused)
        return f"<{len(self):,} {type(self).__name__.lower()} in {self.total:,} {self.encoded.weight}{skipped}>"

    def to_polars(self) -> pl.DataFrame:
        """A flow pattern is its text, and a basket pattern a list."""
        return self._spelled(self._frame, self._spelling.column)

    def readable(self, most: int | None = None) -> Iterator[pl.DataFrame]:
        """The first rows, in parts, with each pattern as text that is safe to print."""
        for part in self._first(most).iter_slices(_ROWS_AT_ONCE):
            yield self._spelled(part, self._spelling.safe_text)

    def json_lines(self, most: int | None = None) -> Iterator[str]:
        """Many lines at a time."""
        import polars as pl

        for part in self._first(most).iter_slices(_ROWS_AT_ONCE):
            part = self._spelled(part, self._spelling.json).with_columns(pl.col(pl.Float64).replace(np.inf, None))
            cells = (f'"{name}": ' + pl.col(name).cast(pl.String).fill_null("null") for name in part.columns)
            ending = ', "estimated": true}\n' if self.estimated else "}\n"
            yield part.select(("{" + pl.concat_str(cells, separator=", ") + ending).str.join()).item()

    @cached_property
    def _spelling(self) -> Spelling:
        from flowminer.batch.spelling import Spelling

        return Spelling(self.sets, self.encoded)

    @cached_property
    def _frame(self) -> pl.DataFrame:
        import polars as pl

        columns = self._columns()
        used = np.flatnonzero(np.bincount(np.concatenate([columns[side] for side in self._sides])))
        texts = [self._spelling.text(part) for part in np.array_split(used, 1 + len(used) // _ROWS_AT_ONCE)]
        place = np.zeros(len(self.sets), np.uint32)
        place[used[pl.concat(texts).arg_sort().to_numpy()]] = np.arange(len(used))
        order = np.lexsort([*(place[columns[side]] for side in reversed(self._sides)), -columns["count"]])
        return pl.DataFrame({name: column[order] for name, column in columns.items()})

    def _first(self, most: int | None) -> pl.DataFrame:
        return self._frame if most is None else self._frame.head(min(most, len(self)))

    def _spelled(self, frame: pl.DataFrame, spell: Callable[[Numbers], pl.Series]) -> pl.DataFrame:
        return frame.with_columns(spell(frame[side].to_numpy()).alias(side) for side in self._sides)

    def _rows(self, frame: pl.DataFrame) -> Iterator[Row]:
        sides = (self._spelling.objects(frame[side].to_numpy()) for side in self._sides)
        return map(self._row, *sides, *(column.to_list() for column in frame.drop(self._sides)))


class Patterns(Result[Pattern]):
    _row = Pattern
    _sides = ("pattern",)

    def __len__(self) -> int:
        return len(self.sets)

    def _columns(self) -> dict[str, NDArray[Any]]:
        counts = self.sets.counts
        return {"pattern": np.arange(len(self)), "count": counts, "support": counts / max(1, self.total)}

    def to_polars(self) -> pl.DataFrame:
        """`pattern`, `count` and `support`; for flows, also a column for each field, null where it is left open."""
        frame = super().to_polars()
        return frame.hstack(self._spelling.fields(self._frame["pattern"].to_numpy()) if self.encoded.is_flows else [])

    def coverage(self, most: int | None = None) -> float:
        """The share of the total that matches at least one of the first patterns."""
        rows, sets = self.encoded.transactions, self.sets
        by_item = np.argsort(rows.items, kind="stable")
        row_of = np.repeat(np.arange(len(rows)), np.diff(rows.starts))[by_item]
        starts = np.searchsorted(rows.items[by_item], np.arange(rows.item_count + 1))
        bitmaps: dict[int, NDArray[np.uint8]] = {}

        def bitmap(item: int) -> NDArray[np.uint8]:
            if item not in bitmaps:
                has = np.zeros(len(rows), np.bool_)
                has[row_of[starts[item] : starts[item + 1]]] = True
                bitmaps[item] = np.packbits(has)
            return bitmaps[item]

        covered = np.zeros((len(rows) + 7) // 8, np.uint8)
        for number in self._first(most)["pattern"]:
            items = sets.items[sets.starts[number] : sets.starts[number + 1]].tolist()
            covered |= np.bitwise_and.reduce([bitmap(item) for item in items])
        return int(rows.weights[np.unpackbits(covered, count=len(rows)).view(np.bool_)].sum()) / max(1, self.total)


class Rules(Result[Rule]):
    _row = Rule
    _sides = ("if", "then")

    def __init__(self, found: mined.Rules, encoded: Encoded) -> None:
        super().__init__(found.frequent, encoded)
        self._found = found

    def __len__(self) -> int:
        return len(self._found)

    def _columns(self) -> dict[str, NDArray[Any]]:
        found = self._found
        measures = {name: getattr(found, name) for name in ("support", "confidence", "lift", "leverage", "conviction")}
        return {"if": found.antecedents, "then": found.consequents, "count": found.counts, **measures}
