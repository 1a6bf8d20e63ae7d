import random
from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from flowminer.mining import counting
from flowminer.mining.transactions import Hierarchy, Itemsets, Transactions, count_sets, merged, needed
from tests.mining import naive


def rows_of(data):
    return [data.items[start:end].tolist() for start, end in pairwise(data.starts)]


@pytest.mark.parametrize(
    "support, total, count", [("0.07", 100, 7), ("0.071", 100, 8), ("0", 5, 1), ("1", 0, 1), ("1/2", 2**62 - 1, 2**61)]
)
def test_needed_is_exact(support, total, count):
    assert needed(Fraction(support), np.int64(total)) == count


@pytest.mark.parametrize(
    "starts, items, weights",
    [
        ([0, 1], [3], [1]),
        ([0, 1], [-1], [1]),
        ([0, 2], [0], [1]),
        ([0, 1, 0], [0], [1, 1]),
        ([0, 1], [0], [1, 1]),
        ([0, 1], [0], [-1]),
        ([0, 0, 0], [], [2**62, 2**62]),
    ],
)
def test_malformed_rows_never_reach_a_kernel(starts, items, weights):
    with pytest.raises(ValueError):
        Transactions(starts, items, weights, 3)


@pytest.mark.parametrize("parents", [[0], [1, 0], [-1, 2], [-2]])
def test_a_hierarchy_must_be_a_forest(parents):
    with pytest.raises(ValueError):
        Hierarchy(parents)


@pytest.mark.parametrize("bitmap_words", [1, 1 << 21], ids=["many blocks", "one block"])
@pytest.mark.parametrize("choices", [[1], [0, 1], [7], [0, 3, 2**50], [0]])
@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 300])
def test_count_sets_equals_brute_force(monkeypatch, size, choices, bitmap_words):
    monkeypatch.setattr(counting, "_BITMAP_WORDS", bitmap_words)
    rng = random.Random(size)
    rows = [rng.choices(range(8), k=rng.randint(0, 9)) for _ in range(size)]
    weights = rng.choices(choices, k=size)
    sets = [rng.sample([-1, *range(1, 10)], rng.randint(0, 3)) for _ in range(60)]
    counts = count_sets(Itemsets.of(sets, [0] * len(sets)), naive.transactions(rows, weights, 8))
    assert counts.tolist() == [naive.count(members, rows, weights) for members in sets]


def test_merged_joins_rows_with_the_same_items():
    for seed in range(100):
        parts, expected = [], Counter()
        for part in range(seed % 4):
            rows, weights, item_count, _, _ = naive.random_case(seed + 1000 * part, False)
            parts.append(naive.transactions(rows, [weight // 4 + 1 for weight in weights], item_count))
            for row, weight in zip(rows, weights, strict=True):
                expected[tuple(sorted(set(row)))] += weight // 4 + 1
        before = [rows_of(part) for part in parts]
        result = merged(parts)
        found = [(tuple(sorted(row)), weight) for row, weight in zip(rows_of(result), result.weights, strict=True)]
        assert found == list(expected.items())
        assert [rows_of(part) for part in parts] == before
