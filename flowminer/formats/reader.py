"""Lines to flows. Every line is counted once: as a flow, as rejected for a reason, or as skipped."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flowminer.errors import InputError
from flowminer.formats import headers
from flowminer.formats.fields import FieldReader, has_decimal_comma
from flowminer.formats.layout import JSON, Layout
from flowminer.formats.measures import read_measures, read_times
from flowminer.formats.options import ReadOptions
from flowminer.formats.table import Table, classify, split
from flowminer.formats.times import NEW_CALENDAR, TimeReader
from flowminer.formats.verdicts import BAD_JSON, FIRST_REASON, FLOW, HEADER, LINE_TOO_LONG, NO_HEADER, REASONS, SKIPPED
from flowminer.schema.columns import concatenate
from flowminer.schema.fields import CONNECTION, DST_IP, EXPORTER, SRC_IP
from flowminer.schema.flows import Flows

__all__ = ["REASONS", "Batch", "Reject", "check_weight", "finish", "read_lines"]

MAX_EXAMPLES = 5
_LEAST_REACH, _MOST_REACH = 1 << 12, 1 << 24  # bytes that are split at once


@dataclass(frozen=True)
class Reject:
    line: int  # from 1, within the data that was read
    reason: str
    text: str


@dataclass(frozen=True)
class Batch:
    flows: Flows
    layout: Layout  # after these lines
    lines: int
    skipped: int  # headers, titles, comments, footers, blanks and rows with no data
    rejected: dict[str, int]
    examples: list[Reject]


def read_lines(data: bytes, layout: Layout, options: ReadOptions, year_hint: float) -> Batch:
    """Reads a file's next whole lines. The result does not depend on where the file was cut into calls.

    `year_hint` is the file's mtime. Raises InputError, with no file name, if the file cannot be read at all.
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
            table, flows, layout = _read_section(table, layout, options, year_hint)
            pieces.append(flows)
            # What was split past a new header is split again. Starting small keeps a file of many headers linear.
            reach = _LEAST_REACH if len(table.status) < lines else min(4 * reach, _MOST_REACH)
        else:
            table, layout = _find_header(table, layout, options)
        _account(table, verdicts, examples)
        position += int(table.starts[-1])
    rejected = {REASONS[verdict - FIRST_REASON]: count for verdict, count in verdicts.items() if verdict > HEADER}
    flows = _join(pieces, layout, options)
    return Batch(flows, given if layout == given else layout, verdicts.total(), verdicts[SKIPPED], rejected, examples)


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


def _read_section(table: Table, layout: Layout, options: ReadOptions, year_hint: float) -> tuple[Table, Flows, Layout]:
    """Takes the lines up to the next header that changes the layout."""
    assert layout.header is not None and layout.plan is not None
    check_weight(layout, options)
    plan, delimiter, following = layout.plan, layout.header.delimiter, layout
    if layout.header.delimiter == JSON:
        table, following = _follow_keys(table, layout, options)
    flows = FieldReader(table, plan, delimiter).read(options.fields)
    table, following = _settle_odd_lines(table, flows, layout, options) or (table, following)
    flows = flows if len(table.status) == len(flows) else flows.take(slice(len(table.status)))
    time, numbers = None, read_measures(table, plan, flows, options, has_decimal_comma(delimiter))
    if options.times and layout.timed:
        reader = TimeReader(options, layout.calendar, year_hint)
        time, more = read_times(table, plan, reader, options.all_numbers)
        numbers, following = numbers | more, replace(following, calendar=reader.calendar)
    if following.header != layout.header:  # another writer, which may spell its dates another way
        following = replace(following, calendar=NEW_CALENDAR)
    return table, replace(flows, time=time, numbers=numbers).where(table.status == FLOW), following


def _follow_keys(table: Table, layout: Layout, options: ReadOptions) -> tuple[Table, Layout]:
    """Stops at the first JSON record with a key that adds to the layout."""
    for number in np.flatnonzero(table.status == HEADER).tolist():
        found = headers.read_header(table.line(number), layout, options)
        if found and found != layout:
            return _up_to(table, number, found, options), found
        table.status[number] = FLOW
    return table, layout


def _settle_odd_lines(table: Table, flows: Flows, layout: Layout, options: ReadOptions) -> tuple[Table, Layout] | None:
    """Skips the lines that were never meant as flows, and stops at a new header if there is one."""
    assert layout.header is not None
    status = table.status
    odd = np.flatnonzero((status != FLOW) | ((flows.column(SRC_IP) | flows.column(DST_IP)) == 0))
    if not len(odd):
        return None
    # A flow needs an address, a port or a protocol. A row of any other table needs one value.
    has_addresses = SRC_IP in flows.fields or DST_IP in flows.fields
    naming = [field in (*CONNECTION, EXPORTER) or not has_addresses for field in flows.fields]
    unnamed = odd[status[odd] == FLOW]
    status[unnamed[~flows.codes.take(unnamed, axis=1)[naming].any(axis=0)]] = SKIPPED
    kinds = classify(table, odd, layout, options)
    status[odd[kinds == SKIPPED]] = SKIPPED
    candidates = odd[(kinds == HEADER) & ((status[odd] != FLOW) | (not has_addresses))]
    if layout.header.delimiter == JSON:
        unread = status[candidates] == BAD_JSON
        candidates = candidates[unread & (table.text[table.starts[candidates]] != ord("{"))]
    for number in candidates.tolist():
        found = headers.read_header(table.line(number), layout, options)
        if found and found != layout:
            return _up_to(table, number, found, options), found
        if found and found.header and found.header.line:
            status[number] = SKIPPED
    return None


def _account(table: Table, verdicts: Counter[int], examples: list[Reject]) -> None:
    status = table.status
    odd = np.flatnonzero(status)
    for number in odd[status[odd] > HEADER][: MAX_EXAMPLES - len(examples)].tolist():
        text = headers.printable(headers.decode(table.line(number)[:1000]), 160)
        examples.append(Reject(verdicts.total() + number + 1, REASONS[status[number] - FIRST_REASON], text))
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
