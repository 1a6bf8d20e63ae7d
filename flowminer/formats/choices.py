"""Looks up a header's names in the dialects."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from flowminer.formats.common_names import COMMON
from flowminer.formats.dialects import DIALECTS, GENERIC, Dialect
from flowminer.schema.fields import DEFAULT, fold

NAMING_ROLES = tuple(field.name for field in DEFAULT)  # two of these make a line a header
_TYPE = re.compile(r"(?:ipaddr|macaddr|time|string|bytes|char|float|double|u?int\d+)\*? (?=\w)")  # UniRec's
_SEPARATOR = re.compile("[.:/]")


@dataclass(frozen=True)
class Columns:
    """Where a role's value comes from: the sum of its columns, or else the first of them with a value."""

    columns: tuple[int, ...]
    summed: bool = False
    unit: str | None = None
    labels: tuple[str, ...] = ()  # what each column stands for, where only its presence counts


class _Choice(NamedTuple):
    labels: list[tuple[str, str]]  # each name, and its label if it has one
    names: frozenset[str]
    summed: bool
    unit: str | None


@cache
def _choices(spelled: str) -> list[_Choice]:
    choices = []
    for names, _, unit in (choice.partition("@") for choice in spelled.split()):
        labels = [part.partition("=")[::2] for part in re.split(r"[|+]", names)]
        choices.append(_Choice(labels, frozenset(name for name, _ in labels), "+" in names, unit or None))
    return choices


@cache
def known_names(roles: tuple[str, ...] = tuple(COMMON)) -> frozenset[str]:
    """Every name that may play one of the roles."""
    tables = [COMMON, *(dialect.columns for dialect in DIALECTS)]
    return _names_in(" ".join(table.get(role, "") for table in tables for role in roles))


@cache
def known_keys() -> frozenset[str]:
    """Every name that may change how a record is read."""
    telling = ((each.marks, each.other_marks, *(rule.names for rule in each.rules)) for each in DIALECTS)
    return known_names() | _names_in(" ".join(map(" ".join, telling)))


def _names_in(spelled: str) -> frozenset[str]:
    return frozenset[str]().union(*(choice.names for choice in _choices(spelled)))


def has_marks(marks: str, names: Collection[str]) -> bool:
    return any(all(name in names for name in choice.names) for choice in _choices(marks))


def dialect_of(names: Collection[str], written_by: str = "", names_log: bool = False) -> Dialect:
    """`names` are folded. `written_by` is the dialect that the header's form suggests, and `names_log` confirms it."""
    if marked := next((each for each in DIALECTS if has_marks(each.marks, names)), None):
        return marked
    suggested = next(
        (each for each in DIALECTS if each.name == written_by or has_marks(each.other_marks, names)), GENERIC
    )
    # Flows under names that are not the dialect's own must not be taken for one of its other logs.
    return GENERIC if suggested.rules and not names_log and _named_fields(names, GENERIC) >= 2 else suggested


def matching(role: str, dialect: Dialect, positions: Mapping[str, int]) -> Iterator[Columns]:
    """The columns that may play the role, the best first."""
    for choice in _choices_for(role, dialect):
        if not choice.names.isdisjoint(positions):
            columns, labels = zip(
                *((positions[name], label) for name, label in choice.labels if name in positions), strict=True
            )
            yield Columns(columns, choice.summed and len(columns) > 1, choice.unit, labels if any(labels) else ())


def _choices_for(role: str, dialect: Dialect) -> list[_Choice]:
    return _choices(f"{dialect.columns.get(role, '')} {COMMON[role]}")


def _named_fields(names: Collection[str], dialect: Dialect) -> int:
    return sum(any(not each.names.isdisjoint(names) for each in _choices_for(role, dialect)) for role in NAMING_ROLES)


def aliases(name: str, wrappers: tuple[str, ...]) -> list[str]:
    """A name folded: as it is, and less each wrapper that it starts with."""
    folded = fold(name)
    return [folded.removeprefix(wrapper) for wrapper in ("", *wrappers) if folded.startswith(wrapper)]


def positions_of(names: tuple[str, ...], wrappers: tuple[str, ...]) -> dict[str, int]:
    """The column of each alias. Of equal ones the innermost counts, and then the first."""
    found = [(column, fold(name)) for column, name in enumerate(names)][::-1]
    if all(map(_TYPE.match, names)):
        found += [(column, fold(_TYPE.sub("", names[column], 1))) for column, _ in found]
    return {
        name.removeprefix(wrapper): column
        for wrapper in ("", *wrappers)
        for column, name in found
        if name.startswith(wrapper) and name != wrapper
    }


def wrappers_of(names: tuple[str, ...]) -> tuple[str, ...]:
    """What stands before the names of flow columns, if they have none without it: `iana:`, or an outer object's key.

    For jsonPayload.connection.src_ip they are jsonpayload and jsonpayloadconnection.
    """

    def score(wrappers: tuple[str, ...]) -> int:
        positions = positions_of(names, wrappers)
        return _named_fields(positions, dialect_of(positions))

    candidates: Counter[tuple[str, ...]] = Counter()
    for name in names:
        cuts = [separator.end() for separator in _SEPARATOR.finditer(name)]
        for depth, cut in enumerate(cuts, 1):
            if fold(name[cut:]) in known_names(NAMING_ROLES):
                candidates[tuple(fold(name[:end]) for end in cuts[:depth])] += 1
    likely = sorted((wrappers for wrappers, count in candidates.items() if count >= 2), key=len)
    if not likely or score(()) >= 2 or dialect_of(positions_of(names, ())).rules:
        return ()
    return max(likely, key=score)
