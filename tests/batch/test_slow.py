import numpy as np
import polars as pl
import pytest

import flowminer
from tests.conftest import ROOT

RACK, SWITCH, SERVICE = pl.col("rack") == 5, pl.col("erspanip") == "192.0.2.2", pl.col("dstIP") == "10.2.3.4"


def network(rows=6000, services=30, seed=0):
    """Services differ in rtt by a factor of ten, and the racks' paths to them by a little."""
    rng = np.random.default_rng(seed)
    rack, host, service = (rng.integers(0, most, rows) for most in (12, 20, services))
    usual = np.geomspace(0.5, 5, services)[rng.permutation(services)][service] * rng.uniform(1, 1.4, 12)[rack]
    columns = {
        "srcIP": [f"10.1.{number}.{12 * own + 1}" for number, own in zip(rack, host, strict=True)],
        "srcPort": rng.integers(1024, 65536, rows),
        "dstIP": [f"10.2.{number % 5}.{number + 1}" for number in service],
        "dstPort": np.array([443, 80, 5432])[service % 3],
        "rtt": usual * rng.lognormal(0, 0.3, rows) * np.where(rng.random(rows) < 0.005, 30, 1),
        "erspanip": [f"192.0.2.{number % 4}" for number in rack],
    }
    return pl.DataFrame(columns | {"rack": rack})


def slowed(flows, which, factor):
    return flows.with_columns(rtt=pl.when(which).then(pl.col("rtt") * factor).otherwise("rtt"))


def with_replies(flows):
    turned = flows.rename({"srcIP": "dstIP", "dstIP": "srcIP", "srcPort": "dstPort", "dstPort": "srcPort"})
    return pl.concat([flows, turned.select(flows.columns)])


def patterns(flows, **options):
    return [group.pattern for group in flowminer.slow(flows, **options)]


def test_a_rack_is_named_in_a_six_column_file_with_its_exact_count(tmp_path):
    flows = slowed(network(50_000), RACK, 4).with_columns(rtt=pl.when(pl.col("srcPort") % 10 > 0).then("rtt"))
    flows.drop("rack").write_csv(tmp_path / "flows.csv")
    [group] = found = flowminer.slow(tmp_path / "flows.csv", rtt_unit="ms")
    rack = flows.filter(RACK)
    assert (group.pattern, group.count, group.support) == ({"srcIP": "10.1.5.0/24"}, len(rack), len(rack) / 50_000)
    assert group.rtt == pytest.approx(rack["rtt"].median(), rel=0.01) and group.factor == pytest.approx(4, rel=0.25)
    assert " ms, " in group.summary and found.measured == flows["rtt"].count()
    assert found.to_polars()["pattern"].to_list() == ["srcIP=10.1.5.0/24"]


@pytest.mark.parametrize(
    ("which", "factor", "pattern"),
    [
        (SWITCH, 3, {"erspanip": "192.0.2.2"}),
        (pl.col("srcIP") == "10.1.7.13", 20, {"srcIP": "10.1.7.13"}),
        (SERVICE, 60, {"dstIP": "10.2.3.4"}),
        (SERVICE & SWITCH, 10, {"dstIP": "10.2.3.4", "erspanip": "192.0.2.2"}),
        (pl.col("rack").is_in([4, 5]), 10, {"srcIP": "10.1.4.0/23"}),
    ],
)
def test_one_fault_is_one_group(which, factor, pattern):
    assert patterns(slowed(network(), which, factor)) == [pattern]


@pytest.mark.slow
@pytest.mark.parametrize(
    "variant",
    [
        lambda flows: flows,
        with_replies,
        lambda flows: with_replies(flows).drop("srcPort", "dstPort"),
        lambda flows: flows.with_columns((pl.col("rtt") / 2).floor()),
        lambda flows: flows.with_columns(flows=1000),
        lambda flows: flows.with_columns(
            dstIP=pl.format("11.{}.0.{}", pl.col("srcPort") // 256, pl.col("srcPort") % 256)
        ),
    ],
    ids=["plain", "replies", "no ports", "whole numbers", "weights", "each server once"],
)
def test_usual_differences_are_no_finding_and_hide_no_rack(variant):
    assert patterns(variant(network())) == []
    assert patterns(variant(slowed(network(), RACK, 30))) == [{"srcIP": "10.1.5.0/24"}]


@pytest.mark.slow
def test_the_group_that_loses_most_time_comes_first():
    flows = slowed(slowed(network(12_000), RACK, 4), pl.col("rack") == 9, 12)
    flows = slowed(flows, SERVICE & (pl.col("srcPort") < 12_000), 50)
    assert [(*group.pattern.values(), group.percentile) for group in flowminer.slow(flows)] == [
        ("10.1.9.0/24", 50),
        ("10.1.5.0/24", 50),
        ("10.2.3.4", 95),
    ]
    assert len(first := flowminer.slow(flows, top=1)) == 1 and first.is_cut_short


def test_a_part_of_a_slow_group_is_named_only_if_it_is_much_worse():
    delayed = network().with_columns(rtt=pl.col("rtt") + 20 * SWITCH)
    assert patterns(delayed) == [{"erspanip": "192.0.2.2"}]
    both = slowed(slowed(network(), SWITCH, 3), SWITCH & SERVICE, 40)
    assert patterns(both) == [{"dstIP": "10.2.3.4", "erspanip": "192.0.2.2"}, {"erspanip": "192.0.2.2"}]


def test_a_service_within_the_spread_of_services_is_only_the_nearest():
    flows = network().with_columns(rtt=pl.when(SERVICE).then(12).otherwise("rtt"))
    found = flowminer.slow(flows)
    assert not found and found.nearest.pattern == {"dstIP": "10.2.3.4"}
    assert patterns(slowed(network(services=4), SERVICE, 80)) == [{"dstIP": "10.2.3.4"}]


def test_a_server_on_the_internet_is_no_peer_of_local_ones():
    far = slowed(network(), SERVICE, 60).with_columns(dstIP=pl.col("dstIP").replace("10.2.3.4", "198.51.100.4"))
    assert patterns(far) == patterns(ROOT / "sample_flows/incident.csv") == []


def test_of_the_switches_that_mirror_a_connection_the_slow_one_is_named():
    flows = network().with_columns(spine=pl.format("192.0.2.10{}", pl.col("srcPort") % 4))
    flows = slowed(flows, pl.col("spine") == "192.0.2.101", 10)
    assert patterns(pl.concat([flows, flows.with_columns(erspanip="spine")])) == [{"erspanip": "192.0.2.101"}]


def test_fields_and_filters_and_a_table_with_no_addresses():
    flows = slowed(network(), RACK, 10)
    assert patterns(flows.select("rack", "rtt"), fields="rack") == [{"rack": "5"}]
    assert patterns(flows, where="srcIP!=10.1.5.0/24") == patterns(flows, fields="dstIP") == []


def test_a_large_input_is_sampled_and_still_counted_exactly(monkeypatch):
    monkeypatch.setattr("flowminer.batch.slow_search._SAMPLE_ROWS", 4000)
    monkeypatch.setattr("flowminer.detect.slow_cover._CONNECTIONS", 2000)
    flows = slowed(network(12_000), RACK, 10)
    assert [group.count for group in flowminer.slow(flows)] == [len(flows.filter(RACK))]


def test_too_little_is_no_finding_and_no_rtt_is_an_error():
    flows = network(100)
    for little in (flows.head(1), flows.with_columns(rtt=0), flows.with_columns(rtt=7)):
        assert patterns(little) == []
    assert flowminer.slow(flows, where="dstPort=1").total == 0
    with pytest.raises(flowminer.InputError, match="none of the 100 flows has an rtt"):
        flowminer.slow(flows.drop("rtt"))
