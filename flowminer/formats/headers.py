"""Tells a header from the lines around it."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from flowminer.errors import InputError
from flowminer.formats.dialects import GENERIC
from flowminer.formats.layout import JSON, Header, Layout
from flowminer.formats.names import key_hash
from flowminer.formats.options import ReadOptions
from flowminer.formats.plan import NAMING_ROLES, Plan, dialect_of, known_names
from flowminer.formats.verdicts import MAX_COLUMNS
from flowminer.schema.fields import field_named, fold
from flowminer.schema.parsing import parse_value

MAX_TITLE_LINES = 100
_DELIMITERS = ",\t;| "
_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+|[0-9a-f]{4}:[0-9a-f]{0,4}:[0-9a-f:]+", re.IGNORECASE)
_DAMAGE = re.compile("[\0-\b\N{REPLACEMENT CHARACTER}]")
_PART_OF_JSON = re.compile(r'\s*(\[\s*\{\s*)?"[^"]+"\s*:')
_JSON_DOCUMENT = ("a JSON document",)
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
        return _from_record(text, layout, options)
    found = _from_names(text, line, layout, options)
    return found if found or layout.known else _from_positions(text, layout, options)


def note_title(line: bytes, layout: Layout) -> Layout:
    """Counts a line of text that is no header, and gives up after too many."""
    text = decode(line[:100_000])
    cells = _keys(text) or max((_cells(text, delimiter) for delimiter in _DELIMITERS[:-1]), key=len)
    seen = max(layout.seen, tuple(printable(cell, 40) for cell in cells[:30]), key=len)
    if layout.seen == _JSON_DOCUMENT or _PART_OF_JSON.match(text):
        seen = _JSON_DOCUMENT
    layout = replace(layout, searched=layout.searched + 1, seen=seen)
    if layout.searched > MAX_TITLE_LINES:
        raise no_flow_columns(layout.seen)
    return layout


def no_flow_columns(seen: tuple[str, ...]) -> InputError:
    if seen == _JSON_DOCUMENT:
        return InputError("JSON is read only with one record on each line: convert a list with `jq -c '.[]'`")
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
    for delimiter in filter(f"{text},".__contains__, _DELIMITERS):  # a table may have just one column
        names = _cells(text[mark.end() :] if mark else text, delimiter)
        if all(name.endswith(f":{number}") for number, name in enumerate(names, 1)):  # Tstat numbers its columns
            names = tuple(name.rpartition(":")[0] for name in names)
        if len(names) > MAX_COLUMNS and sum(fold(name) in known_names(NAMING_ROLES) for name in names) > 1:
            raise InputError(f"the header has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
        header = Header(tuple(name[:_MAX_NAME] for name in names[:MAX_COLUMNS]), delimiter, written)
        found = Layout.of(header, options, layout.calendar)
        assert found.plan is not None
        if found.plan.named_fields > most and not _is_prose(header, found.plan, mark, layout):
            best, most = found, found.plan.named_fields
    if best and len(best.mapping) < len(layout.mapping) and (_DAMAGE.search(text) or text.count('"') % 2):
        return None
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
        header.delimiter == " "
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


def _keys(text: str) -> tuple[str, ...]:
    def paths(record: dict[str, object], prefix: str) -> Iterator[str]:
        for key, value in record.items():
            yield from paths(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]

    try:
        record = json.loads(text.rstrip().removesuffix(","), strict=False, parse_int=str)
        return tuple(paths(record, "")) if isinstance(record, dict) else ()
    except (ValueError, RecursionError):
        return ()


def _from_record(text: str, layout: Layout, options: ReadOptions) -> Layout | None:
    """Records leave out what they lack, so a JSON file's columns are the keys met so far."""
    if not (keys := _keys(text)):
        return None
    dialect = dialect_of(keys)
    useful = {fold(name) for name in options.columns.values() if isinstance(name, str)} | known_names()
    useful |= {*re.split("[ +]", dialect.marks), *(fold(field.name) for field in options.named_columns)}
    earlier: tuple[str, ...] = ()
    if layout.header and layout.header.delimiter == JSON and dialect.name in (layout.dialect, GENERIC.name):
        earlier = layout.header.names
    names = {key_hash(key): key for key in (*earlier, *keys) if fold(key) in useful}
    found = Layout.of(Header(tuple(names.values()), JSON), options, layout.calendar)
    return replace(found, seen=keys[:_MOST_SEEN]) if found.plan and found.plan.named_fields >= 2 else None
