import json

import polars as pl
import pytest

import flowminer
from flowminer import History
from tests.history.recording import START, TEXTS, commit, counts, made_up, panes_of, record, recorder_in, recount

FLOWS = made_up(6000, 1800)
c = pl.col
FILTERS = {
    None: pl.lit(True),
    "host=10.2.0.0/16": c("dstIP").str.starts_with("10.2."),
    "dstIP=2001:db8::/48 or srcIP=02:00:00:00:00:01": (c("dstIP") == "2001:db8::1") | c("srcIP").str.starts_with("02:"),
    "dstPort!=443,0 proto=17": ~c("dstPort").is_in([443, 0]).fill_null(False) & (c("proto") == "udp"),
    "rtt=10-inf": c("rtt") >= 10,
    "rtt=0-12.25": c("rtt") < 12.25,
    f"copy={json.dumps(TEXTS[1])},shop": c("copy").is_in(TEXTS[:2]),
    f"copy!={json.dumps(TEXTS[2])}": c("copy").ne_missing(TEXTS[2]),
    "vlan!=7": pl.lit(True),
}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    record(folder := tmp_path_factory.mktemp("state"), FLOWS, at_a_time=7)
    return History(folder)


@pytest.mark.parametrize("where", FILTERS)
@pytest.mark.parametrize(("by", "weight"), [(["srcIP"], "flows"), (["dstIP", "dstPort"], "bytes"), (["copy"], "flows")])
def test_whole_rows_give_a_recount(history, where, by, weight):
    chosen = FLOWS.filter(FILTERS[where], c("time") >= START + 100.5, c("time") < START + 1500)
    for source in [history] if where == "vlan!=7" else [history, FLOWS]:
        found = flowminer.top(source, by, where=where, weight=weight, since=str(START + 100.5), until=str(START + 1500))
        assert counts(found, by) == recount(chosen, by, weight) != {}
        assert found.total == (chosen["bytes"].sum() if weight == "bytes" else len(chosen))
        assert not found.estimated


def test_mine_and_rules_find_in_the_history_what_they_find_in_the_input(history):
    for function in (flowminer.mine, flowminer.rules):
        assert list(function(history, 0.05, fields="+copy")) == list(function(FLOWS, 0.05, fields="+copy")) != []


def test_the_first_groups_and_what_has_no_value(history):
    found = flowminer.top(history, "dstPort", top=2)
    assert [each.pattern for each in found] == [{"dstPort": "443"}, {"dstPort": "53"}]
    assert (found.groups, found.without_value) == (4, FLOWS["dstPort"].null_count())


def test_times_count_back_from_the_end_of_an_old_history_and_that_is_said(history, caplog):
    last = FLOWS["time"].max()
    assert flowminer.top(history, "proto", since="-10m").total == len(FLOWS.filter(c("time") > last - 600))
    assert flowminer.top(history, "proto", since="00:10", until="00:20").total == len(
        FLOWS.filter(c("time").is_between(START + 600, START + 1200, "left"))
    )
    assert "count back from 2026-01-01T00:29" in caplog.text


def test_mistakes_name_their_cause(history, tmp_path):
    with pytest.raises(flowminer.UsageError, match="did you mean copy"):
        flowminer.top(history, "cpy")
    with pytest.raises(flowminer.InputError, match="have no packets"):
        flowminer.top(history, "dstIP", weight="packets")
    with pytest.raises(flowminer.InputError, match="no history here"):
        flowminer.top(History(tmp_path), "dstIP")
    record(tmp_path, FLOWS.head(20).select("time", "copy"))
    with pytest.raises(flowminer.InputError, match=r"none of the fields srcIP.*it has copy"):
        flowminer.mine(History(tmp_path))


def test_a_connection_counts_once_and_at_each_switch_that_saw_it(tmp_path):
    once = FLOWS.head(2000).with_columns(erspanip=pl.lit("192.0.2.1"))
    again = once.head(1500).with_columns(erspanip=pl.lit("192.0.2.2"), bytes=c("bytes") - 1)
    record(tmp_path, pl.concat([again, once]), at_a_time=3)
    history = History(tmp_path)
    assert counts(flowminer.top(history, "dstIP", weight="bytes"), ["dstIP"]) == recount(once, ["dstIP"], "bytes")
    by_switch = flowminer.top(history, "erspanip")
    assert (by_switch.total, [each.count for each in by_switch]) == (2000, [2000, 1500])
    assert flowminer.top(history, "dstIP", where="erspanip=192.0.2.2").total == 1500
    assert flowminer.mine(history).total == 3500 and by_switch.overlap
    slow, changes = flowminer.slow(history), flowminer.diff("..", "..", source=history)
    assert (slow.total, slow.measured, changes.flows_after) == (2000, once["rtt"].count(), 2000)


def test_a_query_keeps_its_rows_while_the_files_are_replaced(tmp_path):
    from flowminer.batch.history import HistoryFlows
    from flowminer.config import Config

    recorder = recorder_in(tmp_path)
    for pane in panes_of(FLOWS.head(1000))[:20]:
        commit(recorder, [pane])
    before = set(recorder.folder.iterdir())
    dataset = HistoryFlows(tmp_path, Config(), Config().reading)
    recorder.keeper.tidy()
    assert not before & set(recorder.folder.iterdir())
    assert dataset.fold(len, sum) == len(FLOWS.filter(c("time") < START + 200))
