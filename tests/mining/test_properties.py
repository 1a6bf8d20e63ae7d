import random

import pytest

from flowminer.mining.miner import mine
from flowminer.mining.transactions import Hierarchy
from tests.mining import naive

KINDS = ["frequent", "closed", "maximal", "longest"]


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
    rows = [row + list(naive.implied(row, parents) - set(row)) for row in rows]
    choices = rng.choice([[1], [0, 1, 2, 5], [0, 1, 2**58 - 1, 2**58]])
    weights = rng.choices(choices, k=len(rows))
    min_count = max(1, sum(rng.sample(weights, rng.randint(0, len(rows) // 2))))
    return rows, weights, item_count, parents, min_count


@pytest.mark.parametrize("algorithm", ["fpgrowth", "apriori"])
@pytest.mark.parametrize("nested", [False, True], ids=["flat", "hierarchy"])
@pytest.mark.parametrize("kind", KINDS)
def test_small_inputs_equal_brute_force(kind, nested, algorithm):
    for seed in range(150):
        rows, weights, item_count, parents, min_count = random_case(seed, nested)
        data = naive.transactions(rows, weights, item_count)
        hierarchy = Hierarchy(parents) if nested else None
        for max_length in (None, 1, 2, 3, 4):
            found = mine(data, min_count, kind, algorithm=algorithm, max_length=max_length, hierarchy=hierarchy)
            assert naive.as_dict(found) == naive.mine(rows, weights, min_count, kind, max_length, parents), seed
