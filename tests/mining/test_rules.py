import math
import random
from fractions import Fraction

import pytest

from flowminer.mining import limits
from flowminer.mining.miner import mine
from flowminer.mining.rules import rules
from flowminer.mining.transactions import Hierarchy, Itemsets
from tests.mining import naive

ZERO, ONE = Fraction(0), Fraction(1)


def rules_of(rows, weights, min_confidence=ZERO, min_lift=ZERO, *, algorithm="fpgrowth", hierarchy=None, min_count=1):
    data = naive.transactions(rows, weights, None if hierarchy is None else len(hierarchy.parent))
    frequent = mine(data, min_count, "frequent", algorithm=algorithm, hierarchy=hierarchy)
    found = rules(frequent, data.total, min_confidence, min_lift, hierarchy)
    sets = [members for members, _ in frequent]
    columns = (found.counts, found.support, found.confidence, found.lift, found.leverage, found.conviction)
    table = {
        (sets[antecedent], sets[consequent]): tuple(column[at].item() for column in columns)
        for at, (antecedent, consequent) in enumerate(zip(found.antecedents, found.consequents, strict=True))
    }
    assert len(table) == len(found)
    return table


@pytest.mark.parametrize("algorithm", ["fpgrowth", "apriori"])
def test_a_rule_exactly_at_the_confidence_is_kept(algorithm):
    assert ((0,), (1,)) in rules_of([[0, 1], [0], [2]], [15, 5, 2], Fraction("0.75"), algorithm=algorithm)


@pytest.mark.parametrize("algorithm", ["fpgrowth", "apriori"])
def test_three_items_that_always_stand_together_give_twelve_rules(algorithm):
    found = rules_of([[0, 1, 2]], [2], ONE, algorithm=algorithm)
    assert len(found) == 12
    assert set(found.values()) == {(2, 1.0, 1.0, 1.0, 0.0, math.inf)}


def test_thresholds_are_exact_where_floats_see_no_difference():
    half = 2**60
    assert ((0,), (1,)) in rules_of([[0, 1], [0]], [half, half], Fraction(1, 2))
    assert ((0,), (1,)) not in rules_of([[0, 1], [0]], [half, half + 1], Fraction(1, 2))
    square = [[0, 1], [0], [1], []]
    assert len(rules_of(square, [half] * 4, ZERO, ONE)) == 2
    assert rules_of(square, [half, half, half, half - 1], ZERO, ONE) == {}


@pytest.mark.parametrize("confidence, lift", [(Fraction(10**400), ZERO), (ZERO, Fraction(10**400))])
def test_thresholds_that_nothing_can_meet(confidence, lift):
    assert rules_of([[0, 1]], [1], confidence, lift) == {}


def test_no_rows_give_no_rules():
    assert rules_of([], [], Fraction(1, 3), ONE) == {}


def test_a_field_is_never_on_both_sides():
    hierarchy = Hierarchy([-1, 0, 0, -1])
    assert set(rules_of([[0, 1, 3]], [1], hierarchy=hierarchy)) == {
        ((0,), (3,)),
        ((3,), (0,)),
        ((1,), (3,)),
        ((3,), (1,)),
    }
    assert set(rules_of([[0, 1, 2]], [1], hierarchy=hierarchy)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("nested", [False, True], ids=["flat", "hierarchy"])
def test_rules_equal_brute_force(nested):
    for seed in range(200):
        rows, weights, item_count, parents, min_count = naive.random_case(seed, nested)
        frequent = naive.mine(rows, weights, min_count, "frequent", None, parents)
        every = naive.rules(frequent, sum(weights), ZERO, ZERO, parents)
        # Thresholds that some rule meets exactly are the hard ones.
        rng = random.Random(seed)
        confidence = rng.choice([ZERO, *(measures[2] for measures in every.values())])
        lift = rng.choice([ZERO, *(measures[3] for measures in every.values())])
        expected = naive.rules(frequent, sum(weights), confidence, lift, parents)
        hierarchy = Hierarchy(parents or [-1] * item_count) if nested else None
        found = rules_of(rows, weights, confidence, lift, hierarchy=hierarchy, min_count=min_count)
        assert found.keys() == expected.keys(), seed
        for rule, measures in found.items():
            assert measures[0] == expected[rule][0]
            assert measures[1:] == pytest.approx([float(value) for value in expected[rule][1:]])


@pytest.mark.slow
def test_too_many_rules_are_refused():
    frequent = mine(naive.transactions([range(16)]), 1, "frequent")
    with pytest.raises(limits.TooManyPatterns, match=r"10,000,000 rules.*--min-confidence"):
        rules(frequent, 1, ONE, ZERO)


def test_a_search_that_lift_keeps_empty_is_bounded_too(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RULES_TRIED", 1000)
    with pytest.raises(limits.TooManyPatterns, match="1,000 rules tried"):
        rules_of([range(8)], [1], ZERO, Fraction(2))


def test_sets_without_their_subsets_are_refused():
    with pytest.raises(ValueError, match="subset"):
        rules(Itemsets.of([[0, 1], [0]], [1, 1]), 1, ZERO, ZERO)
