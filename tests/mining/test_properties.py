import random

import pytest

from flowminer.mining.miner import mine
from flowminer.mining.transactions import Hierarchy
from tests.mining import naive

KINDS = ["frequent", "closed", "maximal", "longest"]


@pytest.mark.parametrize("algorithm", ["fpgrowth", "apriori"])
@pytest.mark.parametrize("nested", [False, True], ids=["flat", "hierarchy"])
@pytest.mark.parametrize("kind", KINDS)
def test_small_inputs_equal_brute_force(kind, nested, algorithm):
    for seed in range(150):
        rows, weights, item_count, parents, min_count = naive.random_case(seed, nested)
        data = naive.transactions(rows, weights, item_count)
        hierarchy = Hierarchy(parents) if nested else None
        for max_length in (None, 1, 2, 3, 4):
            found = mine(data, min_count, kind, algorithm=algorithm, max_length=max_length, hierarchy=hierarchy)
            assert naive.as_dict(found) == naive.mine(rows, weights, min_count, kind, max_length, parents), seed


def wide_case(seed):
    """Over 64 frequent items, where masks no longer tell items apart, and enough patterns to outgrow every array."""
    rng = random.Random(seed)
    item_count = rng.choice([70, 200])
    parents = [-1] * 10 + [rng.choice([-1, rng.randrange(min(item, 20))]) for item in range(10, item_count)]
    odds = [1 / (item + 3) for item in range(item_count)]
    rows = [list(naive.implied(rng.choices(range(item_count), odds, k=rng.randint(1, 8)), parents)) for _ in range(500)]
    return naive.transactions(rows, rng.choices([1, 2, 3], k=len(rows)), item_count), rng.choice([3, 6]), parents


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_the_algorithms_agree_on_wide_inputs(seed, kind):
    data, min_count, parents = wide_case(seed)
    options = {"hierarchy": Hierarchy(parents) if seed % 2 else None, "max_length": (None, 3, 5)[seed % 3]}
    expected = naive.as_dict(mine(data, min_count, kind, algorithm="apriori", **options))
    assert expected
    assert naive.as_dict(mine(data, min_count, kind, **options)) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_many_items_equal_brute_force(kind):
    for seed in range(5):
        rng = random.Random(seed)
        rows = [rng.sample(range(140), rng.randint(1, 3)) + rng.sample(range(5), 2) for _ in range(70)]
        expected = naive.mine(rows, [1] * len(rows), 1, kind)
        assert naive.as_dict(mine(naive.transactions(rows), 1, kind)) == expected
