"""Lines to flows. Every line is counted once: as a flow, as rejected for a reason, or as skipped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from flowminer.errors import InputError
from flowminer.formats import documents, headers, hints
from flowminer.formats.cells import Cells
from flowminer.formats.fields import FieldReader
from flowminer.formats.kernels.machine import Status
from flowminer.formats.layout import JSON, Layout
from flowminer.formats.logs import first_path_line, mark_other_logs
from flowminer.formats.measures import read_measures, read_times
from flowminer.formats.options import ReadOptions
from flowminer.formats.table import Table, classify, split
from flowminer.formats.times import TimeReader
from flowminer.formats.verdicts import (
    BAD_JSON,
    FIRST_REASON,
    FLOW,
    HEADER,
    LINE_TOO_LONG,
    NO_HEADER,
    OTHER_LOG,
    REASONS,
    SKIPPED,
    TOO_FEW_COLUMNS,
)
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
    "cut_short",
    "finish",
    "is_rejected",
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
    column: str = ""  # whose cell could not be read

    @staticmethod
    def of(number: int, verdict: int, line: bytes, column: str) -> Reject:
        text = headers.printable(headers.decode(line[:1000]), 160)
        return Reject(number, REASONS[verdict - FIRST_REASON], text, headers.printable(column, 100))

    def __str__(self) -> str:
        return f"{self.reason}: {self.text}" + (f" (column {self.column})" if self.column else "")


@dataclass(frozen=True)
class Batch:
    flows: Flows
    layout: Layout  # after these lines
    lines: int  # records of a JSON document that share a line count as one each
    skipped: int  # headers, titles, comments, footers, blanks and rows with no data
    rejected: dict[str, int]
    examples: list[Reject]
    other_logs: int = 0  # those of the skipped lines that are records of a log with no flows, such as Zeek's dns.log
    warnings: tuple[str, ...] = ()  # of lines that were read, but perhaps not as they were meant
    aggregated: bool = False  # a row may stand for other than one flow

    @staticmethod
    def of(flows: Flows, layout: Layout, verdicts: Counter[int], examples: list[Reject], warnings: list[str]) -> Batch:
        rejected = {
            reason: verdicts[verdict] for verdict, reason in enumerate(REASONS, FIRST_REASON) if verdicts[verdict]
        }
        skipped, others = verdicts[SKIPPED], verdicts[OTHER_LOG]
        if (counts := flows.weights("flows")) is not None:
            aggregated = bool((counts != 1).any())
        else:  # the column is not read for another weight
            aggregated = bool(len(flows) and layout.plan and "flows" in layout.plan.roles)
        return Batch(
            flows,
            layout,
            verdicts.total(),
            skipped + others,
            rejected,
            examples,
            others,
            tuple(dict.fromkeys(warnings)),
            aggregated,
        )


def is_rejected(status: Status) -> NDArray[np.bool_]:
    return np.asarray((status >= FIRST_REASON) & (status != OTHER_LOG))


def read_lines(data: bytes, layout: Layout, options: ReadOptions, modified: float) -> Batch:
    """Reads a file's next whole lines. The result does not depend on where the file was cut into calls.

    `modified` is the file's mtime. Raises InputError, with no file name, if the file cannot be read at all.
    """
    given = layout
    pieces: list[Flows] = []
    verdicts: Counter[int] = Counter()
    examples: list[Reject] = []
    warnings: list[str] = []
    position, reach, unfinished = 0, _MOST_REACH, None
    while position < len(data):
        if layout.unfinished is not None:
            is_flow = partial(headers.has_flow_columns, options=options)
            data, unfinished = documents.as_lines(layout.unfinished, data[position:], is_flow)
            position, layout = 0, replace(layout, unfinished=None)
        stop = data.find(b"\n", position + (reach if layout.known else _LEAST_REACH)) + 1 or len(data)
        table, before = split(memoryview(data)[position:stop], layout, options), layout
        lines, (number, log) = len(table.status), first_path_line(table)
        table = table.head(max(number, 1))
        if log and not number:
            table.status[0], layout, reach = SKIPPED, layout.in_log(log, options), _LEAST_REACH
        elif layout.header is not None:
            table, flows, layout = _read_section(table, layout, options, modified, warnings)
            pieces.append(flows)
            warnings += _unused_time(table, before) if options.times and len(flows) else []
            # What was split past a new header is split again. Starting small keeps a file of many headers linear.
            reach = _LEAST_REACH if len(table.status) < lines else min(4 * reach, _MOST_REACH)
        else:
            table, layout = _find_header(table, layout, options, in_document=unfinished is not None)
        _account(table, before, options, verdicts, examples)
        position += int(table.starts[-1])
    if unfinished is not None and (layout.header is None or layout.header.delimiter == JSON):
        layout = replace(layout, unfinished=unfinished)
    layout = given if layout == given else layout
    return Batch.of(_join(pieces, layout, options), layout, verdicts, examples, warnings)


def finish(layout: Layout) -> None:
    """At a stored file's end: raises InputError if it had text and no header, or stops inside a record."""
    if layout.unfinished:
        raise InputError(cut_short(layout.unfinished))
    if not layout.known and layout.searched:
        raise headers.no_flow_columns(layout.seen)


def cut_short(record: str) -> str:
    return f"ends with JSON that is cut short or damaged: {headers.printable(' '.join(record.split()), 80)}"


def _find_header(table: Table, layout: Layout, options: ReadOptions, in_document: bool) -> tuple[Table, Layout]:
    """Takes the lines up to the first header, or up to the start of a JSON document."""
    status = table.status
    too_long = status == LINE_TOO_LONG
    kinds = classify(table, np.arange(len(status)), layout, options)
    status[:] = SKIPPED
    opening = np.isin(table.text[table.starts[:-1]], (ord("{"), ord(" "), ord("\t")))
    for number in np.flatnonzero((kinds != SKIPPED) | opening).tolist():
        line = table.line(number)
        is_text = kinds[number] != SKIPPED
        if is_text and not too_long[number] and (found := headers.read_header(line, layout, options)):
            return _up_to(table, number, found, options), found
        if not in_document and documents.starts_document(headers.decode(line)):
            return table.head(number), replace(layout, unfinished="")
        if too_long[number]:
            status[number] = LINE_TOO_LONG
        elif headers.looks_like_a_row(line) and not line.startswith(b"#"):
            status[number] = NO_HEADER
        layout = headers.note_title(line, layout) if is_text else layout
    return table, layout


def _unused_time(table: Table, layout: Layout) -> list[str]:
    header, plan = layout.header, layout.plan
    assert header is not None and plan is not None
    if plan.timed or not (header.keyed or len(header.names) > len(plan.fields) + len(plan.roles)):
        return []
    first = int(np.argmax(table.status == FLOW))
    return hints.unused_time(headers.named_cells(table.line(first), header), layout)


def _up_to(table: Table, number: int, found: Layout, options: ReadOptions) -> Table:
    """The lines that the old layout accounts for. A line that told its own layout is a row, and is read again."""
    assert found.header is not None and found.plan is not None
    if not found.plan.dialect.rules:
        check_weight(found, options)
    table.status[number] = SKIPPED
    return table.head(number + bool(found.header.line))


def check_weight(layout: Layout, options: ReadOptions) -> None:
    assert layout.header is not None and layout.plan is not None
    if options.weight != "flows" and options.weight not in layout.plan.roles:
        seen = headers.printable(", ".join(layout.header.names), 400)
        raise InputError(f"no {options.weight} column to weigh flows by: saw {seen}. The setting `columns` maps one")


def _read_section(
    table: Table, layout: Layout, options: ReadOptions, modified: float, warnings: list[str]
) -> tuple[Table, Flows, Layout]:
    """Takes the lines up to the next header that changes the layout."""
    assert layout.header is not None and layout.plan is not None
    following = layout
    if layout.header.keyed:
        table, following = _follow_keys(table, layout, options)
    mark_other_logs(table.cells, table.status, layout.plan)
    reader = FieldReader(table.cells, table.status, layout.plan, layout.decimal_comma)
    flows = reader.read(options.fields)
    warnings += reader.warnings
    settle = _settle_odd_lines if layout.plan.of_flows else _settle_odd_rows_of_table
    table, following = settle(table, flows, layout, options) or (table, following)
    flows = flows if len(table.status) == len(flows) else flows.take(slice(len(table.status)))
    if not layout.plan.dialect.rules or (table.status == FLOW).any():  # other logs need no weight
        check_weight(layout, options)
    flows, calendar = read_numbers(table.cells, table.status, flows, layout, options, modified)
    following = following if calendar == following.calendar else replace(following, calendar=calendar)
    assert following.header is not None
    more_keys = layout.header.keyed and following.header.names[: len(layout.header.names)] == layout.header.names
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
    """Stops at the first record with a key that adds to the layout."""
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
    assert layout.header is not None and layout.plan is not None
    keyed = layout.header.keyed
    unnamed = unnamed_rows(flows, odd[status[odd] == FLOW])
    odd = odd[status[odd] != OTHER_LOG] if keyed else odd
    status[unnamed] = OTHER_LOG if keyed and layout.plan.dialect.rules else SKIPPED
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
    if layout.header.keyed:  # a line of another form, or a record none of whose keys has a role here
        status = table.status[lines]
        torn = (status == BAD_JSON) & (table.text[table.starts[lines]] == ord("{"))
        lines = lines[np.isin(status, (BAD_JSON, TOO_FEW_COLUMNS, SKIPPED, OTHER_LOG)) & ~torn]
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
    return found.plan.of_flows or bool(found.header.log) or old <= new or new <= old


def _account(
    table: Table, layout: Layout, options: ReadOptions, verdicts: Counter[int], examples: list[Reject]
) -> None:
    status = table.status
    odd = np.flatnonzero(status)
    for number in odd[is_rejected(status[odd])][: MAX_EXAMPLES - len(examples)].tolist():
        line, verdict = table.line(number), int(status[number])
        cells = headers.named_cells(line, layout.header) if layout.header else {}
        column = hints.bad_column(cells, verdict, layout, options)
        examples.append(Reject.of(verdicts.total() + number + 1, verdict, line, column))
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
