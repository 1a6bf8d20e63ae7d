"""Random flows and baskets through the public API, against brute force."""

import random
from collections import Counter
from ipaddress import ip_address, ip_network
from itertools import combinations

import pytest

import flowminer
from tests.batch import naive

pytestmark = pytest.mark.usefixtures("small_blocks")

KINDS = ("maximal", "closed", "frequent", "longest")
ALGORITHMS = ("fpgrowth", "apriori")


def within(text, network):
    return bool(text) and ip_address(text) in ip_network(network)


FILTERS = {
    None: lambda row: True,
    "dstIP=10.1.0.0/17": lambda row: within(row["dstIP"], "10.1.0.0/17"),
    "srcIP!=2001:db8:1::/48": lambda row: not within(row["srcIP"], "2001:db8:1::/48"),
    "dstPort=53,80-100 proto!=udp": lambda row: row["dstPort"] in ("53", "80") and row["proto"] != "udp",
    "rtt=1-20": lambda row: bool(row["rtt"]) and 1 <= float(row["rtt"]) < 20,
}


def random_flows(rng, path):
    def skewed(*values):
        return rng.choices(values, [3.0**-place for place in range(len(values))])[0]

    def address():
        if rng.random() < 0.7:
            return f"10.{skewed(1, 2, rng.randrange(256))}.{skewed(0, 200, 3)}.{skewed(0, 7, rng.randrange(256))}"
        return str(ip_address(f"2001:db8:{skewed(1, 2)}:{skewed(0, 9)}::{skewed(1, rng.randrange(999))}"))

    cells = {
        "srcIP": address,
        "dstIP": address,
        "srcPort": lambda: skewed(rng.randrange(65536), 53),
        "dstPort": lambda: skewed(53, 443, 80, 0),
        "proto": lambda: skewed("tcp", "udp"),
        "rtt": lambda: skewed("1.0", "19.99", "20", "0", "0.05", f"{rng.uniform(0.1, 900):.2f}"),
        "bytes": lambda: skewed(rng.randrange(100), 0, rng.randrange(10**4)),
        "packets": lambda: rng.randrange(1, 9),
    }
    lines = [
        ",".join(["192.0.2.1", *("" if rng.random() < 0.1 else str(cell()) for cell in cells.values())])
        for _ in range(rng.choice([1, 5, 60, 150]))
    ]
    path.write_text("\n".join([",".join(["erspanip", *cells]), *lines]) + "\n")
    where = rng.choice([None, *FILTERS])
    options = {
        "exact": rng.random() < 0.3,
        "fields": rng.sample(naive.FIELDS, rng.choice([2, 4, 5, 7])),
        "weight": rng.choice(["flows", "bytes", "bytes", "packets"]),
    }
    return naive.counted(filter(FILTERS[where], naive.read_rows(path)), **options), options | {"where": where}


@pytest.mark.parametrize("seed", range(40))
def test_patterns_of_flows(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "flows.csv"
    (counts, total), options = random_flows(rng, path)
    support, max_length = rng.choice([0.05, 0.1, 0.2, 0.5, 1]), rng.choice([None, None, 1, 2, 3])
    patterns = naive.frequent(counts, total, support, max_length)
    for kind in KINDS:
        expected = naive.in_order(naive.of_kind(patterns, kind, options["exact"]))
        for algorithm in ALGORITHMS:
            found = flowminer.mine(path, support, kind, algorithm=algorithm, max_length=max_length, **options)
            assert (naive.listed(found), found.total) == (expected, total), (kind, algorithm)


@pytest.mark.parametrize("seed", range(100, 120))
def test_rules_of_flows(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "flows.csv"
    (counts, total), options = random_flows(rng, path)
    confidence, lift = rng.choice(["0", "0.5", "0.75", "1"]), rng.choice(["0", "1", "1.1"])
    expected = naive.rules(naive.frequent(counts, total, 0.2, 4), total, confidence, lift)
    found = list(flowminer.rules(path, 0.2, confidence, lift, max_length=4, algorithm=ALGORITHMS[seed % 2], **options))
    sides = [(tuple(rule.antecedent.items()), tuple(rule.consequent.items())) for rule in found]
    assert sides == sorted(expected, key=lambda pair: (-expected[pair][0], *map(naive.text, pair)))
    measures = [x for r in found for x in (r.count, r.support, r.confidence, r.lift, r.leverage, r.conviction)]
    assert measures == pytest.approx([x for pair in sides for x in expected[pair]])


@pytest.mark.parametrize("seed", range(10))
def test_patterns_of_baskets(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "baskets"
    items = ["1", "10", "9", "a", "ab", "B", "é", "x=y"]
    baskets = [[*rng.choices(items, k=rng.randrange(6)), f"rare{rng.randrange(999)}"] for _ in range(400)]
    path.write_text("".join(" ".join(basket) + "\n" for basket in baskets), "utf-8")
    rows = [sorted(("", item) for item in set(basket)) for basket in baskets]
    counts = Counter(part for row in rows for size in range(1, 8) for part in combinations(row, size))
    for kind in KINDS:
        patterns = naive.of_kind(naive.frequent(counts, 400, 0.02), kind)
        expected = [([item for _, item in pattern], count) for pattern, count in naive.in_order(patterns)]
        for source in (path, iter(baskets)):
            found = flowminer.mine(source, 0.02, kind, baskets=True, algorithm=ALGORITHMS[seed % 2])
            assert [(each.pattern, each.count) for each in found] == expected
