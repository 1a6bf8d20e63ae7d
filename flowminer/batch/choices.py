"""`--without` and `--then`: items that the user names."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, product
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flowminer.batch.encoded import Encoded
from flowminer.config import values
from flowminer.config.loading import from_flags
from flowminer.errors import UsageError
from flowminer.mining.transactions import Itemsets
from flowminer.schema.columns import sum_by_code
from flowminer.schema.fields import Field, field_named
from flowminer.schema.filters import Filter, Term

log = logging.getLogger(__name__)

# Items of baskets. For flows: fields, and terms as in a filter.
Choice: TypeAlias = str | int | Mapping[str, object] | Iterable[object]


class _Fields(values.Section):
    then: values.Fields | None = None
    without: values.Fields | None = None


class _Filters(values.Section):
    then: values.Match | None = None
    without: values.Match | None = None


class _Named(NamedTuple):
    """One item of a basket, or some of a flow's."""

    text: str
    fields: tuple[Field, ...] = ()
    term: Term | None = None  # None for any value of the fields

    def matches(self, field: str | None, value: str) -> bool:
        if field is None:
            return value == self.text
        return field_named(field) in self.fields and (self.term is None or self.term.covers({field: value}))


def leave_out(encoded: Encoded, choice: Choice) -> Encoded:
    """The rows stay, so no other pattern's support changes. A prefix takes the addresses within it along."""
    rows = encoded.transactions
    numbers = np.arange(rows.item_count)
    for marked in _items(encoded, _alternatives(encoded, choice, "without"), "without").values():
        numbers[marked] = -1
    return replace(encoded, transactions=rows.renumbered(numbers, rows.item_count))


def consequents(encoded: Encoded, sets: Itemsets, choice: Choice) -> NDArray[np.bool_]:
    """Which sets have an item for each thing named, and no other item."""
    alternatives = _alternatives(encoded, choice, "then")
    if not all(alternatives):
        raise UsageError("--then: needs an item")
    items, firsts, wanted = _items(encoded, alternatives, "then"), sets.starts[:-1], np.zeros(len(sets), np.bool_)
    for alternative in alternatives:
        matches = np.array([items[named][sets.items] for named in alternative])
        has_each = np.logical_or.reduceat(matches, firsts, axis=1).all(axis=0)
        wanted |= has_each & np.logical_and.reduceat(matches.any(axis=0), firsts)
    return wanted


def _items(encoded: Encoded, alternatives: list[list[_Named]], flag: str) -> dict[_Named, NDArray[np.bool_]]:
    """Marks the items of each thing named. Only frequent ones, as a cluster sends no others."""
    rows = encoded.transactions
    counts = sum_by_code(rows.items, rows.weights.repeat(np.diff(rows.starts)), rows.item_count)
    frequent = np.flatnonzero(counts >= min(encoded.least, rows.total + 1))
    labels = [encoded.label(item) for item in frequent.tolist()]
    items = {named: np.zeros(rows.item_count, np.bool_) for named in chain(*alternatives)}
    for named, marked in items.items():
        marked[frequent] = [named.matches(*label) for label in labels]
        if not marked.any():
            similar = [] if named.fields else get_close_matches(named.text, [value for _, value in labels], n=1)
            hint = f"; did you mean {similar[0]!r}?" if similar else ""
            log.warning("--%s: no frequent item matches %r%s", flag, named.text, hint)
    return items


def _alternatives(encoded: Encoded, choice: Choice, flag: str) -> list[list[_Named]]:
    """There are several where a filter has `or`."""
    if not encoded.is_flows:
        return [[_Named(name) for name in _basket_items(choice) if name]]
    parts = [choice] if isinstance(choice, str | int | Mapping) else choice
    alternatives = [[*chain(*groups)] for groups in product(*(_flow_groups(part, flag) for part in parts))]
    mined = set(map(field_named, encoded.fields))
    for named in chain(*alternatives):
        if mined.isdisjoint(named.fields):
            advice = "give field=value, or add it with --fields"
            raise UsageError(f"--{flag}: {named.fields[0].name!r} is not a field that is mined; {advice}")
    return alternatives


def _basket_items(choice: Choice) -> list[str]:
    from flowminer.formats.baskets.lines import first_rows
    from flowminer.formats.baskets.objects import item_text

    if isinstance(choice, str):
        return [*chain(*first_rows(choice, ","))]
    if isinstance(choice, Mapping):
        return [f"{field}={item_text(value)}" for field, value in choice.items()]
    return [*map(item_text, choice if isinstance(choice, Iterable) else [choice])]


def _flow_groups(part: object, flag: str) -> list[list[_Named]]:
    given = dict(part) if isinstance(part, Mapping) else str(part)
    if isinstance(given, str) and "=" not in given:
        names: values.FieldChoice = getattr(from_flags(_Fields, {flag: given}), flag)
        return [[_Named(field.name, (field,)) for field in names.over(())]]
    match: Filter = getattr(from_flags(_Filters, {flag: given}), flag)
    return [[_Named(match.text, term.fields, term) for term in group] for group in match.groups]
