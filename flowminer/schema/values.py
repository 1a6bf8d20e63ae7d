"""How a value of any field is held: three 64-bit words, (tag, high, low), and its one spelling.

The tag is `form | prefix length << 8 | field's key << 16`. A tag of zero is the missing value.
"""

import struct
from collections.abc import Mapping
from decimal import Decimal
from enum import IntEnum
from functools import lru_cache
from hashlib import blake2b
from ipaddress import IPv4Address, IPv6Address
from typing import TypeAlias
from unicodedata import normalize

import numpy as np

from flowminer.records import UInt64s
from flowminer.schema.fields import Field

Value: TypeAlias = tuple[int, int, int]
Values: TypeAlias = UInt64s  # shape (values, 3), C order
Texts: TypeAlias = Mapping[str, str]  # from the digest of each LONG_TEXT, in hexadecimal, to the text

LENGTH_SHIFT, KEY_SHIFT = 8, 16
TCP_FLAGS = ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR", "AE")  # from the lowest bit
# The bounds of a number's buckets are wide enough for any unit from nanoseconds to seconds. Zero has its own bucket.
BOUNDS = [Decimal(0), *(Decimal(digit).scaleb(power) for power in range(-9, 13) for digit in (1, 2, 5))]
SHORT_BYTES = 16


class Form(IntEnum):
    IPV4 = 1  # low: the address. An IPv4-mapped IPv6 address takes this form too.
    IPV6 = 2  # high, low: the address
    MAC = 3  # low: the address
    INTEGER = 4  # low: a port
    REAL = 5  # low: the bits of a finite float64 that is not negative
    TEXT = 6  # high, low: up to 16 bytes of UTF-8, big-endian and padded with NULs
    BUCKET = 7  # low: which of BOUNDS ends it; never read from a file
    LONG_TEXT = 8  # high, low: a digest, which `Texts` turns back into the text


def tag(field: Field, form: Form, prefix_length: int = 0) -> int:
    return form | prefix_length << LENGTH_SHIFT | field.key << KEY_SHIFT


def form_of(value_tag: int) -> int:
    return value_tag & 255


def prefix_length_of(value_tag: int) -> int:
    return value_tag >> LENGTH_SHIFT & 255


def no_values() -> Values:
    """A table with the missing value alone."""
    return np.zeros((1, 3), np.uint64)


def text_values(field: Field, texts: list[str]) -> tuple[Values, dict[str, str]]:
    """The value of each text, of which an empty one is missing."""
    words, long_rows, long_texts = [], [], {}
    for row, text in enumerate(texts):
        data = normalize("NFC", text).encode(errors="backslashreplace")  # macOS writes accents as separate characters
        if len(data) > SHORT_BYTES or b"\0" in data:
            digest = blake2b(data, digest_size=SHORT_BYTES).digest()
            long_texts[digest.hex()], data = data.decode(), digest
            long_rows.append(row)
        words.append(data.ljust(SHORT_BYTES, b"\0"))
    values = np.empty((len(texts), 3), np.uint64)
    values[:, 1:] = np.frombuffer(b"".join(words), ">u8").reshape(-1, 2)
    values[:, 0] = values[:, 1:].any(axis=1) * np.uint64(tag(field, Form.TEXT))
    values[long_rows, 0] = tag(field, Form.LONG_TEXT)
    return values, long_texts


def texts_of(values: Values, *known: Texts) -> dict[str, str]:
    """The long texts among these values. Each must be in one of `known`."""
    if not any(known):
        return {}
    long = values[values[:, 0] & np.uint64(255) == Form.LONG_TEXT]
    digests = {f"{high:016x}{low:016x}" for _, high, low in long.tolist()}
    return {digest: texts[digest] for texts in known for digest in digests & texts.keys()}


def value_text(value: Value, texts: Texts) -> str:
    value_tag, high, low = value
    return texts[f"{high:016x}{low:016x}"] if form_of(value_tag) == Form.LONG_TEXT else _spelled(value_tag, high, low)


@lru_cache(maxsize=1 << 14)
def _spelled(value_tag: int, high: int, low: int) -> str:
    suffix = f"/{length}" if (length := prefix_length_of(value_tag)) else ""
    match form_of(value_tag):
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
        case Form.TEXT:
            return (high << 64 | low).to_bytes(SHORT_BYTES).rstrip(b"\0").decode()
        case Form.BUCKET:
            return f"{BOUNDS[low - 1]:f}-{f'{BOUNDS[low]:f}' if low < len(BOUNDS) else 'inf'}" if low else "0"
    raise ValueError(f"a value with tag {value_tag:#x} has no text")
