import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import polars as pl
import pytest

import flowminer
from flowminer.store import database
from flowminer.synthetic.events import Flood, Job, Outage
from flowminer.synthetic.network import Network
from tests.history.recording import START, made_up, record

pytestmark = pytest.mark.slow

NETWORK = Network(3)
BUSY, LOST, IDLE = NETWORK.services[0], NETWORK.services[2], NETWORK.services[5]
EVENTS = [
    Flood(START + 500, START + 510, "10.2.9.1"),
    Flood(START + 700, START + 800, "10.2.9.2"),
    Outage(START + 700, START + 800, LOST),
    Flood(START + 960, START + 1100, "10.2.9.3", load=0.004),
    Job(START + 960, START + 1100, BUSY, load=0.7 * BUSY.share),
]
FLOWS = NETWORK.flows(START, 1100, 50, EVENTS)


def explainer(folder, flows, settings="{}"):
    if flows is not None:
        flows.write_csv(folder / "flows.csv")
    (config := folder / "config.yaml").write_text(settings)
    return lambda where, second: flowminer.explain(folder / "*.csv", str(START + second), where=where, config=config)


@pytest.fixture(scope="module")
def explain(tmp_path_factory):
    settings = f"learning: 5m\nmute: [{{match: host={LOST.address}, reason: being moved}}]"
    return explainer(tmp_path_factory.mktemp("explain"), FLOWS, settings)


@pytest.mark.parametrize(
    ("where", "second", "paged", "words"),
    [
        ("host=10.2.9.2", 720, True, "which first fired at 2026-01-01T00:12"),
        ("host=10.2.9.2", 600, False, "before. Later, from 2026-01-01T00:11:40Z, they were in the critical"),
        (f"dstIP={LOST.address}", 750, False, "muted (being moved)"),
        ("dstIP=10.2.9.1", 505, False, "too brief"),
        ("dstIP=10.2.9.3", 1020, False, "a surge has to be 1.0%"),
        (f"dstIP={IDLE.address}", 100, False, "% learned"),
        ("port=443", -3600, False, "begin only at 2026-01-01T00:00"),
    ],
)
def test_each_reason(explain, where, second, paged, words):
    found = explain(where, second)
    assert (found.paged, words in found.reason) == (paged, True), found.reason


def test_the_level_at_the_end_of_the_input_is_that_of_a_whole_minute(explain):
    found = explain(f"dstIP={BUSY.address}", 1100)
    low, high = found.usual["flows"]
    assert 0.7 < low / (50 * BUSY.share) < 1 < high / (50 * BUSY.share) < 1.3
    assert found.level["flows"] == pytest.approx(1.7 * 50 * BUSY.share, rel=0.2) and "a factor of 2.5" in found.reason


def test_a_watch_holds_only_the_flows_of_its_filter(tmp_path):
    explain = explainer(tmp_path, made_up(1200, 120), "watch: [{match: port=53 or port=0, above: 1flows/s}]")
    assert [explain(where, 90).paged for where in ("dstPort=53", "dstPort=443")] == [True, False]
    assert "No flow matches" in explain("port=9", 90).reason and "end at" in explain("port=443", 300).reason


def test_files_with_a_stamp_stand_for_the_time_between_them(tmp_path):
    flows = NETWORK.flows(START, 3900, 5, [Flood(START + 2700, START + 3000, "10.2.9.2")])
    for (start,), rows in flows.group_by(pl.col("time") // 300 * 300):
        rows.drop("time").write_csv(tmp_path / f"flows{datetime.fromtimestamp(start, UTC):%Y%m%d%H%M}.csv")
    explain = explainer(tmp_path, None)
    found = explain("host=0.0.0.0/0", 2280)
    assert (found.minutes, found.level["flows"]) == (5, pytest.approx(5, rel=0.15))
    assert found.usual["flows"][0] > 4 and "learned" not in found.reason
    assert explain("host=10.2.9.2", 2900).paged


def test_a_connection_is_in_the_incident_of_any_switch_that_saw_it(tmp_path):
    once = made_up(1200, 120).with_columns(dstPort=pl.col("dstPort").fill_null(1))
    copies = pl.concat(once.with_columns(erspanip=pl.lit(f"192.0.2.{n}")) for n in range(3)).sort("time")
    explain = explainer(tmp_path, copies, "watch: [{match: erspanip=192.0.2.2, above: 1flows/s}]")
    assert explain("dstPort=53", 90).reason.startswith("They were in")


def test_an_incident_that_the_daemon_lacks_is_told_as_that(tmp_path):
    record(tmp_path, FLOWS.with_columns(copy=pl.lit("a")), seconds=300)
    with closing(sqlite3.connect(tmp_path / database.FILE_NAME)) as state, state:
        for statement in (*database.TABLES, f"PRAGMA user_version = {database.FORMAT}"):
            state.execute(statement)
    history = flowminer.History(tmp_path)
    found = flowminer.explain(history, "00:12", where="host=10.2.9.2")
    assert not found.paged and "they would page" in found.reason and "no such incident" in found.reason
    (config := tmp_path / "config.yaml").write_text("window: 1000rows")
    with pytest.raises(flowminer.InputError, match="windows of time"):
        flowminer.explain(history, "00:12", where="host=10.2.9.2", config=config)
