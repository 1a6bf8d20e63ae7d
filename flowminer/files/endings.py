"""Judges a line that lacks its line end, or that follows a hole: is it a row, or only part of one?"""

import math
import re
from enum import Enum
from typing import NamedTuple


class Completeness(Enum):
    WHOLE = "ends as the rows before it do"
    UNSURE = "has all its fields, but the last could be cut"
    TORN = "lacks fields, cuts a known value short, or stops where a write buffer would"


class Activity(Enum):
    CLOSED = "deleted, or a complete archive whose last line does not look torn"
    ROTATED = "rotated away, or followed by a newer file"
    FOUND = "never seen growing"
    GROWING = "seen growing"


# The seconds for which the file must be still before the line is handed on.
WAIT_SECONDS: dict[Activity, dict[Completeness, float]] = {
    Activity.CLOSED: {Completeness.WHOLE: 0, Completeness.UNSURE: 0, Completeness.TORN: 0},
    Activity.ROTATED: {Completeness.WHOLE: 0, Completeness.UNSURE: 10, Completeness.TORN: 600},
    Activity.FOUND: {Completeness.WHOLE: 2, Completeness.UNSURE: 30, Completeness.TORN: 3600},
    Activity.GROWING: {Completeness.WHOLE: 60, Completeness.UNSURE: 3600, Completeness.TORN: math.inf},
}

_SEPARATORS = (b"\t", b"|", b";", b",")
_JSON = re.compile(rb'\s*(\{|\[\s*\{)|\s+"[^"]*":')  # an object, a list of them, or a member of an indented one


class Ending(NamedTuple):
    text: bytes  # with a newline added
    end: int
    completeness: Completeness
    separator: bytes | None  # None for runs of spaces
    fields: int  # in the line before

    @property
    def lacks_fields(self) -> bool:
        return self._count(self.text) < self.fields

    def joined(self, line: bytes, writer_moved_on: bool) -> bytes | None:
        """The row, if `line`, the first of the next file, is its second half.

        A line with all its fields is a row of its own, unless this file's writer is known to have moved on.
        """
        row = self.text[:-1] + line
        if self.text.startswith(b"{"):
            return row if self.completeness is Completeness.TORN and not line.startswith(b'{"') else None
        is_half = self._count(line) < self.fields or writer_moved_on
        return row if is_half and self._count(row) == self.fields and not line.startswith(b"#") else None

    def _count(self, line: bytes) -> int:
        return len(_fields(line, self.separator))


def judge(text: bytes, end: int, before: list[bytes], stops_at_block: bool) -> Ending:
    """`before` holds the lines that come just before `text`."""
    before = [line for line in before if line.strip()]
    model = before[-1] if before else text
    separator = _separator(model)
    ending = Ending(text, end, Completeness.UNSURE, separator, len(_fields(model, separator)))
    if _JSON.match(text):
        closers = (b"]",) if text.lstrip().startswith(b"[") else (b"}", b"}]")
        closed = text.rstrip().endswith(closers) and text.count(b"{") <= text.count(b"}")
        return ending._replace(
            completeness=Completeness.WHOLE if closed else Completeness.TORN, fields=0 if closed else len(text) + 2
        )
    if ending.lacks_fields or not text.strip():
        return ending._replace(completeness=Completeness.TORN)

    last = _fields(text, separator)[-1]
    values = [_fields(line, separator)[-1] for line in before]
    extended = [value for value in values if value != last and value.startswith(last)]
    if last in values and not extended:
        return ending._replace(completeness=Completeness.WHOLE)
    # Only a value that recurs is evidence: in a column of measurements, 12 is no cut 12.5.
    cuts_known_value = last not in values and (not last or len(extended) > len(set(extended)))
    return ending._replace(completeness=Completeness.TORN) if cuts_known_value or stops_at_block else ending


def starts_whole(line: bytes, neighbours: list[bytes]) -> bool:
    """Whether some neighbour has as many fields as `line`, and a first field of the same shape."""
    separator = _separator(line)

    def shape(text: bytes) -> tuple[int, list[bytes]]:
        fields = _fields(text, separator)
        return len(fields), [re.sub(rb"[0-9a-f]", b"0", first) for first in fields[:1]]

    return bool(line.strip()) and shape(line) in map(shape, neighbours)


def _separator(line: bytes) -> bytes | None:
    return max(_SEPARATORS, key=line.count) if any(sign in line for sign in _SEPARATORS) else None


def _fields(line: bytes, separator: bytes | None) -> list[bytes]:
    bare = re.sub(rb'"[^"]*"', lambda quoted: quoted[0].replace(separator or b" ", b"_"), line.rstrip(b"\r\n"))
    return bare.split(separator)
