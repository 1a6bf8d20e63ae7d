"""Splitting lines of items, and telling what separates them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.errors import InputError
from flowminer.formats.baskets.model import Baskets
from flowminer.formats.cells import TextCells
from flowminer.formats.headers import printable
from flowminer.formats.kernels.machine import Spans, Text, byte_at, lowest_bit, matches, padded

SPACE = " "
MARKS = "\t;,|"  # where two fit equally well, the earlier is the less likely to be part of a name

_NEWLINE, _TAB, _RETURN = b"\n\t\r"
_STEP = 63  # one bit short of a vector, so that no mask is negative
_LEAST_SPLIT = 0.1  # of the lines with spaces: a mark in fewer is part of an item
_CLEARLY_MORE = 2  # times as much repetition, before a mark is taken for part of the items
_CODE = re.compile(r"\w*\d|\w")  # an item such as 17, I5 or A
_QUOTED_WORDS = re.compile(r'(?:^| )"[^" \n]+ [^"\n]+"(?:\s|$)', re.M)


@njit(cache=True, nogil=True)
def _split(text: Text, size: int, separator: int, other: int) -> tuple[Spans, NDArray[np.int64]]:
    spans = np.empty((size // 2 + 1, 2), np.uint32)
    starts = np.empty(size // 2 + 2, np.int64)
    starts[0] = count = baskets = first = 0
    for block in range(0, size + 1, _STEP):
        gaps = matches(text, block, _NEWLINE) | matches(text, block, _RETURN)
        gaps = (gaps | matches(text, block, separator) | matches(text, block, other)) & ((1 << _STEP) - 1)
        while gaps:
            gap = block + lowest_bit(gaps)
            gaps &= gaps - 1
            if gap > first:
                spans[np.uint64(count), 0], spans[np.uint64(count), 1] = first, gap
                count += 1
            first = gap + 1
            if byte_at(text, gap) == _NEWLINE and count > starts[baskets]:
                baskets += 1
                starts[baskets] = count
    return spans[:count], starts[: baskets + 1]


def split_unquoted(data: bytes, separator: str) -> Baskets:
    """A basket for each line that has an item, several times as fast as `csv`. `data` is under 4 GiB."""
    text = padded(data)
    spans, starts = _split(text, len(data), ord(separator), _TAB if separator == SPACE else ord(separator))
    items = np.empty(len(spans), np.int32)
    firsts, lasts = TextCells(text, spans).distinct(np.zeros(len(spans), np.uint8), items).spans.T.tolist()
    names = [data[first:last].decode(errors="backslashreplace") for first, last in zip(firsts, lasts, strict=True)]
    if separator == SPACE:
        return Baskets(starts.copy(), items, names)
    baskets = Baskets(starts, items, names).renamed([name.strip() for name in names])
    return baskets._replace(starts=baskets.starts[np.diff(baskets.starts, prepend=-1) > 0])


def rows_of(text: str, separator: str, strict: bool = True) -> Iterator[list[str]]:
    """The cells of each row that has any, without the spaces around them."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 0
    try:
        for row in reader:
            line = reader.line_num
            if any(cells := [cell.strip() for cell in row]):
                yield cells
    except csv.Error as error:
        start = io.StringIO(text, newline="").readlines()[line].rstrip()
        raise InputError(f"the quotes do not pair up in the line {printable(start, 80)} ({error})") from None


def first_rows(head: str, separator: str) -> list[list[str]]:
    """Leniently, as the head of a file may end within quotes."""
    rows: list[list[str]] = []
    with suppress(InputError):
        rows.extend(rows_of(head, separator, strict=False))
    return rows


def quotes_words(head: str) -> bool:
    """Whether a file with spaces between its items has quotes around those of several words."""
    return '"' in head and _QUOTED_WORDS.search(head) is not None


def likely_separators(head: str) -> list[str]:
    """The marks that may separate the items of these lines, best first. With none, it is spaces."""
    repetition = {}
    for mark in (mark for mark in MARKS if mark in head):
        lines = [line.strip(" \t") for line in head.splitlines()]
        rows = first_rows("\n".join(lines), mark)
        cells = [cell for row in rows for cell in row if cell]
        split = sum(len(row) > 1 for row in rows)
        spaced = sum(SPACE in line for line in lines)
        if split > _LEAST_SPLIT * spaced and not _are_words(cells, head, mark):
            repetition[mark] = _repetition(cells)
    return sorted(repetition, key=lambda mark: -repetition[mark])


def _repetition(texts: Sequence[str]) -> float:
    """True items recur. A wrong separator leaves them glued together, in ever new combinations."""
    return len(texts) / max(1, len(set(texts)))


def _are_words(cells: Sequence[str], head: str, mark: str) -> bool:
    """Whether the cells that hold spaces are lists of items, and not names such as `whole milk`."""
    spaced = [cell for cell in cells if SPACE in cell]
    if not spaced or f'"{mark}' in head or f'{mark}"' in head:
        return False
    if mark == "\t":  # tabs and spaces may both separate
        alone = set(cells)
        return all(word in alone or _CODE.fullmatch(word) for cell in set(spaced) for word in cell.split())
    lines = [line.split() for line in head.splitlines() if SPACE in line.strip()]
    words = [word for line in lines for word in line]
    marked = [word for word in words if mark in word.strip(mark)]
    if not {part for word in marked for part in word.split(mark)}.isdisjoint(words):
        return False  # what begins a line also follows a mark
    are_pairs = len(marked) == len(words) > 2 * len(lines) and all(word.count(mark) == 1 for word in words)
    is_usual = len(lines) > max(1, head.count("\n") / 2)  # not just a header
    return (are_pairs and is_usual) or _repetition(marked) > _CLEARLY_MORE * _repetition(spaced)
