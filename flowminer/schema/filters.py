"""Filters such as `dstIP=10.2.0.0/16 dstPort=80,443 proto!=udp`, on flows and on patterns."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.text import parse_value
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import pattern_text
from flowminer.schema.values import DST_IP, DST_PORT, ERSPAN_IP, FIELDS, RTT, SRC_IP, SRC_PORT, Form, Values

_WORD = (1 << 64) - 1
_ADDRESS_BITS = {int(Form.IPV4): 32, int(Form.IPV6): 128}
_FIELD_NAMES = {field.lower(): field for field in FIELDS}


def field_named(name: str) -> str:
    try:
        return _FIELD_NAMES[name.strip().lower()]
    except KeyError:
        raise ValueError(f"{name!r} is not a field; the fields are {', '.join(FIELDS)}") from None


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


def _single(field: int, text: str) -> Range:
    value = parse_value(field, text)
    if value is None or value[0] == 0:
        raise ValueError(f"{text!r} is not a value of {FIELDS[field]}")
    return Range(value[0], value[1] << 64 | value[2], value[1] << 64 | value[2])


@lru_cache(maxsize=1 << 12)
def parse_range(field: int, text: str) -> Range:
    if field in (SRC_IP, DST_IP, ERSPAN_IP) and "/" in text:
        address, _, length = text.partition("/")
        host = _single(field, address)
        bits = _ADDRESS_BITS.get(host.tag >> 8, -1)
        if not length.isdecimal() or int(length) > bits:
            raise ValueError(f"{text!r} is not a network")
        free = (1 << bits - int(length)) - 1
        return Range(host.tag, host.first & ~free, host.first | free)
    if field in (SRC_PORT, DST_PORT, RTT) and (ends := re.fullmatch(r"([\d.]+)-([\d.]+|inf)", text)):
        start = _single(field, ends[1])
        # An rtt range leaves out its end, as a bucket does.
        last = _WORD if ends[2] == "inf" else _single(field, ends[2]).first - (field == RTT)
        if last < start.first:
            raise ValueError(f"the range {text!r} is empty")
        return Range(start.tag, start.first, last)
    return _single(field, text)


@dataclass(frozen=True)
class Term:
    field: int
    ranges: tuple[Range, ...]
    negated: bool

    def covers(self, pattern: Mapping[str, str]) -> bool:
        text = pattern.get(FIELDS[self.field])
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
        terms = []
        for word in re.sub(r"\s*(!=|=|,)\s*", r"\1", text).replace(",", "\0").split():
            # People put commas between terms as well as between values.
            for term in re.split(r"\0(?=\w+!?=)", word):
                parts = re.fullmatch(r"(\w+)(!?)==?(.+)", term)
                if parts is None:
                    raise ValueError(f"{term.replace(chr(0), ',')!r} is not of the form field=value")
                field = FIELDS.index(field_named(parts[1]))
                terms.append(Term(field, tuple(parse_range(field, v) for v in parts[3].split("\0")), bool(parts[2])))
        if not terms:
            raise ValueError("a filter needs at least one field=value")
        return Filter(" ".join(text.split()), tuple(terms))

    @staticmethod
    def of(pattern: Mapping[str, str]) -> Filter:
        return Filter.parse(pattern_text(pattern)) if pattern else Filter("", ())

    def mask(self, flows: Flows) -> NDArray[np.bool_]:
        rows = np.ones(len(flows), np.bool_)
        for term in self.terms:
            of_value = np.logical_or.reduce([part.mask(flows.values) for part in term.ranges]) ^ term.negated
            rows &= of_value[flows.codes[term.field]]
        return rows

    def select(self, flows: Flows) -> Flows:
        return flows.take(np.flatnonzero(self.mask(flows)))

    def covers(self, pattern: Mapping[str, str]) -> bool:
        """Whether the pattern says at least what the filter says."""
        return all(term.covers(pattern) for term in self.terms)
