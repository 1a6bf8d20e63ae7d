"""Which columns of a header play which role."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from flowminer.formats.choices import (
    NAMING_ROLES,
    Columns,
    dialect_of,
    known_names,
    matching,
    positions_of,
    wrappers_of,
)
from flowminer.formats.common_names import COMMON, UNIT_SUFFIXES
from flowminer.formats.dialects import GENERIC, LOG_COLUMN, Dialect
from flowminer.formats.options import ReadOptions, RttUnit
from flowminer.schema.fields import DEFAULT, KNOWN, RTT, Field, fold

TIME_ROLES = ("end", "start", "date", "duration")
_FIELD_OF_ROLE = {field.name: field for field in KNOWN}


@dataclass(frozen=True)
class Test:
    """A dialect's `Rule`, for one header."""

    columns: tuple[int, ...]  # with none, it applies to every row
    is_flow: bool
    values: str = ""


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
    tests: tuple[Test, ...]  # which rows are flows, where a file may hold other logs
    wrappers: tuple[str, ...]  # what may stand before a name
    positions: Mapping[str, int]  # of each name, folded, and also less its wrappers

    @property
    def other_log(self) -> bool:
        """Whether the header alone shows that no row is a flow."""
        return bool(self.tests) and not self.tests[-1].columns and not any(test.is_flow for test in self.tests)

    @property
    def timed(self) -> bool:
        return "end" in self.roles or "start" in self.roles

    def wanted(self, options: ReadOptions) -> list[int]:
        """The columns that have to be read."""
        roles = [*(TIME_ROLES if options.times else ()), options.weight]
        roles += ["sampling_rate"] * (options.weight != "flows")
        parts = [columns for role, columns in self.roles.items() if options.all_numbers or role in roles]
        parts += [columns for field, columns in self.fields.items() if field in options.fields]
        tested = {column for test in self.tests for column in test.columns}
        return sorted(tested | {column for part in parts for column in part.columns})

    def needed(self, options: ReadOptions) -> list[int]:
        """Those of them that a row cannot do without."""
        asked = (*DEFAULT, *options.chosen, *options.named_columns)
        roles = ("end", "start", "date") * options.times + (options.weight,) * (options.weight != "flows")
        parts = [columns for role, columns in self.roles.items() if role in roles]
        parts += [columns for field, columns in self.fields.items() if field in asked and field in options.fields]
        return [column for part in parts for column in part.columns]


def make_plan(
    names: tuple[str, ...], options: ReadOptions, keyed: bool = False, written_by: str = "", log: str = ""
) -> Plan:
    """`keyed` names are those of records, each of which may have only some. `log` is that of every row, if known."""
    # Fields that differ only in case are equal, and a cached plan must not change how one is spelled.
    own = tuple((field, field.name) for field in options.named_columns)
    return _plan(names, tuple(options.columns.items()), own, options.chosen, options.rtt_unit, keyed, written_by, log)


@lru_cache(maxsize=16)  # a folder's files mostly share one header, and planning takes longer than reading a small one
def _plan(
    names: tuple[str, ...],
    settings: tuple[tuple[str, str | int], ...],
    named_columns: tuple[tuple[Field, str], ...],
    chosen: tuple[Field, ...],
    rtt_in: RttUnit | None,
    keyed: bool,
    written_by: str,
    log: str,
) -> Plan:
    wrappers = wrappers_of(names)
    positions = positions_of(names, wrappers)
    names_log = LOG_COLUMN in names
    dialect = dialect_of(positions, "zeek" if names_log else written_by, names_log)
    given = _given_columns(names, positions, dict(settings))
    roles: dict[str, Columns] = {}
    named_fields = 0
    for role in COMMON:
        found = list(matching(role, dialect, positions))
        if role in given:
            same = (each for each in found if given[role] in each.columns)
            unit = next((each.unit for each in same), None) or _unit_in(names[given[role]])
            roles[role] = Columns((given[role],), unit=unit or ("s" if role == "duration" else None))
        elif found := [each for each in found if not set(each.columns) & set(given.values())]:
            roles[role] = found[0]
            if keyed and role in _FIELD_OF_ROLE and role != RTT.name and not found[0].labels:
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
    tests = _tests(dialect, positions, own.values(), keyed, log)
    if dialect.rules and named_fields < 2 and not keyed:
        tests = (Test((), False),)
    return Plan(
        dialect, fields, roles, named_fields, rtt_unit, starts_flow, of_flows, guessed, tests, wrappers, positions
    )


def _tests(
    dialect: Dialect, positions: Mapping[str, int], named: Collection[int], keyed: bool, log: str
) -> tuple[Test, ...]:
    """The user asks for another log by naming the column that tells logs apart, or a column of that log's own."""
    tests = [
        Test(columns, rule.is_flow, rule.values)
        for rule in dialect.rules
        if (columns := tuple(positions[name] for name in rule.names.split() if name in positions))
    ]
    by_value, by_presence = ([test for test in tests if bool(test.values) == valued] for valued in (True, False))
    if not tests or (by_value and set(by_value[0].columns) & set(named)):
        return ()
    # The columns of the log of flows, as far as the dialect knows them. Some of them alone are still that log.
    usual = known_names().union(*(rule.names.split() for rule in dialect.rules if rule.is_flow or rule.shared))
    unusual = set(positions.values()) - {column for name, column in positions.items() if name in usual}
    asked = tuple(unusual.intersection(named))
    if log and by_value:
        is_copy = bool(by_presence) and by_presence[0].is_flow  # its columns are those of flows, so none is its own
        is_flow = next((test.is_flow for test in by_value if re.fullmatch(test.values, log)), True)
        return () if is_flow or (asked and not is_copy) else (Test((), False),)
    if by_presence and asked:
        by_presence.insert(0, Test(asked, True))
    if not keyed:  # every row has the header's columns
        by_presence = [Test((), False)] if by_presence and not by_presence[0].is_flow and unusual else []
    return (*by_value, *by_presence)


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


def _unit_in(name: str) -> str | None:
    """The unit that is a name's last word, as in delay_ms, Delay (ms) or delayMs."""
    words = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name.strip(" )]"))
    return next((unit for unit, suffixes in UNIT_SUFFIXES.items() if fold(words[-1]) in suffixes.split()), None)
