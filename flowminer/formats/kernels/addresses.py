"""Reads IPv4, IPv6 and MAC addresses."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.formats.kernels.machine import Spans, Text, byte_at, inner, signed
from flowminer.schema.values import Form

_IPV4, _IPV6, _MAC = int(Form.IPV4), int(Form.IPV6), int(Form.MAC)
_ZERO, _DOT, _COLON, _DASH, _PERCENT, _OPEN, _CLOSE = b"0.:-%[]"
_HEX = np.array([int(chr(byte), 16) if chr(byte) in "0123456789abcdefABCDEF" else -1 for byte in range(256)], np.int8)


@inner
def _ipv4(text: Text, at: int, end: int) -> int:
    """Negative if it is none. Leading zeros are padding, as exporters write them, and not octal."""
    address = octet = digits = dots = 0
    for position in range(at, end):
        digit = byte_at(text, position) - _ZERO
        if 0 <= digit <= 9 and digits < 3:
            octet = octet * 10 + digit
            digits += 1
        elif digit == _DOT - _ZERO and digits and octet < 256:
            address = address << 8 | octet
            octet = digits = 0
            dots += 1
        else:
            return -1
    return address << 8 | octet if dots == 3 and digits and octet < 256 else -1


@inner
def _mac(text: Text, at: int, end: int) -> int:
    separator = byte_at(text, at + 2)
    if end - at != 17 or separator not in (_COLON, _DASH):
        return -1
    address = 0
    for offset in range(17):
        byte = byte_at(text, at + offset)
        if offset % 3 != 2 and _HEX[byte] >= 0:
            address = address << 4 | _HEX[byte]
        elif offset % 3 != 2 or byte != separator:
            return -1
    return address


@inner
def _ipv6(text: Text, at: int, end: int, groups: NDArray[np.int64]) -> bool:
    """Fills the eight groups. Brackets and a zone (%eth0) are dropped."""
    if byte_at(text, at) == _OPEN and byte_at(text, end - 1) == _CLOSE:
        at, end = at + 1, end - 1
    for position in range(at, end - 1):
        if byte_at(text, position) == _PERCENT:
            end = position
            break
    count, gap = 0, -1
    if end - at >= 2 and byte_at(text, at) == byte_at(text, at + 1) == _COLON:
        gap = 0
        at += 2
    while at < end:
        first, group = at, 0
        while at < end and _HEX[np.uint64(byte_at(text, at))] >= 0:
            group = group << 4 | _HEX[np.uint64(byte_at(text, at))]
            at += 1
        if at < end and byte_at(text, at) == _DOT:
            tail = _ipv4(text, first, end)
            if tail < 0 or count > 6:
                return False
            groups[count], groups[count + 1] = tail >> 16, tail & 0xFFFF
            count += 2
            break
        if not 1 <= at - first <= 4 or count == 8:
            return False
        groups[count] = group
        count += 1
        if at < end:
            if byte_at(text, at) != _COLON or at + 1 == end:
                return False
            at += 1
            if byte_at(text, at) == _COLON and gap < 0:
                gap = count
                at += 1
    if gap < 0 or count == 8:
        return gap < 0 and count == 8
    for index in range(7, gap - 1, -1):
        groups[index] = groups[index - 8 + count] if index - 8 + count >= gap else 0
    return True


@njit(cache=True, nogil=True)
def parse_addresses(text: Text, spans: Spans, formless_tag: int) -> NDArray[np.int64]:
    """A row of (tag, high, low) for each cell; zeros where it is no address."""
    values = np.empty((len(spans), 3), np.int64)
    groups = np.empty(8, np.int64)
    for row in range(len(spans)):
        at, end = signed(spans[row, 0]), signed(spans[row, 1])
        form, high, low = _IPV4, 0, _ipv4(text, at, end)
        if low < 0:
            form, low = _MAC, _mac(text, at, end)
        if low < 0:
            form = low = 0
            if _ipv6(text, at, end, groups):
                form = _IPV6
                for index in range(4):
                    high, low = high << 16 | groups[index], low << 16 | groups[index + 4]
                if high == 0 and low >> 32 == 0xFFFF:
                    form, low = _IPV4, low & 0xFFFFFFFF
        values[row, 0], values[row, 1], values[row, 2] = formless_tag | form if form else 0, high, low
    return values
