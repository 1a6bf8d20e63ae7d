import ipaddress

import polars as pl
import pytest

from flowminer.synthetic.events import Flood, Job, Outage, SilentProbe, SlowProbe, SlowService, Sweep
from flowminer.synthetic.network import Network

T = 1_767_225_600
NETWORK = Network(3)
WEB, SIX = NETWORK.services[0], NETWORK.services[6]
SPAN = (T + 63, T + 118)
EVENTS = [
    Flood(*SPAN, "10.2.9.0/24", 53, reflected=True),
    Flood(*SPAN, "10.2.9.7", replies=True),
    Flood(*SPAN, "2001:db8:2:9::/64"),
    Sweep(*SPAN, "10.1.3.7"),
    Job(*SPAN, WEB),
    SlowProbe(*SPAN, NETWORK.probes[1]),
    SlowService(*SPAN, SIX),
    Outage(*SPAN, SIX),
    SilentProbe(*SPAN, NETWORK.probes[2]),
]


def matching(flows, pattern):
    for field, value in pattern.items():
        if "/" in value:
            prefix = ipaddress.ip_network(value)
            flows = flows.filter([ipaddress.ip_address(address) in prefix for address in flows[field]])
        else:
            flows = flows.filter(pl.col(field).cast(pl.String) == value)
    return flows


def test_usual_traffic():
    flows = NETWORK.flows(T, 600, 100)
    assert flows.columns == ["time", "srcIP", "srcPort", "dstIP", "dstPort", "rtt", "erspanip"]
    assert flows["time"].is_sorted() and flows["time"][0] >= T and flows["time"][-1] < T + 600
    assert len(flows) == pytest.approx(60_000, rel=0.03)
    assert set(flows["dstIP"]) == {service.address for service in NETWORK.services}
    assert (flows["srcIP"].str.contains(":") == flows["dstIP"].str.contains(":")).all()
    assert not any(ipaddress.ip_address(address).is_global for address in {*flows["srcIP"], *flows["dstIP"]})


def test_flows_depend_on_the_seed_and_not_on_how_time_is_cut():
    whole = NETWORK.flows(T, 180, 50, EVENTS)
    cuts = [(0, 0), (0, 64.5), (64.5, 0.5), (65, 115)]
    assert pl.concat(Network(3).flows(T + start, seconds, 50, EVENTS) for start, seconds in cuts).equals(whole)
    assert not Network(4).flows(T, 180, 50).equals(NETWORK.flows(T, 180, 50))


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: type(event).__name__)
def test_an_event_does_what_its_kind_and_cause_say_and_only_while_it_lasts(event):
    usual, changed = NETWORK.flows(T, 180, 100), NETWORK.flows(T, 180, 100, [event])
    during = pl.col("time").is_between(*SPAN, closed="left")
    assert changed.filter(~during).equals(usual.filter(~during))
    before, after = (matching(flows.filter(during), event.cause) for flows in (usual, changed))
    if event.kind == "surge":
        assert len(after) - len(before) == pytest.approx(55 * 100 * event.load, rel=0.05)
    elif event.kind == "slow":
        assert after["rtt"].median() == pytest.approx(before["rtt"].median() * event.factor, rel=0.01)
    else:
        assert len(after) == 0 and len(changed) == len(usual) - len(before) < len(usual)


def test_a_flood_never_repeats_a_source_and_its_replies_mirror_it():
    flows = NETWORK.flows(T, 180, 2000, [EVENTS[1]])
    flood, replies = flows.filter(dstIP="10.2.9.7"), flows.filter(srcIP="10.2.9.7", srcPort=443)
    assert flood["srcIP"].n_unique() == len(flood) > 50_000
    assert set(flood["srcIP"]) == set(replies["dstIP"])
