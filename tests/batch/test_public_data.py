import math
from fractions import Fraction
from itertools import combinations

import polars as pl
import pytest

import flowminer
from tests.batch import naive


@pytest.mark.slow
@pytest.mark.parametrize("support", ["0.2", "0.01", "0.001"])
def test_backbone_equals_a_count_of_every_choice_of_columns(shared, support):
    path = shared / "data/traffic/backbone.csv"
    frame = pl.read_csv(path, infer_schema=False)
    fields, least = [f for f in naive.FIELDS if f in frame.columns], math.ceil(Fraction(support) * len(frame))
    patterns = {
        tuple(zip(chosen, values, strict=True)): count
        for size in range(1, 7)
        for chosen in combinations(fields, size)
        for *values, count in frame.select(chosen)
        .drop_nulls()
        .group_by(chosen)
        .len()
        .filter(pl.col("len") >= least)
        .rows()
    }
    expected = naive.in_order(naive.of_kind(patterns, "maximal", exact=True))
    assert naive.listed(flowminer.mine(path, support, exact=True)) == expected


def test_bytes_show_what_no_count_of_flows_does(shared):
    path = shared / "data/traffic/argus_day.csv"
    rows = [{name.strip(): cell.strip() for name, cell in row.items()} for row in naive.read_rows(path)]
    found = flowminer.mine(path, weight="bytes", exact=True, fields="srcIP,dstIP")
    pairs = [
        {"srcIP": row["SrcAddr"], "dstIP": row["DstAddr"], "bytes": int(row["SrcBytes"]) + int(row["DstBytes"])}
        for row in rows
    ]
    counts, total = naive.counted(pairs, exact=True, weight="bytes")
    assert found.total == total
    assert naive.listed(found) == naive.in_order(naive.of_kind(naive.frequent(counts, total, 0.1), "maximal", True))
    assert found[0].pattern not in [each.pattern for each in flowminer.mine(path, exact=True, fields="srcIP,dstIP")]


@pytest.mark.slow
def test_basket_files_meet_their_published_counts(shared):
    folder = shared / "data/baskets"
    expected = pl.read_csv(folder / "expected_counts.tsv", separator="\t").filter(pl.col("frequent") < 60_000)
    for row in expected.iter_rows(named=True):
        for kind in ("frequent", "closed", "maximal"):
            found = flowminer.mine(folder / row["file"], row["min_support_fraction"], kind, baskets=True)
            assert (len(found), found.min_count, found.total) == (row[kind], row["min_count"], row["transactions"])
