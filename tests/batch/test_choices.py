"""`then` and `without` give what filtering the whole answer, or the input, gives."""

import ipaddress
import random

import pytest

import flowminer
from flowminer.mining import limits
from tests.conftest import ROOT

FLOWS = ROOT / "sample_flows" / "six_columns.csv"
RANDOM = random.Random(1)
BASKETS = [RANDOM.sample(["a", "b", "c d", "e, f", "g", 7], 4) for _ in range(60)]


def within(address, network):
    return "." in address and ipaddress.ip_network(address).subnet_of(ipaddress.ip_network(network))


@pytest.mark.parametrize(
    ("given", "items"),
    [("c d", ["c d"]), ("b, a", ["a", "b"]), ('"e, f"', ["e, f"]), (["e, f", "a"], ["a", "e, f"]), (7, ["7"])],
)
def test_items_of_baskets(given, items):
    expected = [rule for rule in flowminer.rules(BASKETS, 0.05, 0.2) if rule.consequent == items]
    assert expected and list(flowminer.rules(BASKETS, 0.05, 0.2, then=given)) == expected
    rest = [[item for item in basket if str(item) not in items] for basket in BASKETS]
    assert list(flowminer.mine(BASKETS, 0.05, without=given)) == list(flowminer.mine(rest, 0.05))
    assert list(flowminer.rules(BASKETS, 0.05, 0.2, without=given)) == list(flowminer.rules(rest, 0.05, 0.2))


@pytest.mark.parametrize(
    ("given", "is_wanted"),
    [
        ("dstPort=443", lambda then: then == {"dstPort": "443"}),
        ({"dstPort": 443, "rtt": "2-5"}, lambda then: then == {"dstPort": "443", "rtt": "2-5"}),
        ("port=443 or rtt=2-5", lambda then: then in ({"dstPort": "443"}, {"srcPort": "443"}, {"rtt": "2-5"})),
        ("dstport", lambda then: list(then) == ["dstPort"]),
        (["rtt=1-5", "dstPort"], lambda then: list(then) == ["dstPort", "rtt"] and then["rtt"] in ("1-2", "2-5")),
        ("dstIP=10.2.1.0/24", lambda then: list(then) == ["dstIP"] and within(then["dstIP"], "10.2.1.0/24")),
    ],
)
def test_consequents_of_flows(given, is_wanted):
    expected = [rule for rule in flowminer.rules(FLOWS, 0.03, 0.3) if is_wanted(rule.consequent)]
    assert expected and list(flowminer.rules(FLOWS, 0.03, 0.3, then=given)) == expected


@pytest.mark.parametrize("algorithm", ["fpgrowth", "apriori"])
def test_items_left_out_of_flows(algorithm):
    def is_kept(pattern):
        return pattern.get("dstPort") != "443" and not within(pattern.get("dstIP", ""), "10.2.1.0/24")

    everything = flowminer.mine(FLOWS, 0.03, "frequent")
    found = flowminer.mine(FLOWS, 0.03, "frequent", without="dstPort=443 dstIP=10.2.1.0/24", algorithm=algorithm)
    assert list(found) == [each for each in everything if is_kept(each.pattern)] != list(everything)
    others = flowminer.mine(FLOWS, 0.03, fields="dstIP,srcPort,dstPort,erspanip")
    assert list(flowminer.mine(FLOWS, 0.03, without="srcIP,rtt", algorithm=algorithm)) == list(others)


def test_other_consequents_do_not_count_toward_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RULES_TRIED", 200)
    assert len(flowminer.rules(["abcdefgh"], then="a")) == 127


def test_names_that_match_nothing(caplog):
    assert not len(flowminer.rules(BASKETS, 0.05, 0, then="c  d"))
    assert "--then: no frequent item matches 'c  d'; did you mean 'c d'?" in caplog.text
    assert not len(flowminer.rules([], then="a", without="b"))
    for bad, cause in (("443", "not a field that is mined"), ("dstPort=x1", "--then: 'x1' is not"), ([], "needs an")):
        with pytest.raises(flowminer.UsageError, match=cause):
            flowminer.rules(FLOWS, then=bad)
