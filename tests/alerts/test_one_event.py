"""One event is one page, and no page hides a larger one."""

from datetime import datetime

import polars as pl
import pytest

from benchmarks.incidents import EPOCH, pages, replayed
from flowminer.synthetic.events import Flood, Outage, SlowProbe, SlowService
from flowminer.synthetic.network import Network

pytestmark = pytest.mark.slow

NETWORK = Network(11)
VICTIM = NETWORK.services[20].address
START, END = EPOCH + 900, EPOCH + 1200
TIME = pl.col("time")
DURING = TIME.is_between(START, END)


def traffic(*events, seconds=1500, rate=60):
    return NETWORK.flows(EPOCH, seconds, rate, events)


def test_severity_rises_with_the_incident_under_one_id():
    feed = replayed(traffic(Flood(START, END, VICTIM, load=0.1), Flood(START + 120, END, VICTIM, load=5)))
    lines = [line for line in feed if line["kind"] != "frequent"]
    assert [(line["status"], line["severity"]) for line in lines] == [
        ("firing", "warning"),
        ("firing", "critical"),
        ("resolved", "critical"),
    ]
    assert len({line["id"] for line in lines}) == 1
    assert datetime.fromisoformat(lines[-1]["ended"]).timestamp() == END


def test_a_storm_is_a_few_pages_and_does_not_hide_a_flood():
    small = [Flood(START + 4 * n, END + 200, f"172.{16 + n}.0.9", port=7000 + n, load=0.03) for n in range(55)]
    feed = replayed(traffic(*small, Flood(END + 60, END + 200, VICTIM, load=3), rate=100))
    found = pages(feed)
    assert len(found) <= 5
    assert (found[-1]["pattern"]["dstIP"], found[-1]["severity"]) == (VICTIM, "critical")
    assert found[-1]["at"] <= END + 100
    on_record = {line["pattern"].get("dstIP") for line in feed if line["kind"] == "surge"}
    assert len(on_record & {flood.target for flood in small}) >= 50


def test_both_sides_of_a_move_are_one_page():
    moved = DURING & (pl.col("dstIP") == NETWORK.services[1].address)
    (page,) = pages(replayed(traffic().with_columns(dstIP=pl.when(moved).then(pl.lit("10.77.0.9")).otherwise("dstIP"))))
    assert [entry["relation"] for entry in page["last"]["evidence"]["related"]] == ["moved"]


def test_a_move_to_several_places_is_named_by_the_side_that_has_all_of_it():
    gone = NETWORK.services[0].address
    places = pl.when(pl.col("srcPort") % 3 == 0).then(pl.lit("10.77.0.9")).otherwise(pl.lit("172.20.0.9"))
    flows = traffic().with_columns(dstIP=pl.when(DURING & (pl.col("dstIP") == gone)).then(places).otherwise("dstIP"))
    flows = flows.with_columns(dstPort=pl.when(dstIP="10.77.0.9").then(7).otherwise("dstPort"))
    (page,) = pages(replayed(flows))
    assert (page["kind"], page["pattern"]["dstIP"]) == ("drop", gone)


def test_a_flood_and_an_outage_that_only_coincide_are_two_pages():
    flows = traffic(Flood(START, END, VICTIM, load=0.1), Outage(START, END, NETWORK.services[1]))
    assert sorted(page["kind"] for page in pages(replayed(flows))) == ["drop", "surge"]


def test_a_flood_over_a_22_is_named_by_that_prefix():
    (page,) = pages(replayed(traffic(Flood(START, END, "10.2.132.0/22"))))
    assert page["pattern"]["dstIP"] == "10.2.132.0/22"


def test_a_prefix_is_a_named_network_if_that_fits():
    (page,) = pages(replayed(traffic(Flood(START, END, "10.2.132.0/22")), names={"10.2.128.0/20": "lab"}))
    assert page["pattern"]["dstIP"] == "10.2.128.0/20"


def test_a_much_worse_slowdown_inside_another_pages():
    probe, service = NETWORK.probes[0], NETWORK.services[0]
    flows = traffic(SlowProbe(START, END + 400, probe, factor=3), seconds=1900, rate=100)
    inner = TIME.is_between(END, END + 200) & (pl.col("erspanip") == probe) & (pl.col("dstIP") == service.address)
    outer, worse = pages(replayed(flows.with_columns(rtt=pl.when(inner).then(pl.col("rtt") * 40).otherwise("rtt"))))
    assert (outer["pattern"], worse["pattern"]["dstIP"]) == ({"erspanip": probe}, service.address)
    assert worse["until"] < outer["until"]


def test_the_end_of_a_chain_of_slow_calls_is_blamed():
    rows = traffic(rate=6)
    hops = [("10.9.1.1", "10.9.2.1", 30), ("10.9.2.1", "10.9.3.1", 20), ("10.9.3.1", "10.9.4.1", 5)]
    calls = [
        rows.gather_every(4, hop).with_columns(
            srcIP=pl.lit(client),
            dstIP=pl.lit(server),
            dstPort=pl.lit(8000, rows["dstPort"].dtype),
            rtt=rtt * (1 + pl.col("srcPort") % 10 / 20) + 400 * DURING,
        )
        for hop, (client, server, rtt) in enumerate(hops)
    ]
    (page,) = pages(replayed(pl.concat([traffic(), *calls]).sort("time")))
    assert page["pattern"]["dstIP"] == "10.9.4.1"


def test_a_few_grossly_slow_calls_page_whatever_their_share():
    rare = NETWORK.services[-1]
    flows = traffic(SlowService(START, END, rare, factor=100), rate=100)
    flows = flows.filter((pl.col("dstIP") != rare.address) | (pl.col("srcPort") % 10 == 0))
    assert (flows["dstIP"] == rare.address).mean() < 0.002
    (page,) = pages(replayed(flows))
    assert page["pattern"]["dstIP"] == rare.address


def mirrored(flows, delay):
    """One of two spines also sees each connection. A delay at the first shows there and at the probe before it."""
    first = pl.col("srcPort") % 2 == 0
    flows = flows.with_columns(pl.col("rtt") + delay * (first & DURING))
    spines = flows.with_columns(erspanip=pl.when(first).then(pl.lit("10.254.0.1")).otherwise(pl.lit("10.254.0.2")))
    return pl.concat([flows, spines]).sort("time")


def test_a_slow_spine_is_told_from_the_probes_before_it():
    (page,) = pages(replayed(mirrored(traffic(), delay=50)))
    assert page["pattern"] == {"erspanip": "10.254.0.1"}


def test_copies_of_a_connection_count_once():
    (page,) = pages(replayed(mirrored(traffic(Flood(START, END, VICTIM, port=9)), delay=0)))
    assert page["evidence"]["now"]["rate"] == pytest.approx(30, rel=0.02)


@pytest.mark.parametrize("settings", [{"window": "1h"}, {"window": "10s"}, {"window": "5m", "slide": "5s"}], ids=str)
def test_the_window_does_not_change_what_is_found(settings):
    flows = traffic(Flood(START + 600, START + 1800, VICTIM), seconds=3000, rate=20)
    (page,) = pages(replayed(flows, **settings))
    assert (page["pattern"]["dstIP"], page["at"] - START - 600) == (VICTIM, pytest.approx(30, abs=5))


def test_sensitivity_is_set_by_pattern_and_kind():
    quiet, gone = NETWORK.services[22].address, NETWORK.services[8]
    flows = traffic(
        *(Flood(START, END, host, port=port, load=0.025) for host, port in ((VICTIM, 9), (quiet, 7))),
        Outage(START, END, gone),
        rate=100,
    )

    def named(*entries):
        return {page["pattern"]["dstIP"] for page in pages(replayed(flows, sensitivity=list(entries)))}

    assert named({"match": f"dstIP={quiet}", "level": "low"}) == {VICTIM, gone.address}
    assert named({"kinds": "surge", "level": "low"}) == {gone.address}
    assert named({"match": f"dstIP={quiet}", "level": "normal"}, {"kinds": "surge", "level": "low"}) == {
        quiet,
        gone.address,
    }
