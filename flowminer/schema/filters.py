"""Filters such as `dstIP=10.2.0.0/16 dstPort=80,443 app!="mail relay"`, on flows and on patterns."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.fields import Field, Type, field_named
from flowminer.schema.flows import Flows
from flowminer.schema.parsing import parse_value
from flowminer.schema.patterns import pattern_text
from flowminer.schema.values import Form, Values, form_of

_WORD = (1 << 64) - 1
ADDRESS_BITS = {int(Form.IPV4): 32, int(Form.IPV6): 128}

_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_NAME = rf"""{_QUOTED}|[^\s,"=!]+"""
_VALUE = re.compile(rf"""{_QUOTED}|[^\s,"]+""")
# People put commas between terms as well as between values.
_TERM = re.compile(
    rf"({_NAME})\s*(!?)==?+\s*((?:{_VALUE.pattern})(?:\s*,\s*+(?!(?:{_NAME})\s*!?=)(?:{_VALUE.pattern}))*)(?:[\s,]+|$)"
)


@dataclass(frozen=True)
class Range:
    """The values of one tag from `first` to `last`, as 128-bit numbers."""

    tag: int
    first: int
    last: int

    def holds(self, other: Range) -> bool:
        return self.tag == other.tag and self.first <= other.first and other.last <= self.last

    def meets(self, other: Range) -> bool:
        return self.tag == other.tag and self.first <= other.last and other.first <= self.last

    def mask(self, values: Values) -> NDArray[np.bool_]:
        # A range is a prefix or lies in the low word, so each word can be bounded alone.
        tags, high, low = values.T
        in_high = (high >= self.first >> 64) & (high <= self.last >> 64)
        in_low = (low >= self.first & _WORD) & (low <= self.last & _WORD)
        found: NDArray[np.bool_] = (tags == self.tag) & in_high & in_low
        return found


def _single(field: Field, text: str) -> Range:
    value = parse_value(field, text)
    if value is None:
        raise ValueError(f"{text!r} is not a value of {field.name}")
    return Range(value[0], value[1] << 64 | value[2], value[1] << 64 | value[2])


@lru_cache(maxsize=1 << 12)
def parse_range(field: Field, text: str) -> Range:
    if field.type is Type.ADDRESS and "/" in text:
        address, _, length = text.partition("/")
        host = _single(field, address)
        bits = ADDRESS_BITS.get(form_of(host.tag), -1)
        if not length.isdecimal() or int(length) > bits:
            raise ValueError(f"{text!r} is not a network")
        free = (1 << bits - int(length)) - 1
        return Range(host.tag, host.first & ~free, host.first | free)
    if field.type in (Type.PORT, Type.NUMBER) and (ends := re.fullmatch(r"([\d.]+)-([\d.]+|inf)", text)):
        start = _single(field, ends[1])
        # A range of numbers leaves out its end, as a bucket does.
        last = _WORD if ends[2] == "inf" else _single(field, ends[2]).first - (field.type is Type.NUMBER)
        if last < start.first:
            raise ValueError(f"the range {text!r} is empty")
        return Range(start.tag, start.first, last)
    return _single(field, text)


def _unquoted(word: str) -> str:
    if word.startswith('"'):
        try:
            return str(json.loads(word, strict=False))
        except ValueError:
            raise ValueError(f"{word} is not valid between double quotes: write a backslash twice") from None
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == "'" else word


@dataclass(frozen=True)
class Term:
    field: Field
    ranges: tuple[Range, ...]
    negated: bool = False
    text: str = ""  # of its value, if it has just one

    def covers(self, pattern: Mapping[str, str]) -> bool:
        text = next((text for name, text in pattern.items() if field_named(name) == self.field), None)
        if text is None:
            return self.negated
        value = parse_range(self.field, text)
        if self.negated:
            return not any(part.meets(value) for part in self.ranges)
        return any(part.holds(value) for part in self.ranges)


@dataclass(frozen=True)
class Filter:
    """All of its terms must hold; a term holds if any of its values does."""

    text: str
    terms: tuple[Term, ...]

    @staticmethod
    def parse(text: str) -> Filter:
        terms, text, at = [], text.strip(), 0
        while at < len(text):
            if (term := _TERM.match(text, at)) is None:
                raise ValueError(
                    f"{text[at:].split()[0]!r} is not of the form field=value; put text with spaces in double quotes"
                )
            field = field_named(_unquoted(term[1]))
            ranges = tuple(parse_range(field, _unquoted(value)) for value in _VALUE.findall(term[3]))
            terms.append(Term(field, ranges, bool(term[2]), _unquoted(term[3]) if len(ranges) == 1 else ""))
            at = term.end()
        if not terms:
            raise ValueError("a filter needs at least one field=value")
        return Filter(text, tuple(terms))

    @staticmethod
    def of(pattern: Mapping[str, str]) -> Filter:
        fields = map(field_named, pattern)
        terms = (Term(field, (parse_range(field, text),)) for field, text in zip(fields, pattern.values(), strict=True))
        return Filter(pattern_text(pattern), tuple(terms))

    @property
    def fields(self) -> list[Field]:
        return [term.field for term in self.terms]

    @property
    def pattern(self) -> dict[str, str]:
        """Those of its terms that a pattern can say."""
        return {term.field.name: term.text for term in self.terms if term.text and not term.negated}

    def mask(self, flows: Flows) -> NDArray[np.bool_]:
        rows = np.ones(len(flows), np.bool_)
        for term in self.terms:
            of_value = np.logical_or.reduce([part.mask(flows.values) for part in term.ranges]) ^ term.negated
            rows &= of_value[flows.column(term.field)]
        return rows

    def select(self, flows: Flows) -> Flows:
        return flows.where(self.mask(flows))

    def covers(self, pattern: Mapping[str, str]) -> bool:
        """Whether the pattern says at least what the filter says."""
        return all(term.covers(pattern) for term in self.terms)
