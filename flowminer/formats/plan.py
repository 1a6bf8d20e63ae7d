"""Which columns of a header play which role."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

from flowminer.formats.dialects import COMMON, DIALECTS, GENERIC, UNIT_SUFFIXES, Dialect
from flowminer.formats.names import fold
from flowminer.formats.options import ReadOptions, Role, RttUnit
from flowminer.schema.values import FIELDS

TIME_ROLES = ("end", "start", "date", "duration")


@dataclass(frozen=True)
class Source:
    """Where a role's value comes from: the sum of its columns, or else the first of them with a value."""

    columns: tuple[int, ...]
    summed: bool = False
    unit: str | None = None


@dataclass(frozen=True)
class Plan:
    dialect: Dialect
    sources: Mapping[str, Source]
    named_fields: int  # how many fields were found by name, which is what makes a line a header
    rtt_unit: str | None  # of the values that are read

    def wanted(self, options: ReadOptions) -> list[int]:
        """The columns that have to be read."""
        roles = (*FIELDS, *(TIME_ROLES if options.times else ()), options.weight)
        return sorted({column for role in roles if role in self.sources for column in self.sources[role].columns})


@cache
def _choices(spelled: str) -> list[tuple[list[str], bool, str | None]]:
    choices = (choice.partition("@") for choice in spelled.split())
    return [(re.split(r"[|+]", names), "+" in names, unit or None) for names, _, unit in choices]


@cache
def known_names(roles: tuple[str, ...] = tuple(COMMON)) -> frozenset[str]:
    """Every name that may play one of the roles."""
    tables = [COMMON, *(dialect.columns for dialect in DIALECTS)]
    choices = (choice for table in tables for role in roles for choice in _choices(table.get(role, "")))
    return frozenset(name for names, _, _ in choices for name in names)


def dialect_of(names: tuple[str, ...]) -> Dialect:
    folded = set(map(fold, names))
    marked = (each for each in DIALECTS if any(folded.issuperset(marks) for marks, _, _ in _choices(each.marks)))
    return next(marked, GENERIC)


def make_plan(names: tuple[str, ...], options: ReadOptions, keyed: bool = False) -> Plan:
    """`keyed` names are those of JSON records, each of which may have only some."""
    return _plan(names, tuple(options.columns.items()), options.rtt_unit, keyed)


@lru_cache(maxsize=16)  # a folder's files mostly share one header, and planning takes longer than reading a small one
def _plan(
    names: tuple[str, ...], columns: tuple[tuple[Role, str | int], ...], rtt_in: RttUnit | None, keyed: bool
) -> Plan:
    options = ReadOptions(dict(columns), rtt_unit=rtt_in)
    positions = {fold(name): column for column, name in reversed(list(enumerate(names))) if fold(name)}
    dialect = dialect_of(names)
    given = _given_columns(names, positions, options)
    sources: dict[str, Source] = {}
    named_fields = 0
    for role in COMMON:
        found = list(_sources(f"{dialect.columns.get(role, '')} {COMMON[role]}", positions))
        if role in given:
            same = (source for source in found if given[role] in source.columns)
            unit = next((source.unit for source in same), None) or _unit_in(names[given[role]])
            sources[role] = Source((given[role],), unit=unit or ("s" if role == "duration" else None))
        elif found := [source for source in found if not set(source.columns) & set(given.values())]:
            sources[role] = found[0]
            if keyed and role in FIELDS and role != "rtt":
                sources[role] = Source(tuple(dict.fromkeys(column for source in found for column in source.columns)))
        by_name = any(key == role and isinstance(name, str) for key, name in options.columns.items())
        named_fields += role in FIELDS and bool(found or (role in given and by_name))
    _settle_time(sources, names, dialect, given)
    rtt_unit = (options.rtt_unit or sources["rtt"].unit) if "rtt" in sources else None
    return Plan(dialect, sources, named_fields, rtt_unit)


def _settle_time(
    sources: dict[str, Source], names: tuple[str, ...], dialect: Dialect, given: Mapping[str, int]
) -> None:
    """Drops the time columns that must not count. A duration is added only to what is known to be a start."""
    if "start" in given:
        sources.pop("end", None)
    if "start" not in sources and "end" not in sources and "date" in sources:
        sources["start"] = sources.pop("date")
    if "start" not in sources:
        sources.pop("duration", None)
    elif "duration" not in given:
        name = fold(names[sources["start"].columns[0]])
        if "start" in given or (dialect is GENERIC and not re.search("start|first|^stime", name)):
            sources.pop("duration", None)


def _given_columns(names: tuple[str, ...], positions: Mapping[str, int], options: ReadOptions) -> dict[str, int]:
    """The user's choices that this file has. One config serves files of several kinds."""
    given = {}
    for role, name in options.columns.items():
        if isinstance(name, int):
            column = name - 1
        else:
            column = names.index(name) if name in names else positions.get(fold(name), -1)
        if 0 <= column < len(names):
            given["start" if role == "time" else str(role)] = column
    return given


def _sources(spelled: str, positions: Mapping[str, int]) -> Iterator[Source]:
    for names, summed, unit in _choices(spelled):
        if not positions.keys().isdisjoint(names):
            columns = tuple(positions[name] for name in names if name in positions)
            yield Source(columns, summed and len(columns) > 1, unit)


def _unit_in(name: str) -> str | None:
    """The unit that is a name's last word, as in delay_ms, Delay (ms) or delayMs."""
    words = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name.strip(" )]"))
    return next((unit for unit, suffixes in UNIT_SUFFIXES.items() if fold(words[-1]) in suffixes.split()), None)
