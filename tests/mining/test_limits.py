"""Inputs with astronomically many frequent sets: a small answer comes, and a huge one is refused."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowminer.mining import limits
from flowminer.mining.limits import TooManyPatterns
from flowminer.mining.miner import mine
from tests.mining import naive


def each_lacking_one(width):
    """Every set of k items stands in width - k rows, so each is closed."""
    return naive.transactions([[item for item in range(width) if item != row] for row in range(width)])


@pytest.mark.parametrize("kind", ["closed", "maximal", "longest"])
@pytest.mark.parametrize("width, max_length", [(28, None), (28, 28), (5000, None), (5000, 5000), (100_000, None)])
def test_one_long_row_is_one_pattern(width, max_length, kind):
    found = mine(naive.transactions([range(width)]), 1, kind, max_length=max_length)
    assert naive.as_dict(found) == {tuple(range(width)): 1}


@pytest.mark.parametrize("kind", ["closed", "maximal", "longest"])
@pytest.mark.parametrize("width, max_length, patterns", [(28, 2, 378), (28, 26, 378), (2000, 1999, 2000)])
def test_one_long_row_under_a_length(width, max_length, patterns, kind):
    found = mine(naive.transactions([range(width)]), 1, kind, max_length=max_length)
    assert found.lengths.tolist() == [max_length] * patterns


def test_all_subsets_of_a_long_row_are_refused():
    with pytest.raises(TooManyPatterns, match=r"5,000,000 patterns.*--min-support.*--max-length.*--kind closed"):
        mine(naive.transactions([range(28)]), 1, "frequent")
    with pytest.raises(TooManyPatterns, match="100,000,000 items"):
        mine(naive.transactions([range(5000)]), 1, "frequent")
    with pytest.raises(TooManyPatterns, match="leave out --max-length"):
        mine(naive.transactions([range(28)]), 1, "maximal", max_length=14)


@pytest.mark.parametrize("kind", ["frequent", "closed", "maximal"])
def test_apriori_refuses_the_candidates_of_a_long_row(monkeypatch, kind):
    monkeypatch.setattr(limits, "MAX_CANDIDATES", 10_000)
    with pytest.raises(TooManyPatterns, match=r"10,000 candidates.*--algorithm fpgrowth"):
        mine(naive.transactions([range(28)]), 1, kind, algorithm="apriori")


@pytest.mark.parametrize("kind", ["frequent", "closed", "maximal", "longest"])
def test_an_explosion_of_any_kind_is_refused(monkeypatch, kind):
    monkeypatch.setattr(limits, "MAX_PATTERNS", 20_000)
    with pytest.raises(TooManyPatterns, match="20,000 patterns"):
        mine(each_lacking_one(20), 10, kind)


@pytest.mark.parametrize("kind", ["frequent", "closed", "maximal"])
def test_an_answer_of_exactly_the_limit_is_given(monkeypatch, kind):
    size = len(mine(each_lacking_one(14), 7, kind))
    monkeypatch.setattr(limits, "MAX_PATTERNS", size)
    assert len(mine(each_lacking_one(14), 7, kind)) == size
    monkeypatch.setattr(limits, "MAX_PATTERNS", size - 1)
    with pytest.raises(TooManyPatterns):
        mine(each_lacking_one(14), 7, kind)


def test_conditional_trees_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONDITIONAL_NODES", 1000)
    with pytest.raises(TooManyPatterns, match="1,000 nodes"):
        mine(each_lacking_one(200), 1, "maximal")


def test_a_hopeless_search_for_the_longest_ends(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONDITIONAL_TREES", 1000)
    with pytest.raises(TooManyPatterns, match="1,000 conditional trees"):
        mine(each_lacking_one(60), 30, "longest")


def test_the_longest_is_found_without_listing_the_shorter():
    rows = [[item for item in range(40) if item != row] for row in range(40)] + [range(100, 160)] * 20
    assert naive.as_dict(mine(naive.transactions(rows), 20, "longest")) == {tuple(range(100, 160)): 20}


def test_deeply_nested_trees_need_no_deep_stack():
    before = threading.stack_size(256 * 1024)
    data = naive.transactions([range(length) for length in range(1, 601)])
    mine(naive.transactions([[0]]), 1)  # The compiler does need a deep stack.
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(mine, each_lacking_one(300), 1).result().lengths.tolist() == [299] * 300
            assert sorted(pool.submit(mine, data, 1, "closed").result().lengths) == list(range(1, 601))
    finally:
        threading.stack_size(before)


def test_a_refusal_survives_the_trip_from_a_worker_process():
    assert str(pickle.loads(pickle.dumps(TooManyPatterns("too many", "ask for less")))) == "too many: ask for less"
