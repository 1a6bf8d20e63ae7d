"""Flows as arrays of numbers, which are cheap to make and change, and their one conversion to text."""

import ipaddress
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# An address is a number: an IPv4 address is itself, and numbers from 2**32 on stand for hosts of 2001:db8::/32.
IPV6 = 1 << 32
IPV6_SITE = int(ipaddress.ip_address("2001:db8::"))


def number(address: str) -> int:
    """The number of an IPv4 address, or of one written 2001:db8:SITE:SUBNET::HOST."""
    parsed = ipaddress.ip_address(address)
    if parsed.version == 4:
        return int(parsed)
    subnet, host = divmod(int(parsed) - IPV6_SITE, 1 << 64)
    if not (0 <= subnet < 1 << 32 and host < 1 << 16):
        raise ValueError(f"{address} is not of the form 2001:db8:SITE:SUBNET::HOST")
    return IPV6 + (subnet << 16) + host


def text(code: int) -> str:
    if code < IPV6:
        return str(ipaddress.IPv4Address(code))
    subnet, host = divmod(code - IPV6, 1 << 16)
    return str(ipaddress.IPv6Address(IPV6_SITE + (subnet << 64) + host))


def _texts(codes: Ints) -> pl.Series:
    column = pl.Series("code", codes)
    distinct = column.unique()
    octets = [(pl.col("code") // (1 << shift) % 256).cast(pl.String) for shift in (24, 16, 8, 0)]
    dotted = distinct.to_frame().select(pl.concat_str(octets, separator=".")).to_series()
    if len(sixes := (distinct >= IPV6).arg_true()):
        dotted.scatter(sixes, [text(code) for code in distinct.gather(sixes)])
    return column.replace_strict(distinct, dotted, return_dtype=pl.String).cast(pl.String)  # even when empty


class Draft(NamedTuple):
    time: Floats
    source: Ints
    source_port: Ints
    target: Ints
    target_port: Ints
    rtt: Floats  # milliseconds; NaN where nothing answered
    probe: Ints

    def where(self, chosen: Mask | Ints) -> "Draft":
        return Draft._make(column[chosen] for column in self)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "time": self.time,
                "srcIP": _texts(self.source),
                "srcPort": self.source_port,
                "dstIP": _texts(self.target),
                "dstPort": self.target_port,
                "rtt": pl.Series(self.rtt.round(3), nan_to_null=True),
                "erspanip": _texts(self.probe),
            }
        )


def joined(drafts: Sequence[Draft]) -> Draft:
    return Draft._make(np.concatenate(columns) for columns in zip(*drafts, strict=True))
