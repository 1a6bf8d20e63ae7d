"""Which columns of a header play which role."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

from flowminer.formats.dialects import COMMON, DIALECTS, GENERIC, UNIT_SUFFIXES, Dialect
from flowminer.formats.options import ReadOptions, RttUnit
from flowminer.schema.fields import DEFAULT, KNOWN, RTT, Field, fold

TIME_ROLES = ("end", "start", "date", "duration")
NAMING_ROLES = tuple(field.name for field in DEFAULT)  # two of these make a line a header
_FIELD_OF_ROLE = {field.name: field for field in KNOWN}


@dataclass(frozen=True)
class Columns:
    """Where a role's value comes from: the sum of its columns, or else the first of them with a value."""

    columns: tuple[int, ...]
    summed: bool = False
    unit: str | None = None


@dataclass(frozen=True)
class Plan:
    dialect: Dialect
    fields: Mapping[Field, Columns]  # all that the header has, wanted or not
    roles: Mapping[str, Columns]  # times and numbers
    named_fields: int  # how many fields were found by name, which is what makes a line a header
    rtt_unit: str | None  # of the values that are read
    starts_flow: bool  # the `start` is known to be the flow's, so that its duration leads to its end
    of_flows: bool  # else it is some other table, which is read for the columns that the user named
    guessed: frozenset[Field]  # those whose column may well hold something else, so that a bad cell is just missing

    @property
    def timed(self) -> bool:
        return "end" in self.roles or "start" in self.roles

    def wanted(self, options: ReadOptions) -> list[int]:
        """The columns that have to be read."""
        roles = [*(TIME_ROLES if options.times else ()), options.weight]
        roles += ["sampling_rate"] * (options.weight != "flows")
        parts = [columns for role, columns in self.roles.items() if options.all_numbers or role in roles]
        parts += [columns for field, columns in self.fields.items() if field in options.fields]
        return sorted({column for part in parts for column in part.columns})

    def needed(self, options: ReadOptions) -> list[int]:
        """Those of them that a row cannot do without."""
        asked = (*DEFAULT, *options.chosen, *options.named_columns)
        roles = ("end", "start", "date") * options.times + (options.weight,) * (options.weight != "flows")
        parts = [columns for role, columns in self.roles.items() if role in roles]
        parts += [columns for field, columns in self.fields.items() if field in asked and field in options.fields]
        return [column for part in parts for column in part.columns]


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
    # Fields that differ only in case are equal, and a cached plan must not change how one is spelled.
    own = tuple((field, field.name) for field in options.named_columns)
    return _plan(names, tuple(options.columns.items()), own, options.chosen, options.rtt_unit, keyed)


@lru_cache(maxsize=16)  # a folder's files mostly share one header, and planning takes longer than reading a small one
def _plan(
    names: tuple[str, ...],
    settings: tuple[tuple[str, str | int], ...],
    named_columns: tuple[tuple[Field, str], ...],
    chosen: tuple[Field, ...],
    rtt_in: RttUnit | None,
    keyed: bool,
) -> Plan:
    positions = {fold(name): column for column, name in reversed(list(enumerate(names))) if fold(name)}
    dialect = dialect_of(names)
    given = _given_columns(names, positions, dict(settings))
    roles: dict[str, Columns] = {}
    named_fields = 0
    for role in COMMON:
        found = list(_matching(f"{dialect.columns.get(role, '')} {COMMON[role]}", positions))
        if role in given:
            same = (each for each in found if given[role] in each.columns)
            unit = next((each.unit for each in same), None) or _unit_in(names[given[role]])
            roles[role] = Columns((given[role],), unit=unit or ("s" if role == "duration" else None))
        elif found := [each for each in found if not set(each.columns) & set(given.values())]:
            roles[role] = found[0]
            if keyed and role in _FIELD_OF_ROLE and role != RTT.name:
                roles[role] = Columns(tuple(dict.fromkeys(column for each in found for column in each.columns)))
        by_name = isinstance(dict(settings).get(role), str)
        named_fields += role in NAMING_ROLES and bool(found or (role in given and by_name))
    fields = {field: roles.pop(role) for role, field in _FIELD_OF_ROLE.items() if role in roles}
    if dialect.multiplied and "sampling_rate" not in given:
        roles.pop("sampling_rate", None)
    own = {field: column for field, name in named_columns if (column := _column_named(name, names, positions)) >= 0}
    # In a table of journeys, `source` is no address.
    claimed = {field for field, found in fields.items() if set(found.columns) & set(own.values())}
    asked = len(own) + len(fields.keys() & chosen)
    of_flows = not asked or len((fields.keys() & DEFAULT) - claimed) >= 2
    guessed = frozenset(
        field
        for field, found in fields.items()
        if (field in claimed or not of_flows)
        and field.name not in given
        and fold(names[found.columns[0]]) != fold(field.name)
    )
    fields |= {field: Columns((column,)) for field, column in own.items()}
    named_fields += 2 * asked  # the user has said that these are columns, so one makes a header alone
    rtt_unit = (rtt_in or fields[RTT].unit) if RTT in fields else None
    starts_flow = _settle_time(roles, names, dialect, given)
    return Plan(dialect, fields, roles, named_fields, rtt_unit, starts_flow, of_flows, guessed)


def _settle_time(roles: dict[str, Columns], names: tuple[str, ...], dialect: Dialect, given: Mapping[str, int]) -> bool:
    """Drops the time columns that must not count, and says whether the `start` is known to be the flow's."""
    if "start" in given:
        roles.pop("end", None)
    if "start" not in roles and "end" not in roles and "date" in roles:
        roles["start"] = roles.pop("date")
    if "start" not in roles or "duration" in given:
        return "start" in roles
    name = fold(names[roles["start"].columns[0]])
    return "start" not in given and (dialect is not GENERIC or bool(re.search("start|first|^stime", name)))


def _column_named(name: str, names: tuple[str, ...], positions: Mapping[str, int]) -> int:
    return names.index(name) if name in names else positions.get(fold(name), -1)


def _given_columns(
    names: tuple[str, ...], positions: Mapping[str, int], settings: Mapping[str, str | int]
) -> dict[str, int]:
    """The user's choices that this file has. One config serves files of several kinds."""
    given = {}
    for role, name in settings.items():
        column = name - 1 if isinstance(name, int) else _column_named(name, names, positions)
        if 0 <= column < len(names):
            given["start" if role == "time" else role] = column
    return given


def _matching(spelled: str, positions: Mapping[str, int]) -> Iterator[Columns]:
    for names, summed, unit in _choices(spelled):
        if not positions.keys().isdisjoint(names):
            columns = tuple(positions[name] for name in names if name in positions)
            yield Columns(columns, summed and len(columns) > 1, unit)


def _unit_in(name: str) -> str | None:
    """The unit that is a name's last word, as in delay_ms, Delay (ms) or delayMs."""
    words = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name.strip(" )]"))
    return next((unit for unit, suffixes in UNIT_SUFFIXES.items() if fold(words[-1]) in suffixes.split()), None)
