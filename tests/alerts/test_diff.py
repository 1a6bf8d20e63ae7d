import json
import subprocess
import sys

import polars as pl
import pytest

import flowminer
from flowminer.synthetic.events import Flood, Outage, SlowProbe
from flowminer.synthetic.network import Network

NETWORK = Network(2)
GONE, PROBE = NETWORK.services[4], NETWORK.probes[1]
BEFORE = NETWORK.flows(0, 600, 200)
AFTER = NETWORK.flows(600, 120, 200, [Flood(600, 720, "10.2.99.7"), SlowProbe(600, 720, PROBE), Outage(600, 720, GONE)])


def test_each_change_is_named_once_with_exact_counts():
    surge, slow, drop = flowminer.diff(BEFORE, AFTER)
    assert (surge.kind, surge.pattern["dstIP"], surge.count, surge.count_before) == ("surge", "10.2.99.7", 12_000, 0)
    assert (slow.kind, slow.pattern["erspanip"]) == ("slow", PROBE)
    assert (drop.kind, drop.pattern["dstIP"], drop.count) == ("drop", GONE.address, 0)
    assert drop.count_before == len(BEFORE.filter(pl.col("dstIP") == GONE.address))


@pytest.mark.parametrize("rate", [20, 200, 2000])
def test_the_same_mix_at_any_load_is_no_change(rate):
    changes = flowminer.diff(BEFORE, NETWORK.flows(600, 120, rate))
    assert (len(changes), changes.to_polars().height) == (0, 0)


def test_the_order_of_rows_does_not_matter():
    shuffled = (side.sample(fraction=1, shuffle=True, seed=1) for side in (BEFORE, AFTER))
    assert list(flowminer.diff(*shuffled)) == list(flowminer.diff(BEFORE, AFTER))


def test_rows_that_repeat_keep_their_weight():
    def side(count):
        return pl.DataFrame({"dstIP": ["10.0.0.1"] * 200_000 + ["10.0.1.1"] * count, "dstPort": 443})

    (change,) = flowminer.diff(side(1000), side(50_000))
    assert (change.kind, change.pattern["dstIP"], change.count) == ("surge", "10.0.1.1", 50_000)


def test_an_empty_side_is_refused():
    with pytest.raises(flowminer.InputError, match="AFTER has no flows"):
        flowminer.diff(BEFORE, AFTER.head(0))


@pytest.mark.slow
def test_the_command_prints_sentences_or_json(tmp_path):
    BEFORE.drop("time").write_csv(tmp_path / "before.csv")
    AFTER.drop("time").write_csv(tmp_path / "after.csv")
    command = [sys.executable, "-m", "flowminer", "diff", "before.csv", "after.csv"]
    text, lines = (subprocess.check_output(command + more, cwd=tmp_path, text=True) for more in ([], ["--json"]))
    assert text.startswith("surge: dstIP=10.2.99.7") and "3 changes between" in text
    assert [json.loads(line)["kind"] for line in lines.splitlines()] == ["surge", "slow", "drop"]


def viewers(stalls):
    """A table with no flow column. `stalls` gives the slow ones among 10,000 of each site and device."""
    slow = {(site, device): 100 for site in "abcdef" for device in ("phone", "tv")} | stalls
    rows = [(*cell, rtt, flows) for cell, count in slow.items() for rtt, flows in ((100, count), (10, 10_000 - count))]
    return pl.DataFrame(rows, schema=["site", "device", "rtt", "flows"], orient="row")


@pytest.mark.parametrize(
    ("stalls", "named"),
    [
        ({("a", "tv"): 200}, {"site": "a", "device": "tv"}),
        ({("a", "tv"): 4000, ("a", "phone"): 400}, {"site": "a"}),
    ],
)
def test_top_names_what_changed_even_if_it_would_not_page_and_all_of_it(stalls, named):
    first, *_ = flowminer.diff(viewers({}), viewers(stalls), fields="site,device,rtt", top=3)
    assert (first.kind, first.pattern) == ("slow", named)
