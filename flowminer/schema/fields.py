"""The one table of known fields. Any other column that a user names is a field of text."""

import re
import unicodedata
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, lru_cache
from hashlib import blake2b

MAX_FIELDS = 64
MAX_NAME = 200  # characters


class Type(StrEnum):
    ADDRESS = "address"
    PORT = "port"
    PROTOCOL = "protocol"
    FLAGS = "flags"
    NUMBER = "number"  # a pattern holds its 1-2-5 bucket
    TEXT = "text"


@lru_cache(maxsize=1 << 13)
def fold(name: str) -> str:
    """A name less the case, spacing and punctuation in which its spellings differ."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).lower().replace("\N{GREEK SMALL LETTER MU}", "u"))


@dataclass(frozen=True, eq=False)
class Field:
    """Two fields are equal if their names differ only in letter case."""

    name: str
    type: Type = Type.TEXT
    prefixes: bool = field(default=False, repr=False)  # an address also stands for the networks that hold it
    opposite: str | None = field(default=None, repr=False)  # the same field in the replies
    per_exporter: bool = field(default=False, repr=False)  # it differs between the copies of one connection

    @cached_property
    def key(self) -> int:
        """What marks this field's values: the same in every process and release. The lowest bit is `prefixes`."""
        digest = blake2b(self.name.lower().encode(errors="replace"), digest_size=5).digest()
        return int.from_bytes(digest) << 1 | self.prefixes

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Field) and self.key == other.key)

    def __hash__(self) -> int:
        return self.key


def _pair(name: str, type: Type = Type.TEXT, prefixes: bool = False) -> tuple[Field, Field]:
    return Field(f"src{name}", type, prefixes, f"dst{name}"), Field(f"dst{name}", type, prefixes, f"src{name}")


SRC_IP, DST_IP = _pair("IP", Type.ADDRESS, prefixes=True)
SRC_PORT, DST_PORT = _pair("Port", Type.PORT)
PROTO = Field("proto", Type.PROTOCOL)
EXPORTER = Field("erspanip", Type.ADDRESS, per_exporter=True)
RTT = Field("rtt", Type.NUMBER, per_exporter=True)

# In the order that patterns are written: who, then what, then where and how fast.
KNOWN = (
    SRC_IP,
    DST_IP,
    SRC_PORT,
    DST_PORT,
    PROTO,
    Field("tcpFlags", Type.FLAGS),
    Field("app"),
    Field("action"),
    *_pair("AS"),
    *_pair("Namespace"),
    *_pair("Workload"),
    EXPORTER,
    Field("inIf", per_exporter=True),
    Field("outIf", per_exporter=True),
    Field("vlan", per_exporter=True),
    RTT,
)
CONNECTION = (SRC_IP, DST_IP, SRC_PORT, DST_PORT, PROTO)
DEFAULT = (*CONNECTION, EXPORTER, RTT)  # always read, and mined unless the settings choose others
EITHER_SIDE = {"host": (SRC_IP, DST_IP), "port": (SRC_PORT, DST_PORT)}  # names that only filters have

_BY_NAME = {known.name.lower(): known for known in KNOWN}
_PLACES = {known.name: place for place, known in enumerate(KNOWN)}


def field_named(name: str) -> Field:
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME:
        raise ValueError(f"a field's name needs 1 to {MAX_NAME} characters")
    return _BY_NAME.get(name.lower()) or Field(name)


def place_of(name: str) -> tuple[int, str]:
    """Sorts names as patterns are written: the known fields, then the others by name."""
    return _PLACES.get(name, len(_PLACES)), name
