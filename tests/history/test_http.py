import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import polars as pl
import pytest

import flowminer
from flowminer.projection.catalog import Catalog
from flowminer.schema.values import no_values
from flowminer.store.history import reader
from flowminer.web.explore import answer, counting, routes
from tests.history.exploring import exploring
from tests.history.recording import START, TEXTS, made_up, record, recount

WEEK = 7 * 86400
TODAY = made_up(20_000, 7200).with_columns(pl.col("time") + WEEK)
LAST_HOUR = TODAY.filter(pl.col("time") >= START + WEEK + 3600)
HOUR = {"since": "2026-01-08T01:00:00Z", "until": "2026-01-08T02:00:00Z"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    flows = pl.concat([made_up(5000, 7200, seed=1), TODAY])
    recorder = record(tmp_path_factory.mktemp("state"), flows, at_a_time=6, seconds=600)
    with exploring(recorder, names={"10.2.0.0/16": "the <farm>"}) as client:
        yield client


def query(client, **given):
    return client.get("api/v1/query", params=given).raise_for_status().json()


def counts(listed):
    return {tuple(row["pattern"].values()): row["count"] for row in listed["rows"]}


def test_groups_equal_a_recount(client):
    found = query(client, where="the <farm>", by="srcIP,dstPort", weight="bytes", top=10_000, **HOUR)
    chosen = LAST_HOUR.filter(pl.col("dstIP").str.starts_with("10.2."))
    assert counts(found) == recount(chosen, ["srcIP", "dstPort"], "bytes")
    assert (found["total"], found["estimated"]) == (chosen["bytes"].sum(), False)
    assert query(client, by="proto")["total"] == 25_000


def test_the_whole_view_has_levels_values_and_patterns(client):
    found = query(client, **HOUR)
    flows, rtt = found["lines"]["flows"], found["lines"]["rtt"]
    steps = LAST_HOUR.group_by(step=pl.col("time") // 30).len().sort("step")["len"]
    assert found["step_seconds"] == 30 and flows["levels"][:-1] == pytest.approx((steps / 30).to_list()[:-1])
    assert flows["usual"]["low"] < 20_000 / 7200 < flows["usual"]["high"]
    assert sum(flows["last_week"]) / 120 == pytest.approx(5000 / 7200, rel=0.05)
    assert rtt["overall"] == pytest.approx(LAST_HOUR["rtt"].median(), rel=0.02)
    assert counts(found["fields"]["copy"]) == recount(LAST_HOUR, ["copy"])
    mined = flowminer.mine(LAST_HOUR, 0.05, fields="+copy")
    assert found["patterns"]["groups"] == len(mined)
    assert [row["count"] for row in found["patterns"]["rows"]] == [each.count for each in mined[:20]]


def test_copies_count_once_in_totals_and_each_in_patterns(tmp_path):
    once = made_up(2000, 600).filter(pl.col("srcPort").is_not_null() & pl.col("dstPort").is_not_null())
    copies = pl.concat(once.with_columns(erspanip=pl.lit(f"192.0.2.{n}")) for n in range(3)).sort("time")
    with exploring(record(tmp_path, copies)) as client:
        found = query(client)
    assert found["total"] == len(once) and set(counts(found["fields"]["erspanip"]).values()) == {len(once)}
    mined = flowminer.mine(copies, 0.05, fields="+copy")
    assert [row["count"] for row in found["patterns"]["rows"]] == [each.count for each in mined[:20]]


def test_a_time_without_history_has_no_level(client):
    levels = query(client, since="2025-12-31T23:00Z", until="2026-01-01T01:00Z")["lines"]["flows"]["levels"]
    assert levels[:60] == [None] * 60 and all(levels[60:])


def test_whole_rows_are_never_sampled(client, monkeypatch):
    exact = query(client, by="proto"), query(client, **HOUR)
    monkeypatch.setattr(answer, "_SAMPLE", (1000, 1000))
    assert (query(client, by="proto"), query(client, **HOUR)) == exact


def test_a_thinned_time_is_sampled_further_unless_every_row_is_asked_for(tmp_path, monkeypatch):
    with exploring(record(tmp_path, made_up(100_000, 7200), at_a_time=2, seconds=600, max_size="1MB")) as client:
        monkeypatch.setattr(answer, "_SAMPLE", (10_000, 1e9))
        quick, slow = query(client, by="proto"), query(client, by="proto", every_row=1)
        assert quick["estimated"] and slow["estimated"]
        assert counts(quick) != counts(slow) == pytest.approx(counts(quick), rel=0.1)
        assert "Count every row" in client.get("explore?since=2026-01-01").text


def test_what_would_take_too_long_is_a_marked_estimate_or_is_refused(client, monkeypatch):
    monkeypatch.setattr(answer, "_SAMPLING_SECONDS", answer.MOST_SECONDS)
    monkeypatch.setattr(answer, "_SAMPLE", (5000, 1e9))
    found = query(client, by="proto")
    assert found["estimated"] and found["total"] == pytest.approx(25_000, rel=0.1)
    monkeypatch.setattr(answer, "MOST_SECONDS", 0)
    refused = client.get("api/v1/query?by=proto&every_row=1")
    assert refused.status_code == 503 and "which is the limit" in refused.json()["error"]


@pytest.mark.parametrize("given", [{"by": "srcPort,rtt", "top": 500}, {"by": "srcIP,copy", "weight": "bytes"}, {}])
def test_groups_that_are_too_many_to_hold_are_counted_exactly(client, monkeypatch, given):
    at_once = query(client, **given)
    monkeypatch.setattr(reader, "_BATCH_ROWS", 1)
    monkeypatch.setattr(counting, "_HELD_VALUES", 3000)
    assert query(client, **given) == at_once and not at_once["estimated"]


def test_patterns_are_exact_where_the_sample_has_missed_their_items(client, monkeypatch):
    usual = query(client, **HOUR)["patterns"]
    monkeypatch.setattr(counting.Counting, "_draft", lambda _, __, encoding: Catalog(no_values()[:0], encoding))
    assert query(client, **HOUR)["patterns"] == usual


def test_a_usual_level_from_a_thin_sample_is_marked_and_is_not_zero(client, monkeypatch):
    monkeypatch.setattr(answer, "_SIDE_SAMPLE", (40, 1e9))
    found = query(client, **HOUR)
    usual = found["lines"]["flows"]["usual"]
    assert (found["estimated"], found["usual_estimated"], usual["low"]) == (False, True, 0)
    assert usual["middle"] == pytest.approx(20_000 / 7200, rel=0.5)
    assert "usually <b>≈" in client.get("explore", params=HOUR).text and found["last_week_estimated"]
    exact = query(client, every_row=1, **HOUR)
    assert not exact["usual_estimated"] and not exact["last_week_estimated"]


def test_each_step_has_as_many_stamped_files(tmp_path):
    flows = made_up(3000, 6 * 3600).with_columns(pl.col("time") // 120 * 120)
    with exploring(record(tmp_path, flows, seconds=7200)) as client:
        assert query(client, until=START + 6 * 3600)["step_seconds"] == 360


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"where": "cpy=1"}, "did you mean copy"),
        ({"where": "nobody"}, "no address, port or name"),
        ({"where": "x" * 2001}, "2,000 characters"),
        ({"where": "port=" + ",".join(map(str, range(101)))}, "200 values"),
        ({"by": ",".join("abcdefghi")}, "8 fields"),
        ({"top": "10001"}, "1 to 10,000"),
        ({"weight": "packets"}, "have no packets"),
        ({"since": "soon"}, "is not a time"),
        ({"since": "-1h", "until": "-2h"}, "before until"),
        ({"filter": "port=53"}, "not a parameter"),
    ],
)
def test_a_mistake_or_a_limit_is_named(client, given, message):
    api, page = client.get("api/v1/query", params=given), client.get("explore", params=given)
    assert (api.status_code, page.status_code) == (400, 400)
    assert message in api.json()["error"] and message in page.text


def test_text_stays_text(client):
    for where in ("", "the <farm>", '"><script>alert(1)</script>', f"copy='{TEXTS[2]}'"):
        html = client.get("explore", params={"where": where}).text
        assert "<farm>" not in html and "<b>ü" not in html and "<script>alert" not in html
    assert "&lt;b&gt;ü &amp; 名前&lt;/b&gt;" in html


def test_queries_that_wait_hold_up_no_scrape_and_too_many_are_refused(client, monkeypatch):
    go_on, real = threading.Event(), answer.Answering.answer
    monkeypatch.setattr(answer.Answering, "answer", lambda *args, **more: go_on.wait() and real(*args, **more))
    with ThreadPoolExecutor(routes.MOST_WAITING + 1) as pool:
        asked = [pool.submit(client.get, "api/v1/query?by=proto") for _ in range(routes.MOST_WAITING + 1)]
        try:
            assert next(as_completed(asked, 60)).result().status_code == 503
            assert "flowminer_history_size_bytes" in client.get("metrics").text
        finally:
            go_on.set()
    assert sorted(each.result().status_code for each in asked) == [200] * routes.MOST_WAITING + [503]
