"""Turns what the search recorded into patterns: ranks become items, ancestors go, and families are spelled out."""

import numpy as np

from flowminer.mining import limits
from flowminer.mining.kernel import Array, kernel
from flowminer.mining.transactions import Itemsets
from flowminer.mining.tree import Tree


def spell_out(sets: Array, ranks: Array, tree: Tree, shortest: int, longest: int, advice: str) -> Itemsets:
    """Every pattern of a length in [shortest, longest] that has a set's plain ranks and any of those given as ~rank."""
    scratch = np.zeros((4, len(tree.items) + 1), np.int64)
    bounds = (shortest, longest, limits.MAX_PATTERNS, limits.MAX_PATTERN_ITEMS)
    patterns, size = len(sets), len(ranks)
    while True:  # A second round, of the exact size, is needed only if there are families.
        starts, items, counts = np.zeros(patterns + 1, np.int64), np.empty(size, np.int32), np.empty(patterns, np.int64)
        patterns, size = _spell(sets, ranks, tree.items, tree.parents, bounds, scratch, starts, items, counts)
        limits.check_size(patterns, size, advice)
        if patterns <= len(counts) and size <= len(items):
            return Itemsets(starts[: patterns + 1], items[:size], counts[:patterns])


@kernel
def _spell(
    sets: Array,
    ranks: Array,
    item_of: Array,
    parents: Array,
    bounds: tuple[int, int, int, int],
    scratch: Array,
    starts: Array,
    items: Array,
    counts: Array,
) -> tuple[int, int]:
    """Writes as many patterns as fit. Returns how many there are and their items' number, or stops past the limits."""
    shortest, longest, max_patterns, max_items = bounds
    pattern, optional, picks, covered = scratch[0], scratch[1], scratch[2], scratch[3]
    nested = False
    for rank in range(len(parents)):
        nested |= parents[rank] >= 0
    patterns = size = 0
    for index in range(len(sets)):
        start, end = sets[index]["start"], sets[index]["start"] + sets[index]["length"]
        # covered[rank] is index + 1 where a plain rank of this set lies under it.
        for at in range(start, end if nested else start):
            above = parents[ranks[at]] if ranks[at] >= 0 else -1
            while above >= 0:
                covered[above] = index + 1
                above = parents[above]
        length = choices = 0
        for at in range(start, end):
            rank = ranks[np.uint64(at)]
            if rank >= 0:
                pattern[np.uint64(length)] = rank
                length += covered[np.uint64(rank)] != index + 1
            else:
                optional[np.uint64(choices)] = ~rank
                choices += covered[np.uint64(~rank)] != index + 1

        fixed, choice, is_new = length, 0, True
        while True:
            if is_new and shortest <= length <= longest:
                if patterns < len(counts) and size + length <= len(items):
                    for at in range(length):
                        items[np.uint64(size + at)] = item_of[np.uint64(pattern[at])]
                    starts[patterns + 1], counts[patterns] = size + length, sets[index]["count"]
                patterns += 1
                size += length
                if patterns > max_patterns or size > max_items:
                    return patterns, size
            if choice < choices and length < longest and length + choices - choice >= shortest:
                is_new = True
                for at in range(fixed, length if nested else fixed):
                    # Of two related items, the one of lower rank is the ancestor.
                    wider, above = min(pattern[at], optional[choice]), max(pattern[at], optional[choice])
                    while above > wider:
                        above = parents[above]
                    is_new &= above != wider
                pattern[length], picks[length] = optional[choice], choice
                length += is_new
                choice += 1
            elif length > fixed:
                length -= 1
                choice, is_new = picks[length] + 1, False
            else:
                break
    for rank in range(len(covered)):
        covered[rank] = 0
    return patterns, size
