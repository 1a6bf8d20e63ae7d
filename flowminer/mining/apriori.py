"""Apriori: the frequent sets of each length are joined into candidates one item longer, which are then counted."""

from collections.abc import Callable, Iterator
from itertools import combinations, groupby, islice

from flowminer.mining import limits
from flowminer.mining.kinds import Kind
from flowminer.mining.lookup import condensed
from flowminer.mining.transactions import Hierarchy, Itemsets, Transactions, count_sets

Set = tuple[int, ...]


def apriori(
    rows: Transactions, min_count: int, kind: Kind, max_length: int | None, hierarchy: Hierarchy | None
) -> Itemsets:
    related = _relation(hierarchy)
    candidates: list[Set] = [(item,) for item in sorted(set(rows.items.tolist()))]
    levels = [Itemsets.of([], [])]
    budget = limits.MAX_CANDIDATES
    while candidates:
        sets = Itemsets.of(candidates, [0] * len(candidates))
        counts = count_sets(sets, rows)
        keep = counts >= min_count
        if not keep.any():
            break
        levels.append(Itemsets(sets.starts, sets.items, counts).where(keep))
        if len(candidates[0]) == max_length:
            break
        frequent = [members for members, kept in zip(candidates, keep.tolist(), strict=True) if kept]
        joined = list(islice(_join(frequent), budget + 1))
        budget -= len(joined)
        if budget < 0:
            raise limits.TooManyPatterns(
                f"Apriori passes its limit of {limits.MAX_CANDIDATES:,} candidates",
                "raise --min-support, set a low --max-length, or use --algorithm fpgrowth",
            )
        candidates = _prune(joined, set(frequent), related)
    if kind == "longest":
        return levels[-1]
    return Itemsets.joined(levels) if kind == "frequent" else condensed(Itemsets.joined(levels), kind, hierarchy)


def _join(frequent: list[Set]) -> Iterator[Set]:
    """The union of each two sets that differ in their last item only. Sorted sets give sorted unions."""
    for _, siblings in groupby(frequent, key=lambda members: members[:-1]):
        for first, second in combinations(siblings, 2):
            yield first + second[-1:]


def _prune(joined: list[Set], frequent: set[Set], related: Callable[[int, int], bool]) -> list[Set]:
    """The candidates whose subsets are all frequent. Only a pair can be the first to hold an item and its ancestor."""
    if joined and len(joined[0]) == 2:
        return [pair for pair in joined if not related(*pair)]
    return [members for members in joined if frequent.issuperset(combinations(members, len(members) - 1))]


def _relation(hierarchy: Hierarchy | None) -> Callable[[int, int], bool]:
    if hierarchy is None:
        return lambda first, second: False
    parents = hierarchy.parent.tolist()

    def is_under(item: int, wider: int) -> bool:
        while item >= 0 and item != wider:
            item = parents[item]
        return item == wider

    return lambda first, second: is_under(first, second) or is_under(second, first)
