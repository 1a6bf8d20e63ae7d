"""Items and patterns, and how they are written."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from flowminer.schema.fields import EITHER_SIDE, Field, place_of
from flowminer.schema.values import KEY_SHIFT, Texts, Values, value_text

_NEEDS_QUOTES = re.compile(r"""[\s,"]|^['=]|^$""")


class Item(NamedTuple):
    """A value, prefix or bucket of one field, in a form that outlives any table."""

    tag: int
    high: int
    low: int
    field: str
    text: str


Items: TypeAlias = tuple[Item, ...]  # a pattern, sorted


def items_of(values: Values, fields: Iterable[Field], texts: Texts) -> list[Item]:
    names = {field.key: field.name for field in fields}
    return [Item(*value, names[value[0] >> KEY_SHIFT], value_text(value, texts)) for value in values.tolist()]  # type: ignore[call-arg]


def as_values(items: Iterable[Item]) -> Values:
    return np.array([item[:3] for item in items], np.uint64).reshape(-1, 3)


def as_pattern(items: Iterable[Item]) -> dict[str, str]:
    return {item.field: item.text for item in sorted(items, key=lambda item: place_of(item.field))}


def _in_quotes(text: str) -> str:
    """With JSON's escapes for all that a terminal would act on, or would not show."""
    written = json.dumps(text, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in written)


def quoted(text: str) -> str:
    """As a filter reads it."""
    return _in_quotes(text) if _NEEDS_QUOTES.search(text) or not text.isprintable() else text


@lru_cache(maxsize=1 << 12)
def term_text(field: str, value: str) -> str:
    is_ambiguous = re.search("[=!]", field) or field.lower() in EITHER_SIDE
    return f"{_in_quotes(field) if is_ambiguous else quoted(field)}={quoted(value)}"


def pattern_text(pattern: Mapping[str, str]) -> str:
    return " ".join(term_text(field, value) for field, value in pattern.items())


def percent(share: float) -> str:
    """Two digits are enough in a sentence, but a share near an end must not round to it."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.0%}" if share >= 0.0995 or share == 0 else f"{share:.1%}"
