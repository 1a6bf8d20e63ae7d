"""Which items a value yields: an address its prefixes too, and an rtt its bucket in place of itself."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.formats.text import value_text
from flowminer.schema.values import DST_IP, FIELDS, SRC_IP, Form, Values

DEPTHS = 3  # a host, its narrow prefix and its wide one

# Wide enough for any unit from nanoseconds to seconds. Zero has a bucket of its own.
_BOUNDS = [Decimal(0), *(Decimal(digit).scaleb(power) for power in range(-9, 13) for digit in (1, 2, 5))]
_BOUND_BITS = np.array([float(bound) for bound in _BOUNDS]).view(np.uint64)  # such floats sort as their bits do
_IPV4, _IPV6, _REAL, _BUCKET = int(Form.IPV4), int(Form.IPV6), int(Form.REAL), int(Form.BUCKET)


@njit(cache=True, nogil=True)
def _items(values: Values, depth: int, field_bits: int, exact: bool, bounds: NDArray[np.uint64]) -> Values:
    items = np.zeros((len(values), 3), np.uint64)
    for row in range(len(values)):
        tag, high, low = np.int64(values[row, 0]), values[row, 1], values[row, 2]
        field, form, length = tag & 255, tag >> 8 & 255, tag >> 16
        if tag == 0 or not field_bits >> field & 1:
            continue
        if depth:
            if exact or (field != SRC_IP and field != DST_IP) or (form != _IPV4 and form != _IPV6):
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
        elif form == _REAL and not exact:
            form, bucket, step = np.int64(_BUCKET), 0, 64
            while step:
                if bucket + step < len(bounds) and bounds[bucket + step] <= low:
                    bucket += step
                step >>= 1
            low = np.uint64(bucket + 1 if low else 0)
        items[row, 0], items[row, 1], items[row, 2] = field | form << 8 | length << 16, high, low
    return items


@dataclass(frozen=True)
class Encoding:
    fields: tuple[str, ...] = FIELDS
    exact: bool = False

    @property
    def depths(self) -> int:
        return 1 if self.exact else DEPTHS

    @cached_property
    def _field_bits(self) -> int:
        return sum(1 << number for number, field in enumerate(FIELDS) if field in self.fields)

    def items(self, values: Values, depth: int = 0) -> Values:
        """Each value's own item, or the prefix `depth` steps wider; missing where there is none."""
        return _items(values, depth, self._field_bits, self.exact, _BOUND_BITS)


@lru_cache(maxsize=1 << 14)
def item_text(tag: int, high: int, low: int) -> tuple[str, str]:
    """An item's field and value."""
    field = FIELDS[tag & 255]
    if tag >> 8 & 255 != Form.BUCKET:
        return field, value_text(tag, high, low)
    if low == 0:
        return field, "0"
    return field, f"{_BOUNDS[low - 1]:f}-{_BOUNDS[low]:f}" if low < len(_BOUNDS) else f"{_BOUNDS[-1]:f}-inf"
