"""Lines cut into cells, with a verdict on each."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from flowminer.formats import pairs, reports
from flowminer.formats.cells import TextCells, csv_text, json_text
from flowminer.formats.choices import NAMING_ROLES, known_keys, known_names
from flowminer.formats.common_names import FOOTERS
from flowminer.formats.kernels.delimited import split_delimited
from flowminer.formats.kernels.keyed import NEW_KEY, UNUSED_KEY, split_json, triage
from flowminer.formats.kernels.machine import Status, Text, padded
from flowminer.formats.layout import JSON, PAIRS, REPORT, Header, Layout
from flowminer.formats.names import key_hash, name_hash, name_table
from flowminer.formats.options import ReadOptions
from flowminer.formats.verdicts import BAD_JSON, MAX_COLUMNS, SKIPPED, TOO_FEW_COLUMNS

_MAX_LINES = 250_000
_SHORT_LINE = 16  # room is made for lines of this size; where they are shorter, a table takes only the first
_FOOTERS = name_table(dict.fromkeys(map(name_hash, FOOTERS.split()), 1))
# Forms that are first rewritten, line for line, and what they are then cut as.
_REWRITTEN = {PAIRS: (pairs.as_json, JSON), REPORT: (reports.as_words, " ")}


@dataclass(frozen=True)
class Table:
    text: Text
    starts: NDArray[np.uint32]  # of each line, and of the one after the last
    status: Status
    cells: dict[int, TextCells]  # by column. Only a line whose status is FLOW has any.

    def line(self, number: int) -> bytes:
        return self.text[self.starts[number] : self.starts[number + 1]].tobytes()

    def head(self, lines: int) -> "Table":
        cells = {column: replace(each, spans=each.spans[:lines]) for column, each in self.cells.items()}
        return Table(self.text, self.starts[: lines + 1], self.status[:lines], cells)


def split(data: memoryview, layout: Layout, options: ReadOptions) -> Table:
    """Cuts the first lines of `data`, which are all of them unless there are very many."""
    header = layout.header or Header((), ",")
    if header.delimiter not in _REWRITTEN:
        return _split(data, header, layout, options)
    rewrite, delimiter = _REWRITTEN[header.delimiter]
    table = _split(memoryview(rewrite(data.tobytes())), replace(header, delimiter=delimiter), layout, options)
    table.status[table.status == BAD_JSON] = TOO_FEW_COLUMNS
    text = padded(data)
    ends = np.flatnonzero(text == ord("\n"))[: len(table.status)] + 1
    starts = np.append(0, ends.clip(max=len(data))).astype(np.uint32)
    table.status[text[starts[:-1]] == ord("#")] = SKIPPED
    return replace(table, text=text, starts=starts)


def _split(data: memoryview, header: Header, layout: Layout, options: ReadOptions) -> Table:
    wanted = layout.plan.wanted(options) if layout.plan else []
    log_column = len(header.written_names)
    of_log, wanted = log_column in wanted, [column for column in wanted if column < log_column]
    text = padded(data)
    room = min(len(data) // _SHORT_LINE + 16, _MAX_LINES)
    spans = np.empty((len(wanted), room, 2), np.uint32)
    starts, status = np.empty(room + 1, np.uint32), np.empty(room, np.uint8)
    if header.delimiter == JSON:
        keys = _key_table(
            header.names, tuple(wanted), _given_names(options), layout.plan.wrappers if layout.plan else ()
        )
        lines = split_json(text, len(data), keys, spans, starts, status)
    else:
        columns = np.array(wanted, np.int64)
        named = (column for column in reversed(range(log_column)) if header.names[column])
        least = max([next(named, 0), *wanted]) + 1
        most = log_column if header.line else MAX_COLUMNS
        needed = max(set(layout.plan.needed(options) if layout.plan else []) - {log_column}, default=-1)
        comments = layout.plan is None or layout.plan.of_flows  # a row of any other table may start with #
        shape = ord(header.delimiter), least, most, needed, comments
        lines = split_delimited(text, len(data), *shape, columns, spans, starts, status)
    unescape = json_text if header.delimiter == JSON else csv_text
    cells = {column: TextCells(text, each, unescape) for column, each in zip(wanted, spans, strict=True)}
    if of_log:
        name = header.log.encode()
        cells[log_column] = TextCells(padded(name), np.tile(np.array([0, len(name)], np.uint32), (lines, 1)))
    return Table(text, starts, status, cells).head(lines)


def classify(table: Table, lines: NDArray[np.intp], layout: Layout, options: ReadOptions) -> Status:
    """For each of these lines: SKIPPED, perhaps a HEADER, or FLOW if it is neither."""
    found = np.zeros(len(lines), np.uint8)
    header = np.frombuffer(bytearray(layout.header.line if layout.header else "", "latin-1"), np.uint8)
    totals = layout.plan.dialect.totals if layout.plan else 0
    triage(table.text, table.starts, lines, header, _field_table(_given_names(options)), _FOOTERS, totals, found)
    return found


def _given_names(options: ReadOptions) -> tuple[str, ...]:
    mapped = (name for name in options.columns.values() if isinstance(name, str))
    return (*mapped, *(field.name for field in options.named_columns))


@lru_cache(maxsize=16)
def _field_table(given: tuple[str, ...]) -> NDArray[np.int64]:
    return name_table(dict.fromkeys(map(name_hash, [*known_names(NAMING_ROLES), *given]), 1))


def _key_hashes(name: str) -> set[int]:
    """A writer may escape all that is not ASCII."""
    return {key_hash(spelling) for spelling in (name, json.dumps(name))}


@lru_cache(maxsize=16)
def _known_hashes(given: tuple[str, ...], wrappers: tuple[str, ...]) -> set[int]:
    return set().union(
        *(_key_hashes(wrapper + name) for wrapper in ("", *wrappers) for name in [*known_keys(), *given])
    )


@lru_cache(maxsize=64)
def _key_table(
    names: tuple[str, ...], wanted: tuple[int, ...], given: tuple[str, ...], wrappers: tuple[str, ...]
) -> NDArray[np.int64]:
    slots = dict.fromkeys(_known_hashes(given, wrappers), NEW_KEY)
    slots |= {digest: UNUSED_KEY for name in names for digest in _key_hashes(name)}
    return name_table(
        slots | {digest: slot for slot, column in enumerate(wanted) for digest in _key_hashes(names[column])}
    )
