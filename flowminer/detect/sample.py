"""Blocks laid out for counting: a column of item codes for each field, prefix depth and copy."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import compress
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.detect.blocks import MOST_COPIES, Block
from flowminer.detect.naming import is_narrow
from flowminer.records import Floats
from flowminer.schema.columns import join, rtts
from flowminer.schema.encoding import DEPTHS, Encoding
from flowminer.schema.fields import RTT, Field, field_named
from flowminer.schema.filters import parse_range
from flowminer.schema.flows import MEASURES, Flows, Measure
from flowminer.schema.patterns import Item, Items, as_values, items_of
from flowminer.schema.table import KeyTable, mixed
from flowminer.schema.values import Form, Values, form_of, prefix_length_of, tag

Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

_MOST_REMEMBERED = 500  # patterns whose rows are kept
VOLUMES = tuple(map(field_named, MEASURES[1:]))  # an exporter can stop filling these, as it can a field
_PREFIXES, _RTT_TAG = Encoding(), np.uint64(tag(RTT, Form.REAL))
_LENGTHS = {int(Form.IPV4): (32, 24, 16), int(Form.IPV6): (128, 64, 48)}


@njit(cache=True, nogil=True)
def _item_sums(items: NDArray[np.int32], lines: Rows, rows: Rows, weights: Floats, codes: int) -> Floats:
    sums = np.zeros(codes)
    for line in lines:
        for index in range(len(rows)):
            sums[np.uint32(items[line, np.uint64(rows[index])])] += weights[index]
    sums[0] = 0
    return sums


@njit(cache=True, nogil=True)
def _transactions(
    items: NDArray[np.int32], lines: Rows, rows: Rows, places: NDArray[np.int32]
) -> tuple[Rows, NDArray[np.int32]]:
    starts, found, count = np.zeros(len(rows) + 1, np.intp), np.empty(len(rows) * len(lines) + 1, np.int32), 0
    for index in range(len(rows)):
        for line in lines:
            code = np.uint32(items[np.uint64(line), np.uint64(rows[index])])
            place = places[code] if code < len(places) else -1
            found[np.uint64(count)] = place
            count += place >= 0
        starts[index + 1] = count
    return starts, found[:count]


class Column(NamedTuple):
    field: Field
    depth: int
    copy: int


class Sample:
    """A row is a connection. Blocks can be added, and nothing is taken away."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.table, self.texts = KeyTable(), dict[str, str]()
        self.columns: dict[Column, int] = {}
        self.at, self.end = np.zeros((2, 0), np.int64)  # of each step
        self.sources = np.zeros(0, np.int64)  # the number of the source in each column of `seconds`
        self.seconds = np.zeros((0, 0))  # that each step covers of each source
        self.rows = 0
        self.fields: set[Field] = set()  # that have columns
        self.sometimes_missing: set[Field] = set()  # in some row
        self._items = np.zeros((0, 0), np.int32)
        self._arrays: dict[str, NDArray[Any]] = {}
        self._matches: dict[Items, tuple[int, Rows]] = {}
        self._defined: dict[Item, Mask] = {}
        self._sums: dict[object, tuple[int, Floats]] = {}
        self._first_rows = np.zeros(0, np.intp)  # for each step, a row that none of its own comes before
        if blocks := list(blocks):
            self.add(Block.joined(blocks))

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Of each row: `step`, `source`, `rtt`, `duration`, its own `count` of flows, or a measure, scaled up."""
        return self._arrays[name][: self.rows] if name in self._arrays else np.zeros(self.rows, np.intp)

    @property
    def items(self) -> NDArray[np.int32]:
        return self._items[:, : self.rows]

    @property
    def measures(self) -> list[Measure]:
        return [measure for measure in MEASURES if measure in self._arrays]

    def column(self, field: Field, depth: int = 0) -> NDArray[np.int32]:
        line = self.columns.get(Column(field, depth, 0))
        return np.zeros(self.rows, np.int32) if line is None else self.items[line]

    def copies(self, field: Field, rows: Rows) -> NDArray[np.int32]:
        """The codes that these rows have in a field, with a line for each copy."""
        lines = [line for column, line in self.columns.items() if column.field == field and not column.depth]
        return self.items[lines].take(rows, axis=1)

    def lines_of(self, encoding: Encoding) -> Rows:
        """The lines of `items` that its patterns may hold."""
        held = (line for c, line in self.columns.items() if c.field in encoding.fields and c.depth < encoding.depths)
        return np.fromiter(held, np.intp)

    def add(self, block: Block) -> None:
        flows, copies = block.flows, block.flows.numbers["copy"]
        firsts, connection = np.flatnonzero(copies == 0), np.cumsum(copies == 0) - 1
        new = slice(self.rows, self.rows + len(firsts))
        had = self.measures if self.rows else MEASURES
        columns = {
            Column(field, depth, copy): codes
            for field, codes in zip(flows.fields, flows.codes, strict=True)
            if field != RTT  # it is no item here, but what `slow` measures
            for depth in range(DEPTHS if field.prefixes else 1)
            for copy in range(int(copies.max(initial=0)) + 1 if field.per_exporter else 1)
        }
        self._make_room(new.stop, columns)
        self.texts |= flows.texts
        codes_at = self._codes_of(flows.values)
        for column, codes in columns.items():
            rows = np.flatnonzero(copies == column.copy) if column.copy else firsts
            places = self.rows + connection[rows] if column.copy else new
            self._items[self.columns[column], places] = codes_at[column.depth].take(codes.take(rows))
        for name in MEASURES:
            if name == "flows" or name in flows.numbers:
                self._array(name, np.float64)[new] = (flows.number(name) * block.stride)[firsts]
        if "duration" in flows.numbers:
            self._array("duration", np.int32)[new] = flows.numbers["duration"][firsts]
        self._array("count", np.float64)[new] = flows.number("flows")[firsts]
        # A connection is as slow as its slowest copy.
        self._array("rtt", np.float64)[new] = np.fmax.reduceat(rtts(flows), firsts) if len(firsts) else 0
        self._array("step", np.intp)[new] = flows.numbers["step"][firsts] + len(self.at)
        first_rows = np.full(len(block.at), new.stop)
        np.minimum.at(first_rows, flows.numbers["step"][firsts], np.arange(new.start, new.stop))
        self._first_rows = np.append(self._first_rows, first_rows)
        self._array("source", np.intp)[new] = self._add_steps(block).take(firsts)
        filled = set(compress(flows.fields, np.asarray(flows.codes.all(axis=1)).tolist()))
        filled |= {each for each in VOLUMES if each.name in flows.numbers and flows.numbers[each.name].all()}
        known = {*self.fields, RTT, *(each for each in VOLUMES if each.name in self._arrays)}
        self.fields |= set(flows.fields) - {RTT}
        self.sometimes_missing |= {*known, *self.fields} - filled if len(flows) else set()
        self.sometimes_missing |= self.fields - known if self.rows else set()
        self.sometimes_missing |= {each for each in VOLUMES if each.name in flows.numbers and each.name not in had}
        self.rows = new.stop

    def mask(self, pattern: Items, rows: Rows) -> Mask:
        """Which of these rows have all the items."""
        found = np.ones(len(rows), np.bool_)
        for item in pattern:
            found &= self._holds(item, rows)
        return found

    def define(self, item: Item, rows: Mask) -> None:
        """Makes up an item, which these rows have."""
        self._defined[item] = rows

    def matching(self, pattern: Items) -> Rows:
        known, rows = self._matches.get(pattern, (0, np.empty(0, np.intp)))
        if known < self.rows:
            more = np.arange(known, self.rows)
            for number, item in enumerate(sorted(pattern, key=lambda item: not is_narrow(item))):
                more = more[self._holds(item, more if number else slice(known, self.rows))]
            if len(self._matches) > _MOST_REMEMBERED:
                self._matches.clear()
            self._matches[pattern] = self.rows, (rows := np.concatenate([rows, more]))
        return rows

    def rows_in(self, steps: Rows) -> Rows:
        chosen = np.zeros(len(self.at), np.bool_)
        chosen[steps] = True
        first = min(self._first_rows[steps].tolist(), default=self.rows)
        return first + np.flatnonzero(chosen[self["step"][first:]])

    def item_sums(self, lines: Rows, rows: Rows, weights: Floats) -> Floats:
        """For each code, the weight of these rows that have it in these lines of `items`."""
        sums: Floats = _item_sums(self._items, lines, rows, weights, len(self.table))
        return sums

    def some(self, rows: Rows, wanted: int) -> tuple[Rows, Floats]:
        """About so many of these rows, the heavy ones for certain, and how many each stands for."""
        if len(rows) <= wanted:
            return rows, np.ones(len(rows))
        shares = [weights / max(weights.sum(), 1e-9) for weights in (self[name][rows] for name in self.measures)]
        chances = np.minimum(1, np.max(shares, axis=0) * wanted)
        kept = np.flatnonzero(mixed(rows) < chances)
        return rows[kept], 1 / chances[kept]

    def transactions(self, lines: Rows, rows: Rows, places: NDArray[np.int32]) -> tuple[Rows, NDArray[np.int32]]:
        """Where each row's items start, and their places. Items that have no place are left out."""
        found: tuple[Rows, NDArray[np.int32]] = _transactions(self._items, lines, rows, places)
        return found

    def per_step_and_source(self, rows: Rows, weights: Floats) -> Floats:
        cells = self["step"][rows] * len(self.sources) + self["source"][rows]
        return np.bincount(cells, weights, self.seconds.size).reshape(self.seconds.shape).astype(np.float64)

    def sums(self, name: Measure | Literal["rows"]) -> Floats:
        """Of all rows, for each step and source."""
        return self._summed(name, lambda rows: np.ones(len(rows)) if name == "rows" else self[name][rows])

    def filled(self, field: Field) -> Floats:
        """How many rows have a value of the field, for each step and source."""

        def is_filled(rows: Rows) -> NDArray[np.bool_]:
            if field == RTT:
                return self["rtt"][rows] >= 0
            return np.not_equal(self[field.name][rows] if field in VOLUMES else self.column(field)[rows], 0)

        return self._summed(field, is_filled)

    def unfilled(self, field: Field) -> Mask:
        unfilled: Mask = (self.filled(field) == 0) & (self.sums("rows") > 0)
        return unfilled

    def mean_weight(self, measure: Measure, first: int = 0) -> float:
        """Of a row from the `first` on."""
        steps = self._first_rows >= first
        return float(self.sums(measure)[steps].sum() / max(self.sums("rows")[steps].sum(), 1))

    def _summed(self, key: object, weights: Callable[[Rows], NDArray[Any]]) -> Floats:
        known, sums = self._sums.get(key, (0, np.zeros((0, 0))))
        if sums.shape != self.seconds.shape:
            rows = np.arange(known, self.rows)
            earlier, sums = sums, self.per_step_and_source(rows, weights(rows))
            sums[: earlier.shape[0], : earlier.shape[1]] += earlier
            self._sums[key] = self.rows, sums
        return sums

    def outside(self, patterns: Iterable[Items]) -> Mask:
        kept = np.ones(self.rows, np.bool_)
        for pattern in patterns:
            kept[self.matching(pattern)] = False
        return kept

    def named(self, codes: Iterable[int]) -> Items:
        return tuple(sorted(items_of(self.table.keys[list(codes)], self.fields, self.texts)))

    def per_step(self, rows: Rows, weights: Floats) -> Floats:
        return np.bincount(self["step"][rows], weights, len(self.at)).astype(np.float64)

    def flows(self, rows: Rows) -> Flows:
        """These connections as their first copies, weighing what they stand for."""
        fields = tuple(column.field for column in self.columns if not (column.depth or column.copy))
        used, codes = np.unique(
            np.stack([np.zeros(len(rows), np.int32), *(self.column(f)[rows] for f in fields)]), return_inverse=True
        )
        numbers: dict[str, NDArray[np.int64]] = {
            name: np.rint(self[name][rows]).astype(np.int64) for name in self.measures
        }
        columns = np.ascontiguousarray(codes.reshape(len(fields) + 1, -1)[1:], np.int32)
        return join([Flows(fields, columns, self.table.keys[np.union1d(used, [0])], self.texts, None, numbers)])

    def _holds(self, item: Item, rows: Rows | slice) -> Mask:
        if item in self._defined:
            return self._defined[item][rows]
        field, length = field_named(item.field), prefix_length_of(item.tag)
        lengths = _LENGTHS.get(form_of(item.tag), ())
        if length and length not in lengths:  # a prefix that was fitted to an incident
            inside: Mask = parse_range(field, item.text).mask(self.table.keys)[self.column(field)[rows]]
            return inside
        depth, code = lengths.index(length) if length else 0, int(self.table.find(as_values([item]))[0]) or -1
        lines = [
            line
            for copy in range(MOST_COPIES if field.per_exporter else 1)
            if (line := self.columns.get(Column(field, depth, copy))) is not None
        ]
        found: Mask = np.logical_or.reduce(
            [self.items[line][rows] == code for line in lines] or [self["step"][rows] < 0]
        )
        return found

    def _codes_of(self, values: Values) -> NDArray[np.int32]:
        """Of each value's item at each depth."""
        codes, places = np.zeros((DEPTHS, len(values)), np.int32), np.flatnonzero(values[:, 0] != _RTT_TAG)
        codes[0, places] = self.table.add(values.take(places, axis=0))
        nested = values.take(places := _PREFIXES.with_prefixes(values), axis=0)
        codes[1:, places] = self.table.add(_PREFIXES.levels(nested)[len(nested) :]).reshape(DEPTHS - 1, -1)
        return codes

    def _add_steps(self, block: Block) -> Rows:
        """Returns the place of each row's source."""
        steps, sources, milliseconds = block.covered.T
        numbers = np.append(sources, block.flows.numbers["source"])
        if new := sorted(set(numbers.tolist()).difference(self.sources.tolist())):
            self.sources = np.append(self.sources, new)
        order = np.argsort(self.sources)
        places = order.take(np.searchsorted(self.sources, numbers, sorter=order))
        seconds = np.zeros((len(self.at) + len(block.at), len(self.sources)))
        seconds[: len(self.at), : self.seconds.shape[1]] = self.seconds
        seconds[steps + len(self.at), places[: len(sources)]] = milliseconds / 1000
        self.at, self.end, self.seconds = np.append(self.at, block.at), np.append(self.end, block.end), seconds
        return places[len(sources) :]

    def _make_room(self, rows: int, columns: Iterable[Column]) -> None:
        for column in columns:
            self.columns.setdefault(column, len(self.columns))
        room = self._items.shape[1]
        if rows > room or len(self.columns) > len(self._items):
            room, old = rows * 3 // 2 if rows > room else room, self._items
            self._items = np.zeros((len(self.columns), room), np.int32)
            self._items[: len(old), : old.shape[1]] = old
            self._arrays = {name: np.pad(array, (0, room - len(array))) for name, array in self._arrays.items()}

    def _array(self, name: str, kind: type) -> NDArray[Any]:
        if name not in self._arrays:
            self._arrays[name] = np.zeros(self._items.shape[1], kind)
        return self._arrays[name]
