"""Transactions of any items, one to a line."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.formats.cells import TextCells
from flowminer.formats.kernels.machine import Spans, Text, byte_at, lowest_bit, matches, padded

_NEWLINE, _SPACE, _TAB, _RETURN = b"\n \t\r"
_STEP = 63  # one bit short of a vector, so that no mask is negative


class Baskets(NamedTuple):
    starts: NDArray[np.int64]  # transaction n is items[starts[n] : starts[n + 1]]
    items: NDArray[np.int32]  # codes into names; an item may repeat within a transaction
    names: list[str]


@njit(cache=True, nogil=True)
def _split(text: Text, size: int) -> tuple[Spans, NDArray[np.int64]]:
    spans = np.empty((size // 2 + 1, 2), np.uint32)
    starts = np.empty(size // 2 + 2, np.int64)
    starts[0] = count = baskets = first = 0
    for block in range(0, size + 1, _STEP):
        gaps = matches(text, block, _NEWLINE) | matches(text, block, _SPACE)
        gaps = (gaps | matches(text, block, _TAB) | matches(text, block, _RETURN)) & ((1 << _STEP) - 1)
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


def read_baskets(data: bytes) -> Baskets:
    """Items are separated by spaces or tabs, and a blank line is no transaction. `data` is under 4 GiB."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    text = padded(data)
    spans, starts = _split(text, len(data))
    items = np.empty(len(spans), np.int32)
    firsts, lasts = TextCells(text, spans).distinct(np.zeros(len(spans), np.uint8), items).spans.T.tolist()
    names = [data[first:last].decode(errors="backslashreplace") for first, last in zip(firsts, lasts, strict=True)]
    return Baskets(starts.copy(), items, names)
