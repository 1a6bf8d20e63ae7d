"""Bytes and packets, sampling, long flows, extra fields and fixed limits."""

import numpy as np
import polars as pl
import pytest

from benchmarks.incidents import EPOCH, pages, replayed
from flowminer.synthetic.network import Network

pytestmark = pytest.mark.slow

NETWORK = Network(11)
VICTIM = NETWORK.services[20].address
START, END = EPOCH + 900, EPOCH + 1200
TIME = pl.col("time")
DURING = TIME.is_between(START, END)


def traffic(seconds=1500):
    """About 50 flows, 250 packets and 200 kB a second."""
    flows = NETWORK.flows(EPOCH, seconds, 50).drop("rtt")
    packets = np.minimum(1 + np.random.default_rng(0).pareto(1.5, len(flows)) * 2, 500).astype(int)
    return flows.with_columns(packets=packets, bytes=packets * 800, duration_ms=0)


def with_rows(flows, times, **columns):
    """More rows, which are like the first ones but for `columns`."""
    values = {name: pl.lit(value) for name, value in columns.items()}
    extra = flows.head(len(times)).with_columns(time=pl.Series(times, dtype=pl.Float64), **values)
    return pl.concat([flows, extra], how="vertical_relaxed").sort("time")


@pytest.mark.parametrize(
    ("measure", "packets", "size", "told"), [("bytes", 1000, 1400, "Mbit/s"), ("packets", 2000, 40, "kpps")]
)
def test_a_few_heavy_flows_are_one_page_in_the_measure_that_shows_them(measure, packets, size, told):
    flows = with_rows(
        traffic(), np.arange(START, END, 1.0), dstIP=VICTIM, dstPort=9, packets=packets, bytes=packets * size
    )
    (page,) = pages(replayed(flows))
    assert (page["measure"], page["pattern"]["dstIP"], page["reason"]) == (measure, VICTIM, "recovered")
    assert told in page["summary"] and f"--weight {measure}" in page["evidence"]["command"]
    assert page["evidence"]["now"]["bps"] == pytest.approx(8 * packets * size, rel=0.05)


def test_a_service_whose_flows_go_on_empty_is_a_drop_in_bytes():
    service = NETWORK.services[0].address
    empty = DURING & (pl.col("dstIP") == service)
    (page,) = pages(replayed(traffic().with_columns(bytes=pl.when(empty).then(60).otherwise("bytes"))))
    assert (page["kind"], page["measure"], page["pattern"]["dstIP"]) == ("drop", "bytes", service)


def test_a_change_of_sampling_rate_pages_nobody():
    changed = (TIME > START) & (pl.col("erspanip") == NETWORK.probes[0])
    flows = traffic(2400).filter(~changed | (pl.col("srcPort") % 8 == 0))
    assert pages(replayed(flows.with_columns(sampling_rate=pl.when(changed).then(8000).otherwise(1000)))) == []


def test_a_day_long_stream_that_is_reported_at_its_end_counts_at_its_own_rate():
    hours = 22 * 3600
    flows = with_rows(traffic(), [START], dstIP=VICTIM, bytes=6000 * hours, packets=6 * hours, duration_ms=1000 * hours)
    feed = replayed(flows, weight="bytes", min_support=0.2)
    assert pages(feed) == []
    assert all(line["pattern"].get("dstIP") != VICTIM for line in feed)


def test_senders_that_a_router_reports_every_two_minutes_are_one_page_at_their_true_rate():
    times = np.concatenate([at + np.arange(3000) / 1000 for at in range(START, START + 1200, 120)])
    flows = with_rows(traffic(2800), times, dstIP=VICTIM, dstPort=9, packets=100, bytes=120_000, duration_ms=120_000)
    (page,) = pages(replayed(flows))
    assert (page["pattern"]["dstIP"], page["reason"]) == (VICTIM, "recovered")
    assert page["evidence"]["now"]["bps"] == pytest.approx(8 * 3000 * 1000, rel=0.1)


def test_an_extra_field_enters_a_pattern_only_where_it_narrows_it():
    flows = traffic().with_columns(action=pl.lit("ACCEPT"), vlan=pl.col("srcPort") % 3, inIf=pl.col("dstPort") % 7)
    flood = with_rows(flows, np.arange(START, END, 0.05), dstIP=VICTIM, dstPort=9, inIf=2)
    (page,) = pages(replayed(flood))
    assert page["pattern"] == {"dstIP": VICTIM, "dstPort": "9"}
    rejected = DURING & (pl.col("dstPort") == NETWORK.services[0].port)
    (page,) = pages(replayed(flows.with_columns(action=pl.when(rejected).then(pl.lit("REJECT")).otherwise("action"))))
    assert "action" in page["pattern"]


def test_a_named_column_of_long_text_is_judged_and_can_be_muted():
    tenant = "Zweckverband Müllverwertung, «Süd» 第二"
    flows = traffic().with_columns(
        pl.when(pl.col("srcPort") % 5 == 0).then(pl.lit(tenant)).otherwise(pl.lit("b")).alias("Tenant name")
    )
    flows = flows.filter(~DURING | (pl.col("Tenant name") != tenant))
    (page,) = pages(replayed(flows, fields="+Tenant name"))
    assert (page["kind"], page["pattern"]) == ("drop", {"Tenant name": tenant})
    (page,) = pages(replayed(flows, mute=[{"match": {"Tenant name": tenant}}]))
    assert "muted" in page


@pytest.mark.parametrize("limit", ["5Mbps", "0.5kpps", "15flows/s"])
def test_a_fixed_limit_pages_for_each_host_with_no_learning(limit):
    flows = traffic(400)
    for host in ("10.2.200.1", "10.2.200.2"):
        flows = with_rows(flows, np.arange(EPOCH + 60, EPOCH + 200, 0.05), dstIP=host, packets=50, bytes=50_000)
    feed = replayed(
        flows, watch=[{"match": "dstIP=10.2.0.0/16", "per": "dstIP", "above": limit, "severity": "critical"}]
    )
    lines = [(line["pattern"], line["status"]) for line in feed if line["severity"] == "critical"]
    assert lines == [({"dstIP": f"10.2.200.{n}"}, status) for status in ("firing", "resolved") for n in (1, 2)]
