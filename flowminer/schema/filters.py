"""Filters such as `dstIP=10.2.0.0/16 port=80,443 or app="mail relay"`, on flows and on patterns."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.fields import DST_IP, EITHER_SIDE, EXPORTER, SRC_IP, Field, Type, field_named
from flowminer.schema.flows import Flows
from flowminer.schema.parsing import parse_value
from flowminer.schema.patterns import pattern_text, quoted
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
_CONJUNCTION = re.compile(r"(or|and)(?:\s++(?!!?=)|$)", re.IGNORECASE)
_BARE = re.compile(rf"""({_QUOTED}|[^\s,"=!]+)(?:[\s,]+|$)""")
_ANY_ADDRESS = (SRC_IP, DST_IP, EXPORTER)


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
    """One of its fields has one of its values; or, negated, none has any."""

    fields: tuple[Field, ...]
    ranges: tuple[Range, ...]
    negated: bool = False
    texts: tuple[str, ...] = ()  # its values as they were written

    @staticmethod
    def of(fields: tuple[Field, ...], values: Sequence[str], negated: bool = False) -> Term:
        ranges = tuple(parse_range(field, value) for field in fields for value in values)
        return Term(fields, ranges, negated, tuple(values))

    def mask(self, flows: Flows) -> NDArray[np.bool_]:
        of_value = np.logical_or.reduce([part.mask(flows.values) for part in self.ranges])
        rows: NDArray[np.bool_] = np.logical_or.reduce([of_value[flows.column(field)] for field in self.fields])
        return rows ^ self.negated

    def covers(self, pattern: Mapping[str, str], partly: bool = False) -> bool:
        own = ((field_named(name), text) for name, text in pattern.items())
        values = [parse_range(field, text) for field, text in own if field in self.fields]
        if self.negated:
            return not any(part.meets(value) for part in self.ranges for value in values)
        return any(part.meets(value) if partly else part.holds(value) for part in self.ranges for value in values)


def _networks_named(word: str, names: Mapping[str, str]) -> list[str]:
    return [network for network, name in names.items() if name.casefold() == word.casefold()]


def _written_term(name: str, values: list[str], negated: bool, names: Mapping[str, str]) -> Term:
    """`host` and `port` are columns of the input only in quotes, or where the value is no address or port."""

    def over(fields: tuple[Field, ...]) -> Term:
        known = names if fields[0].type is Type.ADDRESS else {}
        return Term.of(fields, [each for value in values for each in _networks_named(value, known) or [value]], negated)

    if sides := EITHER_SIDE.get(name.lower()):
        try:
            return over(sides)
        except ValueError:
            if not any(letter.isalpha() for value in values for letter in value):
                raise
    return over((field_named(_unquoted(name)),))


def _bare_term(word: str, names: Mapping[str, str]) -> Term:
    if networks := _networks_named(word, names):
        return Term.of(_ANY_ADDRESS, networks)
    if re.fullmatch(r"(\d+\.){1,3}", word):  # the start of an address, such as 10.2.
        octets = word.count(".")
        word = f"{word}{'.'.join('0' * (4 - octets))}/{8 * octets}"
    for fields in (_ANY_ADDRESS, EITHER_SIDE["port"]):
        with suppress(ValueError):
            return Term.of(fields, [word])
    raise ValueError(f"{word!r} is no address, port or name from the config, and not of the form field=value")


def _hint(word: str) -> str:
    for name, sides in EITHER_SIDE.items():
        with suppress(ValueError):
            Term.of(sides, [word])
            return f"write {name}={word}, or put text with spaces in double quotes"
    return "put text with spaces in double quotes"


@dataclass(frozen=True)
class Filter:
    """All the terms of one of its groups must hold."""

    text: str
    groups: tuple[tuple[Term, ...], ...]
    group_texts: tuple[str, ...] = ()

    @staticmethod
    def parse(text: str, names: Mapping[str, str] | None = None) -> Filter:
        """With `names`, it is what someone typed in a search box: see `parse_search`."""
        groups: list[list[tuple[Term, str]]] = [[]]
        text, at = text.strip(), 0
        while at < len(text):
            if groups[-1] and (found := _CONJUNCTION.match(text, at)):
                groups += [[]] if found[1].lower() == "or" else []
            elif found := _TERM.match(text, at):
                values = [_unquoted(value) for value in _VALUE.findall(found[3])]
                groups[-1].append((_written_term(found[1], values, bool(found[2]), names or {}), found[0]))
            elif names is not None and (found := _BARE.match(text, at)):
                groups[-1].append((_bare_term(_unquoted(found[1]), names), found[0]))
            else:
                word = text[at:].split()[0]
                raise ValueError(f"{word!r} is not of the form field=value; {_hint(word)}")
            at = found.end()
        if not groups[-1]:
            raise ValueError("a filter needs at least one field=value" + " after `or`" * (len(groups) > 1))
        texts = tuple("".join(written for _, written in group).strip() for group in groups)
        return Filter(text, tuple(tuple(term for term, _ in group) for group in groups), texts)

    @staticmethod
    def of(pattern: Mapping[str, str]) -> Filter:
        terms = tuple(Term.of((field_named(name),), [text]) for name, text in pattern.items())
        return Filter(pattern_text(pattern), (terms,), (pattern_text(pattern),))

    @property
    def terms(self) -> list[Term]:
        return [term for group in self.groups for term in group]

    @property
    def fields(self) -> list[Field]:
        return [field for term in self.terms for field in term.fields]

    @property
    def pattern(self) -> dict[str, str]:
        """Those of its terms that a pattern can say, and that all its flows have."""
        terms = self.terms if len(self.groups) == 1 else []
        return {term.fields[0].name: term.texts[0] for term in terms if len(term.ranges) == 1 and not term.negated}

    @property
    def key(self) -> list[list[str]]:
        """The same for filters that differ only in order or spelling."""
        return sorted(
            sorted(repr((term.negated, sorted(map(astuple, term.ranges)))) for term in group) for group in self.groups
        )

    def narrowed(self, pattern: Mapping[str, str]) -> str:
        """The text of a filter for those of its flows that also have this pattern."""
        more = pattern_text({name: value for name, value in pattern.items() if self.pattern.get(name) != value})
        return " or ".join(f"{text} {more}".strip() for text in self.group_texts)

    def mask(self, flows: Flows) -> NDArray[np.bool_]:
        rows = np.zeros(len(flows), np.bool_)
        for group in self.groups:
            rows |= np.logical_and.reduce([term.mask(flows) for term in group])
        return rows

    def select(self, flows: Flows) -> Flows:
        return flows.where(self.mask(flows))

    def covers(self, pattern: Mapping[str, str]) -> bool:
        """Whether the pattern says at least what the filter says."""
        return any(all(term.covers(pattern) for term in group) for group in self.groups)

    def touches(self, pattern: Mapping[str, str]) -> bool:
        """Like `covers`, but a host also fits a network of the pattern that holds it."""
        return any(all(term.covers(pattern, partly=True) for term in group) for group in self.groups)


def parse_search(text: str, names: Mapping[str, str]) -> Filter:
    """A filter in which an address, a port or one of the config's `names` may also stand alone."""
    return Filter.parse(quoted(text.strip()) if _networks_named(text.strip(), names) else text, names)
