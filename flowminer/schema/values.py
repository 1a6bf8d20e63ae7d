"""How a field's value is held: three 64-bit words, (tag, high, low), whatever the field.

The tag is `field | form << 8 | prefix length << 16`. A tag of zero is the missing value.
"""

from enum import IntEnum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

FIELDS = ("srcIP", "srcPort", "dstIP", "dstPort", "proto", "rtt", "erspanip")
SRC_IP, SRC_PORT, DST_IP, DST_PORT, PROTO, RTT, ERSPAN_IP = range(len(FIELDS))

Values: TypeAlias = NDArray[np.uint64]  # shape (values, 3), C order


class Form(IntEnum):
    IPV4 = 1  # low: the address. An IPv4-mapped IPv6 address takes this form too.
    IPV6 = 2  # high, low: the address
    MAC = 3  # low: the address
    INTEGER = 4  # low: a port
    REAL = 5  # low: the bits of a finite float64 that is not negative, an rtt
    NAME = 6  # high, low: up to 16 ASCII characters, big-endian and padded with NULs, a protocol
    BUCKET = 7  # low: which 1-2-5 bucket of rtt; never read from a file


def tag(field: int, form: Form, prefix_length: int = 0) -> int:
    return field | form << 8 | prefix_length << 16
