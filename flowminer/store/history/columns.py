"""Flows as the columns of a Parquet file, and back.

Addresses are numbers, since a query reads those several times as fast as text.
"""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowminer.schema.fields import KNOWN, Field, Type, field_named
from flowminer.schema.filters import Filter, Range, Term
from flowminer.schema.flows import DEFAULTS, MEASURES, Flows
from flowminer.schema.table import distinct_numbers
from flowminer.schema.values import (
    KEY_SHIFT,
    SHORT_BYTES,
    Form,
    Values,
    form_of,
    no_values,
    tag,
    text_values,
    value_text,
)

TIME, SERIES = "time", "series"
NUMBERS = (*MEASURES, "duration", "sampling", "stride")
_OTHER = "column."  # before the name of a field that is not a known one, so that it can be called anything
_SEED = secrets.randbits(62)  # of the hashes that tell values apart, so that nobody can choose two with the same
_WORD = (1 << 64) - 1


class _Column(NamedTuple):
    suffix: str
    word: int  # of the value
    kind: type[np.generic]


_ADDRESSES = {
    Form.IPV4: [_Column("", 2, np.uint32)],
    Form.IPV6: [_Column(".high", 1, np.uint64), _Column(".low", 2, np.uint64)],
    Form.MAC: [_Column(".mac", 2, np.uint64)],
}
# A field of any other type is one column of text.
_NUMERIC: dict[Type, dict[Form, list[_Column]]] = {
    Type.ADDRESS: _ADDRESSES,
    Type.PORT: {Form.INTEGER: [_Column("", 2, np.uint16)]},
    Type.NUMBER: {Form.REAL: [_Column("", 2, np.float64)]},
}


def _name(field: Field) -> str:
    # polars takes a name between ^ and $ for a regular expression, which the prefix also rules out.
    return field.name if field in KNOWN else _OTHER + field.name.lower()


def column_names(field: Field) -> list[str]:
    """A file has only those for which it has values."""
    forms = _NUMERIC.get(field.type)
    return [_name(field) + column.suffix for each in forms.values() for column in each] if forms else [_name(field)]


def _typed(words: NDArray[np.uint64], kind: type[np.generic]) -> NDArray[np.generic]:
    return words.view(kind) if kind is np.float64 else words.astype(kind)


class Rows(NamedTuple):
    """A file's rows before they are written. Codes take a fraction of the memory of the columns that they stand for."""

    frame: pl.DataFrame
    tables: Mapping[str, Sequence[pl.Series]] = {}  # for each column of codes: those columns, with an entry for a code

    def decoded(self, places: NDArray[np.intp]) -> pl.DataFrame:
        columns: list[pl.Series] = []
        for column in self.frame[places]:
            tables = self.tables.get(column.name)
            columns += [column] if tables is None else [table.gather(column) for table in tables]
        return pl.DataFrame(columns)


def coded(flows: Flows) -> Rows:
    """The flows must have times, and a table with no unused value."""
    assert flows.time is not None
    columns = [pl.Series(TIME, flows.time).cast(pl.Datetime("ms", "UTC"))]
    columns += map(pl.Series, map(_name, flows.fields), flows.codes.view(np.uint32))
    columns += [pl.Series(name, flows.number(name)) for name in NUMBERS if name in flows.numbers]
    return Rows(pl.DataFrame(columns), {_name(field): list(_tables(field, flows)) for field in flows.fields})


def _tables(field: Field, flows: Flows) -> Iterator[pl.Series]:
    """For each of the field's columns, what it has for each code."""
    tags = flows.values[:, 0]
    if field.type in _NUMERIC:
        for form, columns in _NUMERIC[field.type].items():
            if (is_own := tags == tag(field, form)).any():
                for column in columns:
                    table = pl.Series(_name(field) + column.suffix, _typed(flows.values[:, column.word], column.kind))
                    yield table.set(pl.Series(~is_own), None)
    elif len(own := np.flatnonzero(tags >> np.uint64(KEY_SHIFT) == field.key)):
        texts = [value_text(value, flows.texts) for value in flows.values[own].tolist()]
        yield pl.repeat(None, len(tags), dtype=pl.String, eager=True).scatter(own, texts).alias(_name(field))


def flows_of(frame: pl.DataFrame, fields: Iterable[str], numbers: Sequence[str] = NUMBERS) -> Flows:
    """Of those of these fields and numbers that the frame has."""
    present = [field for field in map(field_named, fields) if set(column_names(field)) & set(frame.columns)]
    codes, parts, texts = np.zeros((len(present), len(frame)), np.int32), [no_values()], dict[str, str]()
    for field, line in zip(present, codes, strict=True):
        if field.type not in _NUMERIC:
            (distinct,) = _code([frame[_name(field)]], line, sum(map(len, parts)))
            values, long_texts = text_values(field, distinct.to_list())
            parts, texts = [*parts, values], texts | long_texts
        for form, columns in _NUMERIC.get(field.type, {}).items():
            if _name(field) + columns[0].suffix in frame.columns:
                parts.append(_code_numbers(field, form, frame, line, sum(map(len, parts))))
    arrays = {name: _numbers(frame[name], DEFAULTS.get(name, 0)) for name in numbers if name in frame.columns}
    time = _numbers(frame[TIME].to_physical(), 0) if TIME in frame.columns else None
    return Flows(tuple(present), codes, np.concatenate(parts), texts, time, arrays)


def _numbers(column: pl.Series, default: int) -> NDArray[np.int64]:
    return (column.fill_null(default) if column.has_nulls() else column).to_numpy(writable=True)


def _code(columns: list[pl.Series], codes: NDArray[np.int32], first: int) -> list[pl.Series]:
    """The distinct rows that have a value. `codes` gets their numbers there, counted from `first`."""
    has_value, own = None, codes
    if columns[0].has_nulls():
        has_value = columns[0].is_not_null()
        columns = [column.filter(has_value) for column in columns]
        own = np.empty(len(columns[0]), np.int32)
    is_a_word = len(columns) == 1 and columns[0].dtype.is_numeric()
    words = columns[0] if is_a_word else pl.DataFrame(columns).hash_rows(_SEED)
    firsts = pl.Series(distinct_numbers(words.to_numpy(), None, own, first))
    if has_value is not None:
        codes[has_value.to_numpy()] = own
    return [column[firsts] for column in columns]


def _code_numbers(field: Field, form: Form, frame: pl.DataFrame, codes: NDArray[np.int32], first: int) -> Values:
    columns = _NUMERIC[field.type][form]
    distinct = _code([frame[_name(field) + column.suffix] for column in columns], codes, first)
    values = np.zeros((len(distinct[0]), 3), np.uint64)
    values[:, 0] = tag(field, form)
    for column, each in zip(columns, distinct, strict=True):
        values[:, column.word] = each.to_numpy().view(np.uint64) if form is Form.REAL else each.to_numpy()
    return values


def may_match(where: Filter, columns: Collection[str]) -> pl.Expr:
    """True of all the rows that the filter selects, and of few others. It spares a query their conversion."""
    return pl.any_horizontal(pl.all_horizontal(_term(term, columns) for term in group) for group in where.groups)


def _term(term: Term, columns: Collection[str]) -> pl.Expr:
    ranges = [part for part in term.ranges if not (term.negated and form_of(part.tag) == Form.LONG_TEXT)]
    tests = [
        test
        for field in term.fields
        for part in ranges
        if part.tag >> KEY_SHIFT == field.key and (test := _within(field, part, columns)) is not None
    ]
    found = pl.any_horizontal(tests) if tests else pl.lit(False)
    return ~found.fill_null(False) if term.negated else found


def _within(field: Field, part: Range, columns: Collection[str]) -> pl.Expr | None:
    """None if the file has no column for such values."""
    name, form = _name(field), Form(form_of(part.tag))
    ends = np.array([[part.tag, end >> 64, end & _WORD] for end in (part.first, part.last)], np.uint64)
    if field.type not in _NUMERIC:
        if name not in columns:
            return None
        if form is Form.LONG_TEXT:  # the filter has only its digest
            return (pl.col(name).str.len_bytes() > SHORT_BYTES) | pl.col(name).str.contains("\0", literal=True)
        return pl.col(name) == value_text(tuple(ends[0].tolist()), {})
    tests = []
    for column in _NUMERIC[field.type][form]:
        if name + column.suffix not in columns:
            return None
        highest = np.float64(np.inf).view(np.uint64) if form is Form.REAL else np.iinfo(column.kind).max  # type: ignore[type-var]
        low, high = map(pl.lit, _typed(np.minimum(ends[:, column.word], np.uint64(highest)), column.kind))
        tests.append(pl.col(name + column.suffix).is_between(low, high))
    return pl.all_horizontal(tests)
