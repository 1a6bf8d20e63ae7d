"""Which items a value yields: an address its prefixes too, and a number its bucket in place of itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.fields import DEFAULT, Field
from flowminer.schema.flows import Measure
from flowminer.schema.values import BOUNDS, KEY_SHIFT, LENGTH_SHIFT, Form, Values

DEPTHS = 3  # a host, its narrow prefix and its wide one

# Such floats sort as their bits do.
_BOUND_BITS = np.array([*map(float, BOUNDS), *[np.inf] * (128 - len(BOUNDS))]).view(np.uint64)
_HAS_PREFIXES = np.uint64(1 << KEY_SHIFT)
_IPV4, _IPV6, _REAL, _BUCKET = int(Form.IPV4), int(Form.IPV6), int(Form.REAL), int(Form.BUCKET)


@njit(cache=True, nogil=True)
def _items(values: Values, first: int, stop: int, bounds: NDArray[np.uint64]) -> Values:
    items = np.zeros(((stop - first) * len(values), 3), np.uint64)
    for depth in range(first, stop):
        _fill(items[(depth - first) * len(values) :], values, depth, bounds)
    return items


@njit(cache=True, nogil=True, inline="always")
def _fill(items: Values, values: Values, depth: int, bounds: NDArray[np.uint64]) -> None:
    for row in range(len(values)):
        tag, high, low = np.int64(values[row, 0]), values[row, 1], values[row, 2]
        form, length, key = tag & 255, tag >> LENGTH_SHIFT & 255, tag >> KEY_SHIFT
        if depth:
            if not key & 1 or (form != _IPV4 and form != _IPV6):
                continue
            if form == _IPV4:
                length = (length if length else np.int64(32)) - 8 * depth
                if length < 16:
                    continue
                low = low >> np.uint64(32 - length) << np.uint64(32 - length)
            else:
                length = (length if length else np.int64(80)) - 16 * depth
                if length < 48:
                    continue
                high, low = high >> np.uint64(64 - length) << np.uint64(64 - length), np.uint64(0)
        elif form == _REAL:
            form, bucket = np.int64(_BUCKET), 0
            for step in (64, 32, 16, 8, 4, 2, 1):  # a search with no branch, which the processor could not foresee
                bucket += step * (bounds[np.uint64(bucket + step)] <= low)
            low = np.uint64(bucket + 1 if low else 0)
        items[row, 0], items[row, 1], items[row, 2] = form | length << LENGTH_SHIFT | key << KEY_SHIFT, high, low


@dataclass(frozen=True)
class Encoding:
    """How flows become weighted transactions."""

    fields: tuple[Field, ...] = DEFAULT
    exact: bool = False
    weight: Measure = "flows"

    @property
    def depths(self) -> int:
        return 1 if self.exact else DEPTHS

    def items(self, values: Values, depth: int = 0) -> Values:
        """Each value's own item, or the prefix `depth` steps wider; missing where there is none."""
        if self.exact:
            return np.zeros_like(values) if depth else values
        return _items(values, depth, depth + 1, _BOUND_BITS)

    def with_prefixes(self, values: Values) -> NDArray[np.intp]:
        """The places of the values that may have wider items."""
        return np.empty(0, np.intp) if self.exact else np.flatnonzero(values[:, 0] & _HAS_PREFIXES != 0)

    def levels(self, values: Values) -> Values:
        """The items of all the values at each depth in turn."""
        return values if self.exact else _items(values, 0, DEPTHS, _BOUND_BITS)
