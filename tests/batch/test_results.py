import json
import math
import pickle

import polars as pl
import pytest

import flowminer
from tests.batch import naive
from tests.conftest import ROOT

SAMPLE = ROOT / "sample_flows" / "six_columns.csv"


def test_every_form_of_a_result_agrees(monkeypatch):
    monkeypatch.setattr("flowminer.batch.results._ROWS_AT_ONCE", 64)
    monkeypatch.setattr("flowminer.batch.results._OBJECTS_AT_ONCE", 50)
    found = flowminer.mine(SAMPLE, "2%", "closed")
    rows = list(found)
    assert len(rows) == len(found) > 128
    assert (found[0], found[-1], found[3:9], found[::-7]) == (rows[0], rows[-1], rows[3:9], rows[::-7])
    assert pickle.loads(pickle.dumps(rows)) == rows
    lines = [json.loads(line) for line in "".join(found.json_lines()).splitlines()]
    assert lines == [{"pattern": row.pattern, "count": row.count, "support": row.count / found.total} for row in rows]
    assert found.to_polars().rows() == [
        (naive.text(row.pattern.items()), row.count, row.support, *map(row.pattern.get, naive.FIELDS)) for row in rows
    ]
    with pytest.raises(IndexError):
        found[len(found)]


def test_many_patterns_of_many_items_are_written():
    # A copy of the items for each pattern would take tens of gigabytes.
    found = flowminer.mine(([item] for item in range(60_000)), min_count=1)
    assert found.to_polars()["pattern"].to_list() == [[item] for item in sorted(map(str, range(60_000)))]


@pytest.mark.parametrize("function", [flowminer.mine, flowminer.rules])
@pytest.mark.parametrize(("empty", "full"), [([], ["ab"]), (pl.read_csv(SAMPLE).clear(), SAMPLE)])
def test_an_empty_result_has_the_usual_columns(function, empty, full):
    found = function(empty)
    assert (len(found), list(found), found[:3], list(found.json_lines())) == (0, [], [], [])
    assert found.to_polars().schema == function(full).to_polars().schema


def test_coverage_counts_each_flow_once():
    found = flowminer.mine(SAMPLE)
    rows = [{(f, v) for f in row for v in naive.values_of(f, row[f], False)} for row in naive.read_rows(SAMPLE)]
    for most in (1, 5, None):
        patterns = [set(each.pattern.items()) for each in found[:most]]
        assert found.coverage(most) == sum(any(pattern <= row for pattern in patterns) for row in rows) / len(rows)


def test_a_rule_that_never_fails():
    found = flowminer.rules(["ab", "ab", "b", "c"], 0.5)
    assert list(found) == [flowminer.Rule(["a"], ["b"], 2, 0.5, 1.0, 4 / 3, 0.125, math.inf)]
    assert json.loads(next(found.json_lines()))["conviction"] is None


def test_any_text_can_be_an_item():
    items = [" x ", "\x1b[2J", 'a "b"\n', "\udcff", "日本"]
    (line,) = flowminer.mine([items]).json_lines()
    assert json.loads(line)["pattern"] == sorted([*items[:3], "\\udcff", "日本"])


@pytest.mark.parametrize(
    "keywords",
    [{"min_support": bad} for bad in (0, -0.1, 5, "x", True, math.nan)]
    + [{"min_count": 0}, {"min_count": 1.5}, {"kind": "max"}, {"max_length": 0}, {"algorithm": "eclat"}]
    + [{"fields": ","}, {"sampling": 0}, {"where": "dstPort"}, {"weight": "kilos"}, {"since": "then"}],
    ids=str,
)
def test_a_bad_keyword_is_named(keywords):
    with pytest.raises(flowminer.UsageError, match=next(iter(keywords)).replace("_", "-")):
        flowminer.mine(SAMPLE, **keywords)


def test_keywords_that_do_not_apply():
    with pytest.raises(TypeError, match="min_suport"):
        flowminer.mine(SAMPLE, min_suport=0.1)
    with pytest.raises(flowminer.UsageError, match="baskets have no fields"):
        flowminer.mine(["ab"], where="dstPort=53")


def test_a_count_alone_replaces_the_default_support():
    least = [
        flowminer.mine(["a"] * 100, *support, min_count=n).min_count for n, *support in [(3,), (3, 0.5), (9, 0.05)]
    ]
    assert least == [3, 50, 9]
