"""The kinds of value that settings take, read as people write them."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationInfo

from flowminer.files.paths import is_glob
from flowminer.formats.options import ROLES
from flowminer.schema import fields
from flowminer.schema.fields import KNOWN, SRC_IP, Type, field_named
from flowminer.schema.filters import Filter, parse_range
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import quoted, term_text

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_RATE_UNITS: dict[str, tuple[Measure, float]] = {
    "bps": ("bytes", 1 / 8),
    "bit/s": ("bytes", 1 / 8),
    "pps": ("packets", 1),
    "packets/s": ("packets", 1),
    "flows/s": ("flows", 1),
}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(ms|[smhd])(?:(?<=s)ec(?:ond)?s?|(?<=m)in(?:ute)?s?|(?<=h)ours?|(?<=d)ays?)?\s*"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


@dataclass(frozen=True)
class Extent:
    """The length of a window or slide: milliseconds, or rows."""

    size: int
    rows: bool = False

    def __str__(self) -> str:
        return f"{self.size}rows" if self.rows else f"{self.size / 1000:.15g}s"


def _text(given: Any) -> str:
    if isinstance(given, list | dict):
        raise ValueError("must be one value")
    return str(given).strip()


def ratio(given: Any) -> Fraction:
    """Exactly the number as it was written, so that 0.07 is 7 of 100."""
    if isinstance(given, Fraction) and given >= 0:
        return given
    text = _text(given)
    try:
        number = Decimal(text.removesuffix("%"))
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite() or number < 0 or abs(number.adjusted()) > 30:
        raise ValueError(f"{text!r} is not a number such as 0.1 or 10%")
    return Fraction(number) / (100 if text.endswith("%") else 1)


def _share(given: Any) -> Fraction:
    share = ratio(given)
    if share > 1:
        raise ValueError(f"{given} is more than all; write a share such as 0.1 or 10%")
    return share


def _support(given: Any) -> Fraction:
    if (share := _share(given)) == 0:
        raise ValueError("must be more than 0")
    return share


def duration(given: Any) -> int:
    text = _text(given).lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"{text!r} is not a duration with a unit, such as 90s, 10m or 6h")
    duration = int(sum(Decimal(number) * _MILLISECONDS[unit] for number, unit in re.findall(_DURATION_PART, text)))
    if not 0 < duration <= 366 * _MILLISECONDS["d"]:
        raise ValueError("must be between 1ms and 366d")
    return duration


def _extent(given: Any) -> Extent:
    if rows := re.fullmatch(r"([1-9](?:\d|[_,](?=\d{3})){0,14})\s*rows?", _text(given).lower()):
        return Extent(int(rows[1].replace(",", "")), rows=True)
    try:
        return Extent(duration(given))
    except ValueError:
        raise ValueError(f"{str(given)!r} is neither a duration such as 60s nor a count such as 20000rows") from None


def _term(key: str, texts: list[str]) -> str:
    """A key that ends in ! negates. Only in a field of text is a comma part of a value."""
    field = field_named(key.removesuffix("!"))
    is_either_side = field.name.lower() in fields.EITHER_SIDE
    name = (field.name if is_either_side else term_text(field.name, "-").removesuffix("=-")) + "!" * key.endswith("!")
    return f"{name}={','.join(map(quoted, texts) if field.type is Type.TEXT and not is_either_side else texts)}"


def _filter(given: Any) -> Filter:
    if isinstance(given, dict):
        given = " ".join(_term(_text(name), [*map(_text, one_or_more(some))]) for name, some in given.items())
    return Filter.parse(_text(given))


@dataclass(frozen=True)
class FieldChoice:
    """The setting `fields`. A name with a plus before it is added, and any other replaces the default."""

    chosen: tuple[fields.Field, ...] = ()
    added: tuple[fields.Field, ...] = ()

    def over(self, default: tuple[fields.Field, ...]) -> tuple[fields.Field, ...]:
        return tuple(dict.fromkeys((*(self.chosen or default), *self.added)))


def field_choice(given: Any) -> FieldChoice:
    names: list[str] = []
    for part in map(_text, given) if isinstance(given, list | tuple | set) else _text(given).split(","):
        # Spaces separate known fields, and may be inside the name of any other column.
        words = part.split()
        names += words if all(field_named(word.removeprefix("+")) in KNOWN for word in words) else [part.strip()]
    if not names:
        raise ValueError("needs at least one field")
    added = tuple(field_named(name[1:]) for name in names if name.startswith("+"))
    return FieldChoice(tuple(field_named(name) for name in names if not name.startswith("+")), added)


def _role(name: str) -> str:
    if name not in ROLES:
        raise ValueError(f"must be one of {', '.join(ROLES)}")
    return name


def _sampling(given: Any) -> int | dict[str, int]:
    if isinstance(given, dict):
        return {_network(_text(address)): _rate(rate) for address, rate in given.items()}
    return _rate(given)


def _rate(given: Any) -> int:
    if not (rate := re.fullmatch(r"(?:1\s*(?::|/|in)\s*)?([1-9]\d{0,8})", _text(given))):
        raise ValueError(f"{str(given)!r} is not a sampling rate such as 1000")
    return int(rate[1])


@dataclass(frozen=True)
class Rate:
    measure: Measure
    a_second: float
    text: str


def _limit(given: Any) -> Rate:
    parts = re.fullmatch(rf"(\d+(?:\.\d+)?)\s*([kKMGT]?)\s*({'|'.join(_RATE_UNITS)})", text := _text(given))
    if not parts or not float(parts[1]):
        raise ValueError(f"{text!r} is not a rate such as 2Gbps, 500kpps or 1000flows/s")
    measure, size = _RATE_UNITS[parts[3]]
    return Rate(measure, float(parts[1]) * 1000 ** ("KMGT".find(parts[2].upper() or "-") + 1) * size, text)


def _listen(given: Any) -> tuple[str, int]:
    host, _, port = _text(given).rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or not re.fullmatch(r"[\w.-]*|\[[\w:.%]+\]", host):
        raise ValueError(f"{str(given)!r} is not an address such as 127.0.0.1:10417 or [::1]:10417")
    return host.strip("[]") or "127.0.0.1", int(port)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as UTC or Europe/Berlin") from None
    return name


def _network(text: str) -> str:
    parse_range(SRC_IP, text)
    return text


def _not_a_switch(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("must be a number")
    return given


def _column(given: Any) -> str | int:
    text = _text(given)
    if text.isdecimal() and int(text) == 0:
        raise ValueError("columns are counted from 1")
    return int(text) if text.isdecimal() else text


def _time_text(given: Any) -> str:
    return given.isoformat() if isinstance(given, date) else _text(given)


def _beside_config(given: Any, info: ValidationInfo, escape: bool = False) -> str:
    """The context is the config file's folder. A flag has none, so it is relative to the working folder."""
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    if not text or "\0" in text:
        raise ValueError("must be a path")
    if info.context is None or text == "-":
        return text
    return os.path.join(glob.escape(info.context) if escape else info.context, os.path.expanduser(text))


def _file(given: Any, info: ValidationInfo) -> Path:
    return Path(_beside_config(given, info))


def _input(given: Any, info: ValidationInfo) -> str:
    return _beside_config(given, info, escape=isinstance(given, str) and is_glob(given))


def one_or_more(given: Any) -> Any:
    return given if isinstance(given, list | tuple | set | frozenset) else [given]


Ratio = Annotated[Fraction, PlainValidator(ratio)]
Share = Annotated[Fraction, PlainValidator(_share)]
Support = Annotated[Fraction, PlainValidator(_support)]
Count = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=1, le=1 << 62)]
Milliseconds = Annotated[int, PlainValidator(duration)]
Length = Annotated[Extent, PlainValidator(_extent)]
Match = Annotated[Filter, PlainValidator(_filter)]
Fields = Annotated[FieldChoice, PlainValidator(field_choice)]
Limit = Annotated[Rate, PlainValidator(_limit)]
OneField = Annotated[fields.Field, PlainValidator(lambda given: field_named(_text(given)))]
Role = Annotated[str, AfterValidator(_role)]
Sampling = Annotated[int | dict[str, int], PlainValidator(_sampling)]
Listen = Annotated[tuple[str, int], PlainValidator(_listen)]
Column = Annotated[str | int, PlainValidator(_column)]
File = Annotated[Path, PlainValidator(_file)]
Input = Annotated[str, PlainValidator(_input)]
Zone = Annotated[str, AfterValidator(_zone)]
Network = Annotated[str, AfterValidator(_network)]
TimeText = Annotated[str, PlainValidator(_time_text)]  # read once the zone is known
