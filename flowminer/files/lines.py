"""Cuts content into whole lines. Offsets count the content's own bytes; the lines are ASCII-compatible."""

import codecs
import re
from typing import NamedTuple

from flowminer.files.content import Content, ContentError, Sequential
from flowminer.files.holes import find_hole

MAX_LINE_BYTES = 1 << 20
ENDLESS_LINE_BYTES = 64 << 20

_PROBE_BYTES = 1 << 14
# Many programs write a whole list of records on one line, so such a line is kept however long it is.
_JSON_LIST = re.compile(rb'(\{[^\[\n]{0,1000}:)? ?\[ ?\{"')
_MARKS = {codecs.BOM_UTF8: "ascii", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class TextFormat(NamedTuple):
    start: int  # past any run of NULs and any byte order mark
    codec: str  # "ascii" stands for every encoding that is compatible with it
    line_end: str  # that of the first line; "\n" for CRLF too

    @property
    def newline(self) -> bytes:
        return self.line_end.encode(self.codec)

    def find_end(self, data: bytes, last: bool) -> int:
        """The offset just past the first or last line end, or 0."""
        newline = self.newline
        at = data.rfind(newline) if last else data.find(newline)
        while at > 0 and at % len(newline):  # halves of two UTF-16 characters
            at = data.rfind(newline, 0, at + 1) if last else data.find(newline, at + 1)
        return 0 if at < 0 else at + len(newline)

    def to_lines(self, data: bytes) -> bytes:
        if self.codec != "ascii":
            data = data.decode(self.codec, "replace").encode()
        if self.line_end == "\r":
            data = data.replace(b"\r", b"\n")
        return _shorten(data if data.endswith(b"\n") else data + b"\n")


class Lines(NamedTuple):
    data: bytes
    end: int
    whole: bool  # if not, this is one line with no line end yet, or nothing at all
    at_hole: bool = False  # the line runs into a hole, which is at `end`


def text_format_of(content: Content, known_nuls: int = 0) -> TextFormat:
    start = skip_nuls(content, known_nuls)
    head = content.read(start, _PROBE_BYTES)
    mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
    codec = _MARKS.get(mark, "ascii")
    # A CRLF file caught between its CR and LF is no CR file, so the sign is a CR with text after it.
    first_line, newline, _ = head[len(mark) :].decode(codec, "ignore").partition("\n")
    lone_returns = first_line.rstrip("\r").count("\r")
    return TextFormat(start + len(mark), codec, "\r" if lone_returns > len(newline) else "\n")


def cut(content: Content, text_format: TextFormat, offset: int, limit: int, stop_at_hole: bool = False) -> Lines:
    """The whole lines in the next `limit` bytes, or else the one line that starts at `offset`."""
    content.release(offset)
    limit += limit % len(text_format.newline)
    # Finding the last line end first lets a plain file be read in one piece, with no copy to trim it.
    near_end = max(0, limit - _PROBE_BYTES)
    if end := text_format.find_end(content.read(offset + near_end, limit - near_end), last=True):
        data = content.read(offset, near_end + end)
    else:
        data = content.read(offset, limit)
    if stop_at_hole:
        data = data[: find_hole(data, offset, len(text_format.newline))]
    if end := text_format.find_end(data, last=True):
        return Lines(text_format.to_lines(data[:end]), offset + end, True)
    return _one_line(content, text_format, offset, stop_at_hole)


def _one_line(content: Content, text_format: TextFormat, offset: int, stop_at_hole: bool) -> Lines:
    kept, position, end = b"", offset, 0
    while not end and (piece := content.read(position, max(_PROBE_BYTES, min(len(kept), MAX_LINE_BYTES) & ~1))):
        end = text_format.find_end(piece, last=False)
        if stop_at_hole and (hole := find_hole(piece[: end or None], position, len(text_format.newline))) is not None:
            return Lines(b"", position + hole, False, at_hole=True)
        position += end or len(piece)
        if len(kept) <= (MAX_LINE_BYTES + 1) * len(text_format.newline) or _JSON_LIST.match(kept):
            kept += piece[: end or None]
        else:
            content.release(position)
        if position - offset > ENDLESS_LINE_BYTES:
            raise ContentError(f"no line end in {ENDLESS_LINE_BYTES >> 20} MiB, so this is no flow file")
        if len(piece) % len(text_format.newline):  # half a character: what a writer adds now would be out of step
            break
    return Lines(text_format.to_lines(kept) if kept else b"", position, end > 0)


def _shorten(data: bytes) -> bytes:
    """Cuts each over-long line to one byte over the limit. It looks at a few bytes of each MiB."""
    parts, kept_from, line = [], 0, 0
    while len(data) - line > MAX_LINE_BYTES + 1:
        newline = data.rfind(b"\n", line, line + MAX_LINE_BYTES + 2)
        if newline < 0:
            newline = data.index(b"\n", line)
            if not _JSON_LIST.match(data, line):
                parts.append(data[kept_from : line + MAX_LINE_BYTES + 1])
                kept_from = newline
        line = newline + 1
    return b"".join([*parts, data[kept_from:]]) if parts else data


def skip_nuls(content: Content, position: int) -> int:
    """A writer that keeps its position through a truncation leaves a hole as long as all it ever wrote."""
    size = _PROBE_BYTES
    while (piece := content.read(position, size)).startswith(b"\0"):
        position += len(piece) if piece == bytes(len(piece)) else len(piece) - len(piece.lstrip(b"\0"))
        content.release(position)
        size = MAX_LINE_BYTES
        if position > ENDLESS_LINE_BYTES and isinstance(content, Sequential):
            raise ContentError(f"starts with over {ENDLESS_LINE_BYTES >> 20} MiB of NUL bytes, so this is no flow file")
    return position
