"""Tells a header from the lines around it."""

import csv
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from flowminer.errors import InputError
from flowminer.formats import pairs, reports
from flowminer.formats.choices import NAMING_ROLES, aliases, has_marks, known_keys, known_names
from flowminer.formats.dialects import GENERIC
from flowminer.formats.layout import JSON, PAIRS, REPORT, Header, Layout
from flowminer.formats.names import key_hash
from flowminer.formats.options import ReadOptions
from flowminer.formats.plan import Plan, make_plan
from flowminer.formats.verdicts import MAX_COLUMNS
from flowminer.schema.fields import field_named, fold
from flowminer.schema.parsing import parse_value

MAX_TITLE_LINES = 100
_DELIMITERS = ",\t;| "
_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+|[0-9a-f]{4}:[0-9a-f]{0,4}:[0-9a-f:]+", re.IGNORECASE)
_DAMAGE = re.compile("[\0-\b\N{REPLACEMENT CHARACTER}]")
_PART_OF_JSON = re.compile(r'\s*(\[\s*\{\s*)?"[^"]+"\s*:')
_MAX_NAME = 200
_MOST_SEEN = 100  # keys of a JSON record, for the message about a field that is none of them
_COMMENT_MARK = re.compile(r"#fields\s|#\d+#|#+ *(?=\w)")


def printable(text: str, limit: int) -> str:
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:limit])
    return shown + "..." * (len(text) > limit)


def decode(line: bytes) -> str:
    return line.decode("utf-8-sig", errors="replace").rstrip("\r\n")


def looks_like_a_row(line: bytes) -> bool:
    return len(_ADDRESS.findall(decode(line[:2000]))) >= 2


def read_header(line: bytes, layout: Layout, options: ReadOptions) -> Layout | None:
    """The layout that this line starts, if it is a header, or a row that tells its own layout."""
    text = decode(line)
    if text.lstrip().startswith("{"):
        return _from_record(tuple(_record(text)), JSON, layout, options)
    if pairs.is_record(text):
        return _from_record(tuple(pairs.record_of(text)), PAIRS, layout, options)
    found = _from_names(text, line, layout, options)
    return found if found or layout.known else _from_positions(text, layout, options)


def has_flow_columns(record: Mapping[str, Any], options: ReadOptions) -> bool:
    return make_plan(tuple(key for key, _ in _leaves(record)), options, keyed=True).named_fields >= 2


def named_cells(line: bytes, header: Header) -> dict[str, str]:
    """All the cells of one row, by their names."""
    text = decode(line)
    if header.keyed:
        return _record(text) if header.delimiter == JSON else pairs.record_of(text)
    cells = decode(reports.as_words(line)).split() if header.delimiter == REPORT else _cells(text, header.delimiter)
    return dict(zip(header.written_names, cells, strict=False))


def note_title(line: bytes, layout: Layout) -> Layout:
    """Counts a line of text that is no header, and gives up after too many."""
    text = decode(line[:100_000])
    keys = pairs.record_of(text) if pairs.is_record(text) else _record(text)
    cells = tuple(keys) or max((_cells(text, delimiter) for delimiter in _DELIMITERS[:-1]), key=len)
    seen = max(layout.seen, tuple(printable(cell, 40) for cell in cells[:30]), key=len)
    layout = replace(layout, searched=layout.searched + 1, seen=seen)
    if layout.searched > MAX_TITLE_LINES:
        raise no_flow_columns(layout.seen)
    return layout


def no_flow_columns(seen: tuple[str, ...]) -> InputError:
    listed = ", ".join(seen)
    binary = "\\x00" in listed or listed.count("\\x") + listed.count("\N{REPLACEMENT CHARACTER}") > len(listed) / 10
    return InputError(
        f"no flow columns: saw {'binary data' if binary else printable(listed, 400) or 'none'}; "
        f"wanted a header with at least two of {', '.join(NAMING_ROLES)}, or with a column that --fields names. "
        "The setting `columns` maps other names, or positions in a file with no header"
    )


def _cells(text: str, delimiter: str) -> tuple[str, ...]:
    text = text.replace("\r", " ")
    try:
        (cells,) = csv.reader([text.strip() if delimiter == " " else text], delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        return ()
    return tuple(cell.strip() for cell in cells)


def _from_names(text: str, line: bytes, layout: Layout, options: ReadOptions) -> Layout | None:
    written = line.removeprefix(b"\xef\xbb\xbf").rstrip().decode("latin-1")
    if _ADDRESS.search(text[:2000]) or (layout.header and _is_torn(written, layout.header)):
        return None
    if _PART_OF_JSON.match(text):
        return None
    mark = _COMMENT_MARK.match(text)
    best, most = None, 1
    for delimiter in (*filter(f"{text},".__contains__, _DELIMITERS), REPORT):  # a table may have just one column
        names = (
            reports.titles_of(text) if delimiter == REPORT else _cells(text[mark.end() :] if mark else text, delimiter)
        )
        if all(name.endswith(f":{number}") for number, name in enumerate(names, 1)):  # Tstat numbers its columns
            names = tuple(name.rpartition(":")[0] for name in names)
        if len(names) > MAX_COLUMNS and sum(fold(name) in known_names(NAMING_ROLES) for name in names) > 1:
            raise InputError(f"the header has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
        header = Header(tuple(name[:_MAX_NAME] for name in names[:MAX_COLUMNS]), delimiter, written).of_log(
            layout.next_log
        )
        found = Layout.of(header, options, layout.calendar)
        assert found.plan is not None
        if found.plan.other_log and header.written_by and not best:
            best = found
        if found.plan.named_fields > most and not _is_prose(header, found.plan, mark, layout):
            best, most = found, found.plan.named_fields
    if best and len(best.mapping) < len(layout.mapping) and (_DAMAGE.search(text) or text.count('"') % 2):
        return None
    if best and best.header and best.plan and best.header.delimiter == " ":
        marks, remedy = best.plan.dialect.run_together
        if has_marks(marks, best.plan.positions):
            raise InputError(remedy)
    return best


def _is_prose(header: Header, plan: Plan, mark: re.Match[str] | None, layout: Layout) -> bool:
    """Titles and comments, too, speak of sources and destinations."""
    if not plan.of_flows and header.names.count("") >= max(2, len(header.names) / 2):  # as a spreadsheet pads a title
        return True
    if plan.dialect is not GENERIC:
        return False
    if mark and layout.known and fold(header.names[0]) not in known_names():
        return True
    return (
        header.delimiter in (" ", REPORT)
        and plan.named_fields < 4
        and 4 * (len(plan.fields) + len(plan.roles)) < 3 * len(header.names)
    )


def _is_torn(written: str, header: Header) -> bool:
    """Whether this is a part of the header in force, or that header glued to half a row. Neither may replace it."""
    whole, delimiter = header.line, header.delimiter
    if not whole or written == whole:
        return False
    if written.endswith(whole):
        before = written.removesuffix(whole)
        return not before.endswith(delimiter) or before[0].isdigit()
    if written.startswith(whole):
        return written[len(whole)].isdigit()
    return written in whole and f"{delimiter}{written}{delimiter}" not in f"{delimiter}{whole}{delimiter}"


def _from_positions(text: str, layout: Layout, options: ReadOptions) -> Layout | None:
    """A file with no header starts at the first line that has values where `columns` says."""
    places = {
        field_named(role): place
        for role, place in options.columns.items()
        if role in NAMING_ROLES and isinstance(place, int)
    }
    if not places or text.startswith("#"):
        return None
    width = max(place for place in options.columns.values() if isinstance(place, int))
    for delimiter in _DELIMITERS:
        cells = _cells(text, delimiter)
        if width <= len(cells) <= MAX_COLUMNS:
            filled = [(field, cells[place - 1]) for field, place in places.items()]
            values = sum(parse_value(field, cell) is not None for field, cell in filled if re.search(r"[\d:]", cell))
            if values >= min(2, len(places)):
                names = tuple(f"column {number}" for number in range(1, len(cells) + 1))
                return Layout.of(Header(names, delimiter), options, layout.calendar)
    return None


def _leaves(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _record(text: str) -> dict[str, str]:
    try:
        record = json.loads(text.rstrip().rstrip(",]"), strict=False, parse_int=str)
        return {key: str(value) for key, value in _leaves(record)} if isinstance(record, dict) else {}
    except (ValueError, RecursionError):
        return {}


def _from_record(keys: Collection[str], delimiter: str, layout: Layout, options: ReadOptions) -> Layout | None:
    """Records leave out what they lack, so a file's columns are the keys met so far."""
    if not keys:
        return None
    own = make_plan(tuple(keys), options, keyed=True)
    wrappers, earlier = own.wrappers, tuple[str, ...]()
    if layout.header and layout.plan and layout.header.delimiter == delimiter:
        alike = own.named_fields < 2 or own.wrappers == layout.plan.wrappers
        if alike and own.dialect in (layout.plan.dialect, GENERIC):
            wrappers, earlier = layout.plan.wrappers, layout.header.names
    useful = {fold(name) for name in options.columns.values() if isinstance(name, str)} | known_keys()
    useful |= {fold(field.name) for field in options.named_columns}
    names = {key_hash(key): key for key in (*earlier, *keys) if not useful.isdisjoint(aliases(key, wrappers))}
    found = Layout.of(Header(tuple(names.values()), delimiter), options, layout.calendar)
    assert found.plan is not None
    is_record = found.plan.named_fields >= 2 or found.plan.dialect.rules
    return replace(found, seen=tuple(keys)[:_MOST_SEEN]) if is_record else None
