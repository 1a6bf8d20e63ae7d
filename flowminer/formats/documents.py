"""JSON whose records are not one to a line: an array, indented objects, or an object that holds a list of them."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from flowminer.formats.verdicts import MAX_LINE_BYTES

Record = dict[str, Any]
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)  # numbers stay as they are written
_START = re.compile(r"\s*(\[\s*\{|\{\s*$|\{.*\[\s*(\{|$))")
_PUNCTUATION = re.compile(r"(?:[\s,\[\]}]|\xef\xbb\xbf)*", re.ASCII)
_LIST_OF_OBJECTS = re.compile(r"\[\s*\{")
_NEXT_OBJECT = re.compile(r"\n(?=[ \t]*\{)")
_NEXT_LINE = re.compile(r"\n|\Z")


def starts_document(text: str) -> bool:
    """Of a line that is no record with flow columns."""
    return bool(_START.match(text))


def left_unfinished(unfinished: str | None, rest: bytes) -> str:
    """The record of a document that is still open after the `rest` of its file, if there is one."""
    if unfinished is None and not starts_document(rest[:MAX_LINE_BYTES].decode("utf-8-sig", "replace")):
        return ""
    return as_lines(unfinished or "", rest, lambda _: True)[1] if rest else unfinished or ""


def as_lines(unfinished: str, data: bytes, is_flow: Callable[[Record], bool]) -> tuple[bytes, str]:
    """Each record on the line where it ends; and what is then unfinished, which is a character for each byte.

    The other lines of a record are left empty, and records that shared a line get one each. A damaged record becomes
    one line that is no JSON, and so does any other line of text.
    """
    text = unfinished + data.decode("latin-1")
    lines: list[list[str]] = [[] for _ in range(data.count(b"\n") + (not data.endswith(b"\n")))]
    number, at = -unfinished.count("\n"), 0
    while (start := _PUNCTUATION.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        found, end = _next_records(text, start, is_flow)
        if end == start:
            break
        number, at = number + text.count("\n", at, end), end
        lines[max(number, 0)] += found
    return "".join("\n".join(line) + "\n" for line in lines).encode("latin-1"), text[start:]


def _next_records(text: str, start: int, is_flow: Callable[[Record], bool]) -> tuple[list[str], int]:
    """And where they end, which is `start` if the text ends before they do."""
    if text[start] != "{":
        end = _NEXT_LINE.search(text, start).start()  # type: ignore[union-attr]
        return [text[start:end]], end
    try:
        end = _DECODER.raw_decode(text, start)[1]
    except (json.JSONDecodeError, RecursionError) as error:
        failed = getattr(error, "pos", start)
        if failed - start > MAX_LINE_BYTES and (inner := _LIST_OF_OBJECTS.search(text, start, failed)):
            return [], inner.start()  # too large to wait for, so its records are taken as they come
        following = _NEXT_OBJECT.search(text, max(start, text.rfind("\n", start, failed)))
        if following is None and len(text) - start <= MAX_LINE_BYTES:
            return [], start
        end = following.start() if following else len(text.rstrip())
        return [" ".join(text[start:end].split())], end
    written = text[start:end]
    if _LIST_OF_OBJECTS.search(written):
        whole = _DECODER.decode(written.encode("latin-1").decode(errors="replace"))
        if not is_flow(whole):
            return list(map(json.dumps, _listed(whole))) or ["{}"], end
    return [written.replace("\n", " ")], end


def _listed(whole: Record) -> Iterator[Record]:
    for value in whole.values():
        if isinstance(value, dict):
            yield from _listed(value)
        elif isinstance(value, list):
            yield from (item for item in value if isinstance(item, dict))
