"""The one entry to mining."""

from contextlib import suppress
from typing import get_args

from flowminer.mining.apriori import apriori
from flowminer.mining.fpgrowth import fpgrowth
from flowminer.mining.kinds import Algorithm, Kind
from flowminer.mining.limits import TooManyPatterns
from flowminer.mining.transactions import Hierarchy, Itemsets, Transactions

_KINDS = get_args(Kind)
_ALGORITHMS = {"fpgrowth": fpgrowth, "apriori": apriori}
_MAX_COUNT = 2**63 - 1
_AFFORDABLE_SETS, _AFFORDABLE_LENGTHS = 30_000, (None, 4, 3, 2)


def mine(
    transactions: Transactions,
    min_count: int,
    kind: Kind = "maximal",
    *,
    algorithm: Algorithm = "fpgrowth",
    max_length: int | None = None,
    hierarchy: Hierarchy | None = None,
) -> Itemsets:
    """The patterns of this kind whose rows weigh at least `min_count`, in an order that the input fixes.

    A pattern is never empty, and never holds an item together with its ancestor. With `max_length`, closed and
    maximal are meant among the patterns of at most that length. Raises TooManyPatterns if the answer would explode.
    """
    if kind not in _KINDS or algorithm not in _ALGORITHMS:
        raise ValueError(f"no such kind and algorithm: {kind!r}, {algorithm!r}")
    if min_count < 1 or (max_length is not None and max_length < 1):
        raise ValueError("min_count and max_length must be at least 1")
    if hierarchy is not None and len(hierarchy.parent) != transactions.item_count:
        raise ValueError("the hierarchy must give a parent for each item")
    if min_count > _MAX_COUNT:
        return Itemsets.of([], [])
    return _ALGORITHMS[algorithm](transactions, int(min_count), kind, max_length, hierarchy)


def mine_affordably(
    transactions: Transactions, min_count: int, kind: Kind, hierarchy: Hierarchy | None = None
) -> tuple[Itemsets, int | None]:
    """For work that must be done on every slide, whatever the fields: where the patterns are too many, only the shorter
    ones. Returns them, and the length that they were held to."""
    for length in _AFFORDABLE_LENGTHS:
        with suppress(TooManyPatterns):
            return fpgrowth(transactions, min_count, kind, length, hierarchy, _AFFORDABLE_SETS), length
    return fpgrowth(transactions, min_count, kind, 1, hierarchy), 1
