"""Which column a message should name, and warnings of input that may not be read as it was meant."""

import re
from collections.abc import Mapping, Sequence

from flowminer.formats.headers import printable
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.verdicts import AMBIGUOUS_COMMA, BAD_ADDRESS, BAD_PORT, BAD_PROTO, BAD_RTT, BAD_TIME, BAD_WEIGHT
from flowminer.schema.fields import Field, Type
from flowminer.schema.parsing import NO_VALUE, parse_value

NO_TIME = "has no time that flowminer knows"
# What a word processor makes of quotes and hyphens.
_PLAIN_SIGNS = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014", "''\"\"----")
_TYPES = {
    BAD_ADDRESS: Type.ADDRESS,
    BAD_PORT: Type.PORT,
    BAD_PROTO: Type.PROTOCOL,
    BAD_RTT: Type.NUMBER,
    AMBIGUOUS_COMMA: Type.NUMBER,
}
# A date with a time of day, or a count of seconds, ms, µs or ns that falls between 2014 and 2036.
_TIME = re.compile(r".*\d[-/. ]\w+[-/., ]+\d+[T .]+\d\d?:\d\d.*|(1[4-9]|20)\d{8}(\d{3}){0,3}([.,]\d+)?")
_TIME_NAME = re.compile(
    r"stamp|epoch|date(?![a-z])|(?<![a-z])(ts|when)(?![a-z])|_at$|(event|log|flow).?time", re.IGNORECASE
)


def bad_column(cells: Mapping[str, str], verdict: int, layout: Layout, options: ReadOptions) -> str:
    """The name of the column that cost a row this verdict, or nothing if no single one did."""
    if layout.header is None or layout.plan is None:
        return ""
    if verdict in (BAD_TIME, BAD_WEIGHT):
        return layout.mapping.get("time" if verdict == BAD_TIME else options.weight, "")
    typed = ((field, found) for field, found in layout.plan.fields.items() if field.type is _TYPES.get(verdict))
    named = ((field, layout.header.names[column]) for field, found in typed for column in found.columns)
    texts = ((field, name, cells.get(name, "").strip()) for field, name in named)
    bad = (name for field, name, text in texts if text.lower() not in ("", *NO_VALUE) and not parse_value(field, text))
    return next(bad, "")


def unused_time(cells: Mapping[str, str], layout: Layout) -> list[str]:
    """Of a row with no time: a warning if a column looks like one, by its cell or else by its name."""
    assert layout.header is not None and layout.plan is not None
    parts = (*layout.plan.fields.values(), *layout.plan.roles.values())
    used = {layout.header.names[column] for part in parts for column in part.columns}
    unused = {name: text for name, text in cells.items() if name not in used and re.search(r"\d", text)}
    by_cell = (name for name, text in unused.items() if _TIME.fullmatch(text[:100]))
    name = printable(next(by_cell, "") or next(filter(_TIME_NAME.search, unused), ""), 100)
    warning = f"{NO_TIME}, but {name} looks like one: to use it, set `columns: {{time: {name}}}`"
    return [warning] if name else []


def lookalikes(field: Field, texts: Sequence[str]) -> list[str]:
    """A warning if two of these differ only in the style of a quote or dash. Text is never changed, so both stay."""
    styled = {text.translate(_PLAIN_SIGNS): text for text in texts if not text.isascii()}
    for text in texts if styled else ():
        if (other := styled.get(text, text)) != text:
            both = f"{printable(text, 60)} and {printable(other, 60)}"
            return [f"{field.name} has both {both}, which differ in a quote or dash and so are two values"]
    return []
