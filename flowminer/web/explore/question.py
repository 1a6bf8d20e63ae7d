"""A query's parameters, checked and held to their limits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from flowminer.config import Config
from flowminer.config.times import typed_period
from flowminer.config.values import field_choice
from flowminer.errors import UsageError
from flowminer.schema.fields import KNOWN, Field
from flowminer.schema.filters import Filter, parse_search
from flowminer.schema.flows import MEASURES, Measure
from flowminer.schema.times import HOUR, WEEK
from flowminer.store.history.reader import Snapshot

MOST_CHARACTERS = 2000  # of a parameter
MOST_VALUES = 200  # that a filter tests, each side of `host` and `port` counted
MOST_FIELDS = 8  # of `by`
MOST_ROWS, USUAL_ROWS = 10_000, 100  # of an answer
LONGEST = 53 * WEEK
_PARAMETERS = ("where", "by", "since", "until", "weight", "top", "every_row")
_YES = ("1", "true", "yes", "on")


@dataclass(frozen=True)
class Question:
    where: Filter | None
    since: int
    until: int
    weight: Measure = "flows"
    by: tuple[Field, ...] = ()
    top: int = USUAL_ROWS
    every_row: bool = False  # however many there are

    @staticmethod
    def of(given: Mapping[str, str], snapshot: Snapshot, config: Config, now: int, length: int = LONGEST) -> Question:
        """Without `since`, the period has at most this `length`. Raises UsageError, which names the parameter."""
        if unknown := given.keys() - _PARAMETERS:
            raise UsageError(f"{min(unknown)[:40]!r} is not a parameter; they are {', '.join(_PARAMETERS)}")
        for name, value in given.items():
            if len(value) > MOST_CHARACTERS:
                raise UsageError(f"{name}: the limit is {MOST_CHARACTERS:,} characters")
        text = {name: given.get(name, "").strip() for name in _PARAMETERS}
        weight = next((each for each in MEASURES if each == (text["weight"] or "flows")), None)
        if weight is None:
            raise UsageError(f"weight: must be one of {', '.join(MEASURES)}")
        if weight != "flows" and snapshot.files and not snapshot.has(weight):
            raise UsageError(f"weight: these flows have no {weight}")
        top = text["top"] or str(USUAL_ROWS)
        if not (top.isascii() and top.isdecimal() and 1 <= int(top) <= MOST_ROWS):
            raise UsageError(f"top: must be a number from 1 to {MOST_ROWS:,}")
        where, by = _where(text["where"], config), _by(text["by"])
        _check_fields((*by, *(where.fields if where else ())), snapshot)
        since, until = _period(text["since"], text["until"], snapshot, config, now, length)
        return Question(where, since, until, weight, by, int(top), text["every_row"].lower() in _YES)


def _where(text: str, config: Config) -> Filter | None:
    try:
        where = parse_search(text, config.names) if text else None
    except ValueError as error:
        raise UsageError(f"where: {error}") from None
    if where and sum(len(term.ranges) for term in where.terms) > MOST_VALUES:
        raise UsageError(f"where: the limit is {MOST_VALUES} values")
    return where


def _by(text: str) -> tuple[Field, ...]:
    try:
        by = field_choice(text).over(()) if text else ()
    except ValueError as error:
        raise UsageError(f"by: {error}") from None
    if len(by) > MOST_FIELDS:
        raise UsageError(f"by: the limit is {MOST_FIELDS} fields")
    return by


def _check_fields(fields: tuple[Field, ...], snapshot: Snapshot) -> None:
    held = [field.name for field in snapshot.fields]
    for field in fields:
        if field not in KNOWN and field not in snapshot.fields:
            similar = get_close_matches(field.name, held, n=1)
            hint = f"; did you mean {similar[0]}?" if similar else "."
            raise UsageError(
                f"{field.name!r} is not a field of the history{hint} It has {', '.join(held) or 'none yet'}"
            )


def _period(since: str, until: str, snapshot: Snapshot, config: Config, now: int, length: int) -> tuple[int, int]:
    try:
        start, end = typed_period(since or None, until or None, config.reading, now)
    except ValueError as error:
        raise UsageError(str(error)) from None
    first, last = snapshot.period or (now - HOUR, now)
    if end is None:
        # A few rows may have a wild time.
        end = min(last, now + HOUR) + 1
        end = end if start is None else max(end, now, start + 1)
    if start is None:
        start = max(end - length, first) if first < end else end - min(length, HOUR)
    if start >= end:
        raise UsageError("since: must be before until")
    if end - start > LONGEST:
        start = max(start, min(first, end - 1), end - LONGEST)
        end = min(end, start + LONGEST)
    return start, end
