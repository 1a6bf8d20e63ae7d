"""A value's one spelling, and the value of any spelling."""

import struct
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Address

from flowminer.formats.kernels.decimals import UNIT_EXPONENTS, Notation
from flowminer.formats.kernels.machine import one_cell
from flowminer.formats.typed import parse_cells
from flowminer.schema.values import RTT, Form


def value_text(tag: int, high: int, low: int) -> str:
    tag, high, low = int(tag), int(high), int(low)
    suffix = f"/{tag >> 16}" if tag >> 16 else ""
    match tag >> 8 & 0xFF:
        case Form.IPV4:
            return f"{IPv4Address(low)}{suffix}"
        case Form.IPV6:
            return f"{IPv6Address(high << 64 | low)}{suffix}"
        case Form.MAC:
            return low.to_bytes(6).hex(":")
        case Form.INTEGER:
            return str(low)
        case Form.REAL:
            (number,) = struct.unpack(">d", low.to_bytes(8))
            return f"{Decimal(repr(number)):f}".removesuffix(".0")
        case Form.NAME:
            return (high << 64 | low).to_bytes(16).rstrip(b"\0").decode("ascii")
    raise ValueError(f"a value with tag {tag:#x} has no text of its own")


def parse_value(field: int, text: str) -> tuple[int, int, int] | None:
    """(tag, high, low), or None if the text is no value of that field."""
    notation = Notation(unit=UNIT_EXPONENTS["ms"]) if field == RTT else Notation(whole=True)
    values, _ = parse_cells(field, *one_cell(text), notation)
    tag, high, low = values[0].tolist()
    return (tag, high, low) if tag else None
