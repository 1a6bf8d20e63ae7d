"""Incidents, through `replay` with default settings unless a test says otherwise."""

import shlex
import subprocess
import sys

import polars as pl
import pytest

from benchmarks import office
from benchmarks.incidents import EPOCH, OFFICE, SITE, pages, replayed, score
from flowminer.batch.replay import LocalReplay
from flowminer.config import load
from flowminer.synthetic.events import Flood, Job, Outage, SlowProbe, SlowService
from flowminer.synthetic.network import Network

pytestmark = pytest.mark.slow

NETWORK = Network(11)
VICTIM = NETWORK.services[20].address
START, END = EPOCH + 900, EPOCH + 1200


def traffic(*events, seconds=1500, rate=60):
    return NETWORK.flows(EPOCH, seconds, rate, events)


def incident_lines(feed):
    return [alert for alert in feed if alert["kind"] != "frequent"]


@pytest.mark.parametrize("name", SITE)
def test_each_incident_is_one_page_that_names_its_cause(name):
    flows, truths = SITE[name](5, 40)
    result = score(pages(replayed(flows)), truths)
    assert (result.missed, [page["summary"] for page in result.false]) == ([], [])
    assert len(result.delays) == len(truths)


def test_in_an_office_busy_hosts_page_nobody_but_a_scan_does():
    flows = office.office_flows(4, EPOCH, 3 * 3600, replies=True)
    assert flows.group_by("srcIP", pl.col("time") // 60).len()["len"].max() > 300
    assert pages(replayed(flows)) == []
    flows, truths = OFFICE["office_scan"](4, 0, hours=2)
    result = score(pages(replayed(flows)), truths)
    assert (len(result.delays), result.false) == (1, [])


def test_a_surge_and_its_replies_are_one_page():
    (page,) = pages(replayed(traffic(Flood(START, END, VICTIM, replies=True))))
    assert (page["pattern"]["dstIP"], page["pattern"]["dstPort"]) == (VICTIM, "443")
    (related,) = page["evidence"]["related"]
    assert (related["relation"], related["pattern"]["srcIP"]) == ("replies", VICTIM)


def test_a_victim_that_slows_is_in_the_floods_evidence():
    service = NETWORK.services[2]
    events = Flood(START, END, service.address, port=9), SlowService(START + 30, END, service)
    firing, resolved = incident_lines(replayed(traffic(*events)))
    assert firing["kind"] == "surge"
    assert [(entry["kind"], entry["pattern"]["dstIP"]) for entry in resolved["evidence"]["related"]] == [
        ("slow", service.address)
    ]


def test_six_columns_with_no_time_find_a_flood_and_a_slow_probe():
    events = Flood(START, START + 150, VICTIM), SlowProbe(START + 400, START + 550, NETWORK.probes[1])
    flood, slow = pages(replayed(traffic(*events, seconds=1650, rate=200).drop("time")))
    assert (flood["kind"], flood["pattern"]["dstIP"], flood["reason"]) == ("surge", VICTIM, "recovered")
    assert (slow["kind"], slow["pattern"]["erspanip"], slow["reason"]) == ("slow", NETWORK.probes[1], "recovered")
    assert flood["evidence"]["now"]["rate"] is None


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_the_rtt_unit_does_not_matter(factor):
    flows = traffic(SlowProbe(START, END, NETWORK.probes[0], factor=3))
    (page,) = pages(replayed(flows.with_columns(pl.col("rtt") * factor)))
    assert (page["pattern"]["erspanip"], page["at"]) == (NETWORK.probes[0], START + 30)


def test_a_far_newcomer_is_not_slow():
    flows = traffic()
    moved = (pl.col("time") > START) & (pl.int_range(pl.len()) % 120 == 0)
    far = {"dstIP": pl.lit("203.0.113.9"), "rtt": pl.lit(900.0)}
    assert (
        pages(replayed(flows.with_columns(pl.when(moved).then(v).otherwise(k).alias(k) for k, v in far.items()))) == []
    )


def test_more_and_less_of_everything_are_one_page_each():
    loads = [(EPOCH, 900, 40), (START, 300, 160), (END, 600, 40), (END + 600, 300, 8), (END + 900, 300, 40)]
    found = pages(replayed(pl.concat(NETWORK.flows(*load) for load in loads)))
    assert [(page["kind"], page["pattern"], page["reason"]) for page in found] == [
        ("surge", {}, "recovered"),
        ("drop", {}, "recovered"),
    ]


def test_nothing_pages_while_the_baseline_is_learned():
    assert pages(replayed(traffic(Flood(EPOCH + 300, EPOCH + 420, VICTIM), seconds=800))) == []


def test_a_lasting_change_is_accepted_and_its_end_is_no_drop():
    (page,) = pages(replayed(traffic(Flood(START, START + 1500, VICTIM), seconds=2800, rate=30), accept_after="10m"))
    assert (page["reason"], page["until"] - page["at"]) == ("accepted", 600)


@pytest.mark.parametrize(
    "event",
    [Flood(START, START + 5400, VICTIM), SlowProbe(START, START + 5400, NETWORK.probes[0])],
    ids=["surge", "slow"],
)
def test_a_long_incident_is_not_learned_and_its_end_pages_nobody(event):
    (page,) = pages(replayed(traffic(event, seconds=7000, rate=15)))
    assert page["reason"] == "recovered"
    assert event.end < page["until"] < event.end + 240


def test_severity_follows_the_share_of_flows():
    severities = [pages(replayed(traffic(Flood(START, END, VICTIM, load=load))))[0]["severity"] for load in (0.2, 1)]
    assert severities == ["warning", "critical"]


def test_sensitivity_moves_the_least_change():
    flows = traffic(Flood(START, END, VICTIM, port=9, load=0.025))
    assert [len(pages(replayed(flows, sensitivity=level))) for level in ("low", "normal")] == [0, 1]


def test_the_evidence_of_a_flood(tmp_path):
    flows, path = traffic(Flood(START, END, VICTIM, port=9)), tmp_path / "my flows.csv"
    flows.write_csv(path)
    config = load(None, {"paths": [str(path)], "names": {VICTIM: "shop"}})
    firing, resolved = incident_lines(LocalReplay(config).alerts())
    evidence = firing["evidence"]
    flood = flows.filter(pl.col("dstPort") == 9, pl.col("time") < START + 30)
    assert firing["count"] == evidence["fields"]["srcIP"]["distinct"] == len(flood) == 900
    assert firing["summary"].startswith(f"dstIP={VICTIM} (shop) dstPort=9")
    assert firing["summary"].endswith("(usually 0%), from 900 sources")
    assert (evidence["onset"], evidence["now"]["rate"], evidence["usual"]["rate"]) == ("2026-01-01T00:15:00Z", 30, 0)
    assert {row["srcIP"] for row in evidence["samples"]} <= set(flood["srcIP"])
    assert evidence["tcpdump"].startswith(f"(dst host {VICTIM} and dst port 9) or ")
    assert resolved["evidence"].keys() == evidence.keys()
    assert resolved["evidence"]["fields"]["srcIP"]["distinct"] > 900, "the culprits outlast the flood"
    dug = subprocess.run([sys.executable, "-m", *shlex.split(evidence["command"])], capture_output=True, text=True)
    assert "of 900 flows" in dug.stdout


def test_the_evidence_of_a_drop_describes_what_is_missing():
    service = NETWORK.services[1]
    (page,) = pages(replayed(traffic(Outage(START, END, service))))
    assert page["evidence"]["now"]["share"] == 0
    assert page["evidence"]["usual"]["share"] == pytest.approx(service.share, rel=0.2)
    assert {row["dstIP"] for row in page["evidence"]["samples"]} == {service.address}


def test_a_job_every_five_minutes_is_within_its_own_range():
    jobs = [Job(at, at + 40, NETWORK.services[15]) for at in range(EPOCH + 100, EPOCH + 2400, 300)]
    assert pages(replayed(traffic(*jobs, seconds=2400))) == []


@pytest.mark.parametrize(("name", "most"), [("video_rtt.csv", 0), ("argus_day.csv", 1), ("epa_day.csv.gz", 1)])
def test_real_traffic_is_quiet(shared, name, most):
    assert len(pages(LocalReplay(load(None, {"paths": [str(shared / "data/traffic" / name)]})).alerts())) <= most


def test_a_short_baseline_does_not_make_steady_traffic_look_bursty():
    (page,) = pages(replayed(traffic(Flood(EPOCH + 250, EPOCH + 370, VICTIM), seconds=600), learning="4m"))
    assert page["at"] == EPOCH + 280


def test_an_office_with_no_time_column_is_quiet_too():
    flows = office.office_flows(7, EPOCH, 16 * 3600, replies=True).drop("time")
    assert len(flows) > 200_000
    assert pages(replayed(flows)) == []
