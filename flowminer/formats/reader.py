"""Lines to flows. Every line is counted once: as a flow, as rejected for a reason, or as skipped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flowminer.errors import InputError
from flowminer.formats import headers
from flowminer.formats.cells import Cells
from flowminer.formats.fields import FieldReader
from flowminer.formats.kernels.machine import Status
from flowminer.formats.layout import JSON, Layout
from flowminer.formats.measures import read_measures, read_times
from flowminer.formats.options import ReadOptions
from flowminer.formats.table import Table, classify, split
from flowminer.formats.times import TimeReader
from flowminer.formats.verdicts import BAD_JSON, FIRST_REASON, FLOW, HEADER, LINE_TOO_LONG, NO_HEADER, REASONS, SKIPPED
from flowminer.schema.columns import concatenate
from flowminer.schema.fields import CONNECTION, DST_IP, EXPORTER, SRC_IP, fold
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable
from flowminer.schema.values import text_values

__all__ = [
    "MAX_EXAMPLES",
    "REASONS",
    "Batch",
    "Reject",
    "check_weight",
    "finish",
    "read_lines",
    "read_numbers",
    "unnamed_rows",
]

MAX_EXAMPLES = 5
_BLANK = b' \t\r\n",;|'
_LEAST_REACH, _MOST_REACH = 1 << 12, 1 << 24  # bytes that are split at once


@dataclass(frozen=True)
class Reject:
    line: int  # from 1, within the data that was read
    reason: str
    text: str

    @staticmethod
    def of(number: int, verdict: int, line: bytes) -> Reject:
        return Reject(number, REASONS[verdict - FIRST_REASON], headers.printable(headers.decode(line[:1000]), 160))


@dataclass(frozen=True)
class Batch:
    flows: Flows
    layout: Layout  # after these lines
    lines: int
    skipped: int  # headers, titles, comments, footers, blanks and rows with no data
    rejected: dict[str, int]
    examples: list[Reject]
    other_logs: int = 0  # those of the skipped lines that are records of a log with no flows, such as Zeek's dns.log

    @staticmethod
    def of(flows: Flows, layout: Layout, verdicts: Counter[int], examples: list[Reject]) -> Batch:
        rejected = {REASONS[verdict - FIRST_REASON]: count for verdict, count in verdicts.items() if verdict > HEADER}
        return Batch(flows, layout, verdicts.total(), verdicts[SKIPPED], rejected, examples)


def read_lines(data: bytes, layout: Layout, options: ReadOptions, modified: float) -> Batch:
    """Reads a file's next whole lines. The result does not depend on where the file was cut into calls.

    `modified` is the file's mtime. Raises InputError, with no file name, if the file cannot be read at all.
    """
    given = layout
    pieces: list[Flows] = []
    verdicts: Counter[int] = Counter()
    examples: list[Reject] = []
    position, reach = 0, _MOST_REACH
    while position < len(data):
        stop = data.find(b"\n", position + (reach if layout.known else _LEAST_REACH)) + 1 or len(data)
        table = split(memoryview(data)[position:stop], layout, options)
        if layout.known:
            lines = len(table.status)
            table, flows, layout = _read_section(table, layout, options, modified)
            pieces.append(flows)
            # What was split past a new header is split again. Starting small keeps a file of many headers linear.
            reach = _LEAST_REACH if len(table.status) < lines else min(4 * reach, _MOST_REACH)
        else:
            table, layout = _find_header(table, layout, options)
        _account(table, verdicts, examples)
        position += int(table.starts[-1])
    return Batch.of(_join(pieces, layout, options), given if layout == given else layout, verdicts, examples)


def finish(layout: Layout) -> None:
    """At a stored file's end: raises InputError if it had text and no header."""
    if not layout.known and layout.searched:
        raise headers.no_flow_columns(layout.seen)


def _find_header(table: Table, layout: Layout, options: ReadOptions) -> tuple[Table, Layout]:
    """Takes the lines up to the first header."""
    status = table.status
    too_long = status == LINE_TOO_LONG
    kinds = classify(table, np.arange(len(status)), layout, options)
    status[:] = SKIPPED
    for number in np.flatnonzero(kinds != SKIPPED).tolist():
        line = table.line(number)
        if too_long[number]:
            status[number] = LINE_TOO_LONG
        elif found := headers.read_header(line, layout, options):
            return _up_to(table, number, found, options), found
        elif headers.looks_like_a_row(line) and not line.startswith(b"#"):
            status[number] = NO_HEADER
        layout = headers.note_title(line, layout)
    return table, layout


def _up_to(table: Table, number: int, found: Layout, options: ReadOptions) -> Table:
    """The lines that the old layout accounts for. A line that told its own layout is a row, and is read again."""
    assert found.header is not None
    check_weight(found, options)
    table.status[number] = SKIPPED
    return table.head(number + bool(found.header.line))


def check_weight(layout: Layout, options: ReadOptions) -> None:
    assert layout.header is not None and layout.plan is not None
    if options.weight != "flows" and options.weight not in layout.plan.roles:
        seen = headers.printable(", ".join(layout.header.names), 400)
        raise InputError(f"no {options.weight} column to weigh flows by: saw {seen}. The setting `columns` maps one")


def _read_section(table: Table, layout: Layout, options: ReadOptions, modified: float) -> tuple[Table, Flows, Layout]:
    """Takes the lines up to the next header that changes the layout."""
    assert layout.header is not None and layout.plan is not None
    check_weight(layout, options)
    following, is_json = layout, layout.header.delimiter == JSON
    if is_json:
        table, following = _follow_keys(table, layout, options)
    flows = FieldReader(table.cells, table.status, layout.plan, layout.decimal_comma).read(options.fields)
    settle = _settle_odd_lines if layout.plan.of_flows else _settle_odd_rows_of_table
    table, following = settle(table, flows, layout, options) or (table, following)
    flows = flows if len(table.status) == len(flows) else flows.take(slice(len(table.status)))
    flows, calendar = read_numbers(table.cells, table.status, flows, layout, options, modified)
    following = following if calendar == following.calendar else replace(following, calendar=calendar)
    assert following.header is not None
    more_keys = is_json and following.header.names[: len(layout.header.names)] == layout.header.names
    return table, flows, following if following.header == layout.header or more_keys else following.after(following)


def read_numbers(
    cells: Mapping[int, Cells], status: Status, flows: Flows, layout: Layout, options: ReadOptions, modified: float
) -> tuple[Flows, tuple[int, ...]]:
    """The rows that are still flows once their measures and times are read, and the calendar after them."""
    assert layout.plan is not None
    time, calendar = None, layout.calendar
    numbers = read_measures(cells, status, layout.plan, flows, options, layout.decimal_comma)
    if options.times and layout.timed:
        reader = TimeReader(options, calendar, modified)
        time, more = read_times(cells, status, layout.plan, reader, options.all_numbers)
        numbers, calendar = numbers | more, reader.calendar
    return replace(flows, time=time, numbers=numbers).where(status == FLOW), calendar


def _follow_keys(table: Table, layout: Layout, options: ReadOptions) -> tuple[Table, Layout]:
    """Stops at the first JSON record with a key that adds to the layout."""
    for number in np.flatnonzero(table.status == HEADER).tolist():
        found = headers.read_header(table.line(number), layout, options)
        if found and found != layout:
            return _up_to(table, number, found, options), found
        table.status[number] = FLOW
    return table, layout


def unnamed_rows(flows: Flows, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Those of these rows that have no address, port or protocol, and so are no flows."""
    rows = rows.compress((flows.column(SRC_IP) | flows.column(DST_IP))[rows] == 0)
    naming = [field in (*CONNECTION, EXPORTER) for field in flows.fields]
    named: NDArray[np.bool_] = np.asarray(flows.codes.take(rows, axis=1)[naming].any(axis=0))
    return rows[~named]


def _settle_odd_lines(table: Table, flows: Flows, layout: Layout, options: ReadOptions) -> tuple[Table, Layout] | None:
    """Skips the lines that were never meant as flows, and stops at a new header if there is one."""
    status = table.status
    odd = np.flatnonzero((status != FLOW) | ((flows.column(SRC_IP) | flows.column(DST_IP)) == 0))
    if not len(odd):
        return None
    status[unnamed_rows(flows, odd[status[odd] == FLOW])] = SKIPPED
    kinds = classify(table, odd, layout, options)
    status[odd[kinds == SKIPPED]] = SKIPPED
    return _next_header(table, odd[(kinds == HEADER) & (status[odd] != FLOW)], layout, options)


def _settle_odd_rows_of_table(
    table: Table, flows: Flows, layout: Layout, options: ReadOptions
) -> tuple[Table, Layout] | None:
    """The same for a table of other things. Any text is a value there, so only the header's own names give one away."""
    assert layout.header is not None
    status, names = table.status, KeyTable()
    for field in flows.fields:
        names.add(text_values(field, list(layout.header.names))[0])
    has_name = np.flatnonzero((names.find(flows.values) != 0)[flows.codes].any(axis=0))
    # Reading a line as a header is slow, and a value may well be some column's name in many rows.
    written = [name.replace('"', '""').encode() for name in layout.header.names]
    reordered = has_name.compress([all(map(table.line(row).__contains__, written)) for row in has_name.tolist()])
    odd = np.flatnonzero((status != FLOW) | ~flows.codes.any(axis=0))
    kinds = classify(table, odd, layout, options)
    for number in odd[kinds == SKIPPED].tolist():  # a whole row that looks like a comment or a total is still a row
        if status[number] != FLOW or not table.line(number).strip(_BLANK):
            status[number] = SKIPPED
    return _next_header(table, np.union1d(odd[kinds == HEADER], reordered), layout, options)


def _next_header(
    table: Table, lines: NDArray[np.intp], layout: Layout, options: ReadOptions
) -> tuple[Table, Layout] | None:
    """Stops at the first of these lines that changes the layout, and skips those that repeat it."""
    assert layout.header is not None
    if layout.header.delimiter == JSON:
        lines = lines[(table.status[lines] == BAD_JSON) & (table.text[table.starts[lines]] != ord("{"))]
    for number in lines.tolist():
        found = headers.read_header(table.line(number), layout, options)
        if found and found.header and _may_follow(found, layout):
            if found != layout:
                return _up_to(table, number, found, options), found
            if found.header.line:
                table.status[number] = SKIPPED
    return None


def _may_follow(found: Layout, layout: Layout) -> bool:
    """A row may well hold a column's name. A header names flows, or only reorders, adds or drops columns."""
    assert found.header and found.plan and layout.header
    old, new = (set(map(fold, each.names)) for each in (layout.header, found.header))
    return found.plan.of_flows or old <= new or new <= old


def _account(table: Table, verdicts: Counter[int], examples: list[Reject]) -> None:
    status = table.status
    odd = np.flatnonzero(status)
    for number in odd[status[odd] > HEADER][: MAX_EXAMPLES - len(examples)].tolist():
        examples.append(Reject.of(verdicts.total() + number + 1, int(status[number]), table.line(number)))
    verdicts[FLOW] += len(status) - len(odd)
    verdicts.update({verdict: count for verdict, count in enumerate(np.bincount(status[odd]).tolist()) if count})


def _join(pieces: list[Flows], layout: Layout, options: ReadOptions) -> Flows:
    pieces = [piece for piece in pieces if len(piece)]
    if len(pieces) == 1:
        return pieces[0]
    if not pieces:
        return replace(Flows.empty(), time=np.empty(0, np.int64) if options.times and layout.timed else None)
    return replace(concatenate(pieces), time=_join_times(pieces))


def _join_times(pieces: list[Flows]) -> NDArray[np.int64] | None:
    """Among sections that have times, the rows of one that has none take the time of the nearest row before."""
    latest = next((piece.time[0] for piece in pieces if piece.time is not None), None)
    if latest is None:
        return None
    times = []
    for piece in pieces:
        times.append(np.full(len(piece), latest) if piece.time is None else piece.time)
        latest = times[-1][-1]
    return np.concatenate(times)
