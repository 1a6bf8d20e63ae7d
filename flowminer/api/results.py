"""What `mine` and `rules` return. Results stay in columns, and become text or objects only when asked."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from flowminer.api.encoded import Encoded
from flowminer.formats.headers import printable
from flowminer.items.text import FIELD_ORDER
from flowminer.mining import rules as mined
from flowminer.mining.transactions import Itemsets

if TYPE_CHECKING:
    import polars as pl

Members: TypeAlias = dict[str, str] | list[str]  # fields and values, or a basket's sorted items
Row = TypeVar("Row")

_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True, slots=True)
class Pattern:
    pattern: Members
    count: int
    support: float


@dataclass(frozen=True, slots=True)
class Rule:
    antecedent: Members
    consequent: Members
    count: int
    support: float
    confidence: float
    lift: float
    leverage: float
    conviction: float  # infinite for a rule that never fails


class _Spelling:
    """Writes sets of items."""

    def __init__(self, sets: Itemsets, encoded: Encoded) -> None:
        import polars as pl

        used = np.flatnonzero(np.bincount(sets.items))
        labels = [encoded.label(item) for item in used.tolist()]
        order = sorted(range(len(used)), key=lambda n: (FIELD_ORDER.index(labels[n][0] or "rtt"), labels[n][1]))
        self.labels, self.is_flows = [labels[n] for n in order], encoded.is_flows
        rank = np.zeros(used.max(initial=0) + 1, np.int64)
        rank[used[order]] = np.arange(len(used))
        members = np.sort(np.repeat(np.arange(len(sets)), sets.lengths) << 32 | rank[sets.items])
        column = pl.Series(members.astype(np.uint32))
        lengths = pl.DataFrame({"start": sets.starts[:-1] - sets.starts[0], "length": sets.lengths})
        self.members = lengths.select(pl.lit(column.implode()).list.slice("start", "length")).to_series()

    def spelled(self, members: pl.Series, spell: Callable[[str | None, str], str]) -> pl.Series:
        import polars as pl

        words = pl.Series([spell(*label) for label in self.labels], dtype=pl.String)
        return members.list.eval(pl.lit(words).gather(pl.element()))

    def text(self, members: pl.Series, safe: bool = False) -> pl.Series:
        def spell(field: str | None, value: str) -> str:
            return f"{field}={value}" if field else printable(value, 200) if safe else value

        return self.spelled(members, spell).list.join(" ")

    def json(self, members: pl.Series) -> pl.Series:
        opening, closing = "{}" if self.is_flows else "[]"
        words = self.spelled(members, lambda field, value: (f'"{field}": ' if field else "") + json.dumps(value))
        return opening + words.list.join(", ") + closing

    def column(self, members: pl.Series) -> pl.Series:
        return self.text(members) if self.is_flows else self.spelled(members, lambda _, value: value)

    def objects(self, members: pl.Series) -> list[Any]:
        if self.is_flows:
            return [dict(self.labels[item] for item in row) for row in members.to_list()]
        return self.column(members).to_list()

    @cached_property
    def text_order(self) -> NDArray[np.uint32]:
        """Each set's place among all, by text."""
        return self.text(self.members).rank("ordinal").to_numpy()


class Result(Generic[Row]):
    """Has a length, iterates by falling count and then by text, and can be indexed."""

    _row: Callable[..., Row]
    _sides: tuple[str, ...]  # the columns that hold a set's number

    def __init__(self, sets: Itemsets, encoded: Encoded) -> None:
        self.sets, self.encoded = sets, encoded
        self.total = encoded.transactions.total
        """The flows, bytes, packets or baskets that supports are shares of."""
        self.min_count = encoded.least
        self.rejected = dict(encoded.account.rejected)
        """Lines that were skipped, by reason."""

    def _columns(self) -> dict[str, NDArray[Any]]:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Row]:
        for part in self._frame.iter_slices(_ROWS_AT_ONCE):
            yield from self._rows(part)

    def __getitem__(self, index: int) -> Row:
        return next(self._rows(self._frame.slice(range(len(self))[index], 1)))

    def __repr__(self) -> str:
        return f"<{len(self):,} {type(self).__name__.lower()} in {self.total:,} {self.encoded.weight}>"

    def to_polars(self) -> pl.DataFrame:
        """A flow pattern is its text, and a basket pattern a list."""
        return self._spelled(self._frame, self._spelling.column)

    def readable(self, most: int | None = None) -> Iterator[pl.DataFrame]:
        """The first rows, in parts, with each pattern as text that is safe to print."""
        for part in self._frame.head(most or len(self)).iter_slices(_ROWS_AT_ONCE):
            yield self._spelled(part, lambda members: self._spelling.text(members, safe=True))

    def json_lines(self, most: int | None = None) -> Iterator[str]:
        """Many lines at a time."""
        import polars as pl

        for part in self._frame.head(most or len(self)).iter_slices(_ROWS_AT_ONCE):
            part = self._spelled(part, self._spelling.json).with_columns(pl.col(pl.Float64).replace(np.inf, None))
            cells = (f'"{name}": ' + pl.col(name).cast(pl.String).fill_null("null") for name in part.columns)
            yield part.select(("{" + pl.concat_str(cells, separator=", ") + "}\n").str.join()).item()

    @cached_property
    def _spelling(self) -> _Spelling:
        return _Spelling(self.sets, self.encoded)

    @cached_property
    def _frame(self) -> pl.DataFrame:
        import polars as pl

        columns = self._columns()
        places = [pl.Series(self._spelling.text_order[columns[side]]) for side in self._sides]
        return pl.DataFrame(columns).sort([-pl.col("count"), *map(pl.lit, places)])

    def _spelled(self, frame: pl.DataFrame, spell: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
        return frame.with_columns(spell(self._spelling.members.gather(frame[side])).alias(side) for side in self._sides)

    def _rows(self, frame: pl.DataFrame) -> Iterator[Row]:
        members = self._spelling.members
        sides = (self._spelling.objects(members.gather(frame[side])) for side in self._sides)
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
        fields = dict.fromkeys(field for field, _ in self._spelling.labels if field)
        return frame.with_columns(frame["pattern"].str.extract(rf"{field}=(\S+)").alias(field) for field in fields)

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
        for number in self._frame["pattern"].head(most or len(self)):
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
