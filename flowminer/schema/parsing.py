"""One value from its text, as a user types it in a filter or a setting."""

import math
import re
import struct
from base64 import b64decode
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

import numpy as np

from flowminer.schema import registry
from flowminer.schema.fields import Field, Type
from flowminer.schema.numbers import UNIT_EXPONENTS, Notation, read_number
from flowminer.schema.values import TCP_FLAGS, Form, Value, tag, text_values

MAX_PORT = 65535
MAX_NUMBER = 1e15  # over a week in nanoseconds
# What says that there is no address, port, protocol or number, in any case.
NO_VALUE = (
    "-",
    "--",
    "?",
    "*",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "nil",
    "\\n",
    "(empty)",
    "<nil>",
)
_BASE64_ADDRESS = re.compile(r"[\w+/]{6}(?:[\w+/]{16})?==", re.ASCII)
_WHOLE_NUMBER = re.compile(r"([1-9]\d{7,9})(?:\.0)?", re.ASCII)
_NUMBERED_ADDRESSES = range(1 << 24, 1 << 32)  # a smaller number is an id, or what is left of a torn address
_FLAG_LETTERS = {letter: bit for bit, letter in enumerate("FSRPAUECN")} | {"W": TCP_FLAGS.index("CWR")}
_FLAG_NAMES = {name: bit for bit, name in enumerate(TCP_FLAGS)} | {"PUSH": 3, "RESET": 2, "ECN": 6, "NS": 8}


def parse_value(field: Field, text: str) -> Value | None:
    """None if the text is no value of that field."""
    text = text.strip()
    with suppress(ValueError):
        match field.type:
            case Type.ADDRESS:
                return encoded_address(field, text) or _address(field, text)
            case Type.PORT:
                return tag(field, Form.INTEGER), 0, _port(text)
            case Type.NUMBER:
                return tag(field, Form.REAL), 0, int.from_bytes(struct.pack(">d", _number(text)))
            case Type.PROTOCOL:
                text = long_protocol(text) or _protocol(text)
            case Type.FLAGS:
                text = flags_text(text)
        value_tag, high, low = text_values(field, [text])[0][0].tolist()
        return (value_tag, high, low) if value_tag else None
    return None


def flags_text(text: str) -> str:
    """TCP flags as `SYN+ACK`, from a number, letters or names. No flags give no text, and unknown ones stay."""
    words = re.findall(r"[^\W_]+", text.upper())
    if re.fullmatch(r"0[xX][\da-fA-F]{1,4}|\d{1,5}(\.0+)?", text, re.ASCII):
        bits = int(text, 16) if "x" in text.lower() else int(float(text))
    elif all(word in _FLAG_NAMES for word in words):
        bits = sum({1 << _FLAG_NAMES[word] for word in words})
    elif set(letters := "".join(words)) <= _FLAG_LETTERS.keys():
        bits = sum({1 << _FLAG_LETTERS[letter] for letter in letters})
    else:
        return text
    return "+".join(name for bit, name in enumerate(TCP_FLAGS) if bits >> bit & 1)


def encoded_address(field: Field, text: str) -> Value | None:
    """An address that a database holds as a number, or that protobuf's JSON gives in base64."""
    if whole := _WHOLE_NUMBER.fullmatch(text):
        number = int(whole[1])
        return (tag(field, Form.IPV4), 0, number) if number in _NUMBERED_ADDRESSES else None
    if _BASE64_ADDRESS.fullmatch(text):
        return _address_value(field, ip_address(b64decode(text, altchars=b"+_")))
    return None


def long_protocol(text: str) -> str:
    """The name of a protocol, if it is more than one short word."""
    name = text.lower()
    is_name = re.fullmatch(r"[a-z][a-z\d_./+ -]{1,62}[a-z\d]", name, re.ASCII)
    return name if is_name and (" " in name or len(name) > registry.WORD.itemsize) else ""


def _address(field: Field, text: str) -> Value:
    if re.fullmatch(r"[\da-f]{2}([:-])[\da-f]{2}(\1[\da-f]{2}){4}", text, re.IGNORECASE | re.ASCII):
        return tag(field, Form.MAC), 0, int(re.sub("[:-]", "", text), 16)
    # Leading zeros are padding, as exporters write them, and not octal.
    address = (
        ip_address(text[1:-1] if text[:1] + text[-1:] == "[]" else text)
        if ":" in text
        else ip_address(re.sub(r"\b0{1,2}(?=\d)", "", text))
    )
    return _address_value(field, address)


def _address_value(field: Field, address: IPv4Address | IPv6Address) -> Value:
    if isinstance(address := getattr(address, "ipv4_mapped", None) or address, IPv4Address):
        return tag(field, Form.IPV4), 0, int(address)
    return tag(field, Form.IPV6), *divmod(int(address), 1 << 64)


def _port(text: str) -> int:
    number = read_number(text, Notation(whole=True))
    if math.isnan(number) and text.lower() not in NO_VALUE:
        number = float(registry.services().get(np.array([text.lower().removesuffix(".").encode()]), np.nan)[0])
    if not (0 <= number <= MAX_PORT and number.is_integer()):
        raise ValueError
    return int(number)


def _number(text: str) -> float:
    """One that names a unit of time is in milliseconds."""
    number = read_number(text, Notation(unit=UNIT_EXPONENTS["ms"]))
    if not 0 <= number < MAX_NUMBER:
        raise ValueError
    return number


def _protocol(text: str) -> str:
    word = text.lower().removesuffix(".")
    if not math.isnan(read_number(text, Notation(whole=True))):
        word = str(_port(text))
    elif not re.fullmatch(r"(?=.*[a-z])[a-z\d][a-z\d_./+-]{0,15}", word, re.ASCII) or text.lower() in NO_VALUE:
        raise ValueError
    words = np.array([word], registry.WORD)
    return bytes(registry.protocols().get(words, words)[0]).decode()
