"""Small inputs that other miners get wrong, and public benchmark sets with known counts."""

import csv
import functools
from fractions import Fraction

import pytest

from flowminer.mining.miner import mine
from flowminer.mining.transactions import Hierarchy, count_sets, needed
from tests.mining import naive

TEN_BASKETS = ["ABCEFO", "ACG", "EI", "ACDEG", "ACEGL", "EJ", "ABCEFP", "ACD", "ACEGM", "ACEGN"]


@pytest.fixture(params=["fpgrowth", "apriori"])
def letters(request):
    """Mines rows that are written as strings of letters."""

    def run(rows, min_count, kind, parents=None, **options):
        data = naive.transactions([[ord(letter) for letter in row] for row in rows], item_count=128)
        if parents:
            options["hierarchy"] = Hierarchy([ord(parents[chr(i)]) if chr(i) in parents else -1 for i in range(128)])
        found = mine(data, min_count, kind, algorithm=request.param, **options)
        return {"".join(map(chr, members)): count for members, count in naive.as_dict(found).items()}

    return run


def test_ten_baskets(letters):
    min_count = needed(Fraction("0.2"), 10)
    assert letters(TEN_BASKETS, min_count, "maximal") == {"ACEG": 4, "ACD": 2, "ABCEF": 2}
    assert letters(TEN_BASKETS, min_count, "longest") == {"ABCEF": 2}


def test_seven_of_a_hundred_meet_seven_percent(letters):
    assert letters(["ab"] * 7 + ["c"] * 93, needed(Fraction("0.07"), 100), "maximal") == {"ab": 7, "c": 93}


def test_maximal_is_meant_among_the_sets_within_the_length(letters):
    assert letters(["abc"] * 3, 1, "maximal", max_length=2) == {"ab": 3, "ac": 3, "bc": 3}


def test_an_item_in_every_row_can_be_maximal(letters):
    assert letters(["ab", "ad", "ac"], 2, "maximal") == {"a": 3}


def test_an_item_on_two_branches_has_the_count_of_both(letters):
    assert letters(["ab", "ac", "bc"], 1, "frequent")["c"] == 2


def test_an_item_repeated_in_a_row_counts_once(letters):
    assert letters(["aab", "b"], 2, "frequent") == {"b": 2}


@pytest.mark.parametrize("kind", ["frequent", "closed", "maximal", "longest"])
@pytest.mark.parametrize("rows, min_count", [([], 1), (["", ""], 1), (["ab"], 2), (["ab"], 10**30)])
def test_nothing_frequent_gives_nothing(letters, rows, min_count, kind):
    assert letters(rows, min_count, kind) == {}


def test_a_host_and_its_prefixes(letters):
    options = {"parents": {"h": "n", "i": "n", "n": "w"}}
    assert letters(["hnw"] * 2, 2, "frequent", **options) == {"h": 2, "n": 2, "w": 2}
    assert letters(["hnw"] * 2, 2, "closed", **options) == {"h": 2}
    assert letters(["hnw", "hnw", "inw"], 2, "closed", **options) == {"h": 2, "n": 3}
    assert letters(["hnw", "hnw", "inw"], 2, "maximal", **options) == {"h": 2}
    assert letters(["hnwp"] * 2, 2, "maximal", max_length=1, **options) == {"h": 2, "p": 2}


@pytest.mark.parametrize(
    "options",
    [{"min_count": 0}, {"kind": "all"}, {"algorithm": "eclat"}, {"max_length": 0}, {"hierarchy": Hierarchy([-1])}],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(ValueError):
        mine(naive.transactions([[0, 1]]), **{"min_count": 1, **options})


@functools.cache
def baskets(path):
    return naive.transactions([[int(word) for word in line.split()] for line in path.read_text().splitlines()])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["frequent", "closed", "maximal"])
def test_benchmark_sets_have_their_known_counts(shared, kind):
    folder = shared / "data" / "baskets"
    cases = list(csv.DictReader((folder / "expected_counts.tsv").read_text().splitlines(), delimiter="\t"))
    assert cases
    for case in cases:
        data = baskets(folder / case["file"])
        min_count = needed(Fraction(case["min_support_fraction"]), data.total)
        assert (data.total, min_count) == (int(case["transactions"]), int(case["min_count"]))
        found = mine(data, min_count, kind)
        assert len(found) == int(case[kind]), case
        if len(found) < 100_000:
            assert (count_sets(found, data) == found.counts).all()
            if len(found) < 1000 and int(case["frequent"]) < 60_000:
                assert naive.as_dict(mine(data, min_count, kind, algorithm="apriori")) == naive.as_dict(found)
