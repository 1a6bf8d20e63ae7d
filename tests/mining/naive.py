"""Brute-force twins of the miner, written straight from the definitions."""

import random
from collections import Counter
from fractions import Fraction
from itertools import accumulate, chain, combinations

from flowminer.mining.transactions import Transactions


def transactions(rows, weights=None, item_count=None):
    items = list(chain.from_iterable(rows))
    starts = [0, *accumulate(map(len, rows))]
    weights = [1] * len(rows) if weights is None else weights
    return Transactions(starts, items, weights, max(items, default=-1) + 1 if item_count is None else item_count)


def as_dict(itemsets):
    found = dict(iter(itemsets))
    assert len(found) == len(itemsets), "a pattern is listed twice"
    return found


def ancestors(item, parents):
    return set() if parents is None or parents[item] < 0 else {parents[item], *ancestors(parents[item], parents)}


def implied(pattern, parents):
    return set(pattern).union(*(ancestors(item, parents) for item in pattern))


def random_case(seed, nested):
    """Rows with repeats, empty rows, equal rows and weights of 0, from sparse to dense."""
    rng = random.Random(seed)
    item_count = rng.randint(1, 8)
    parents = None
    if nested:
        order = rng.sample(range(item_count), item_count)
        parents = [-1] * item_count
        for place, item in enumerate(order[1:], 1):
            parents[item] = rng.choice(order[:place]) if rng.random() < 0.5 else -1
    most = rng.choice([2, 5, 12])
    rows = [rng.choices(range(item_count), k=rng.randint(0, most)) for _ in range(rng.randint(0, 14))]
    rows = [row + list(implied(row, parents) - set(row)) for row in rows]
    choices = rng.choice([[1], [0, 1, 2, 5], [0, 1, 2**58 - 1, 2**58]])
    weights = rng.choices(choices, k=len(rows))
    min_count = max(1, sum(rng.sample(weights, rng.randint(0, len(rows) // 2))))
    return rows, weights, item_count, parents, min_count


def count(pattern, rows, weights):
    return sum(weight for row, weight in zip(rows, weights, strict=True) if set(pattern) <= set(row))


def mine(rows, weights, min_count, kind, max_length=None, parents=None):
    counts = Counter()
    for row, weight in zip(rows, weights, strict=True):
        for length in range(1, (max_length or len(row)) + 1):
            counts.update(dict.fromkeys(combinations(sorted(set(row)), length), weight))
    frequent = {
        pattern: weight
        for pattern, weight in counts.items()
        if weight >= min_count and not any(ancestors(item, parents) & set(pattern) for item in pattern)
    }
    if kind == "frequent":
        return frequent
    if kind == "longest":
        longest = max(map(len, frequent), default=0)
        return {pattern: weight for pattern, weight in frequent.items() if len(pattern) == longest}
    full = {pattern: implied(pattern, parents) for pattern in frequent}
    return {
        pattern: weight
        for pattern, weight in frequent.items()
        if not any(full[pattern] < full[other] and (kind == "maximal" or frequent[other] == weight) for other in full)
    }


def rules(frequent, total, min_confidence, min_lift, parents=None):
    """(antecedent, consequent) -> (count, support, confidence, lift, leverage, conviction)"""
    found = {}
    for pattern, weight in frequent.items():
        for antecedent in chain.from_iterable(combinations(pattern, size) for size in range(1, len(pattern))):
            consequent = tuple(item for item in pattern if item not in antecedent)
            if implied(antecedent, parents) & implied(consequent, parents):
                continue
            support, confidence = Fraction(weight, total), Fraction(weight, frequent[antecedent])
            usual = Fraction(frequent[consequent], total)
            if confidence >= min_confidence and confidence / usual >= min_lift:
                leverage = support - Fraction(frequent[antecedent], total) * usual
                conviction = (1 - usual) / (1 - confidence) if confidence < 1 else float("inf")
                found[antecedent, consequent] = (weight, support, confidence, confidence / usual, leverage, conviction)
    return found
