import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import read_lines
from flowminer.projection.tally import Tally
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import SRC_IP, field_named
from flowminer.schema.filters import Filter
from flowminer.schema.names import Names
from flowminer.schema.patterns import percent
from flowminer.schema.table import KeyTable
from flowminer.schema.values import value_text
from tests.batch import naive


def flows_of(field, cells):
    data = "".join(f"{cell},192.0.2.1\n" for cell in cells)
    return read_lines(f"{field},erspanip\n{data}".encode(), Layout(), ReadOptions(), 0).flows


def texts(items):
    return [value_text(item, {}) for item in items.tolist() if item[0]]


@pytest.mark.parametrize(
    ("field", "cell", "items"),
    [
        ("srcIP", "10.2.9.255", ["10.2.9.255", "10.2.9.0/24", "10.2.0.0/16"]),
        ("dstIP", "0.0.0.0", ["0.0.0.0", "0.0.0.0/24", "0.0.0.0/16"]),
        ("dstIP", "2001:DB8:a:b::1", ["2001:db8:a:b::1", "2001:db8:a:b::/64", "2001:db8:a::/48"]),
        ("srcIP", "00:11:22:33:44:55", ["00:11:22:33:44:55"]),
        ("rtt", "0", ["0"]),
        ("rtt", "0.0002", ["0.0002-0.0005"]),
        ("rtt", "9.999", ["5-10"]),
        ("rtt", "10", ["10-20"]),
        ("rtt", "9000000000000", ["5000000000000-inf"]),
    ],
)
def test_a_value_yields_items_that_select_it(field, cell, items):
    flows, encoding = flows_of(field, [cell]), Encoding((field_named(field),))
    value = flows.values[flows.column(field_named(field))]
    assert [text for depth in range(3) for text in texts(encoding.items(value, depth))] == items
    assert all(Filter.of({field: item}).mask(flows)[0] for item in items)


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("dstIP=10.2.9.77/23", ["10.2.8.0", "10.2.9.255"], ["10.2.7.255", "10.2.10.0", "::a02:900", ""]),
        ("dstIP=0.0.0.0/0", ["255.255.255.255"], ["::1", ""]),
        ("dstIP=2001:db8::/120", ["2001:db8::ff"], ["2001:db8::100", "2001:db8:0:1::1"]),
        ("dstIP != 10.0.0.1, 10.0.0.2", ["10.0.0.3", ""], ["10.0.0.1", "10.0.0.2"]),
        ("dstPort=https,80-81", ["443", "80", "81"], ["79", "82"]),
        ("dstPort==80, erspanip=192.0.2.0/24", ["80"], ["81"]),
        ("rtt=10-20", ["10", "19.99"], ["9.99", "20", ""]),
        ("proto=UDP", ["17", "udp"], ["6"]),
    ],
)
def test_filters_on_flows(text, inside, outside):
    mask = Filter.parse(text).mask(flows_of(text.partition("=")[0].strip(" !"), inside + outside))
    assert mask.tolist() == [True] * len(inside) + [False] * len(outside)


@pytest.mark.parametrize(
    ("text", "covers"),
    [
        ("dstIP=10.2.0.0/16 srcPort=53", True),
        ("dstIP=10.2.9.1", False),
        ("dstPort=53", False),
        ("dstPort!=53", True),
        ("dstIP!=10.2.9.1", False),
        ("rtt=10-inf", True),
        ("rtt=15-inf", False),
    ],
)
def test_filters_on_patterns(text, covers):
    assert Filter.parse(text).covers({"dstIP": "10.2.9.0/24", "srcPort": "53", "rtt": "10-20"}) == covers


@pytest.mark.parametrize(
    "text",
    ["", "443", "dstPort=", "dstPort=70000", "dstPort=9-1", "dstIP=10.0.0.0/33", "rtt>5", "dstIP=\udcff"],
)
def test_bad_filters(text):
    with pytest.raises(ValueError, match=r"is not|needs|is empty"):
        Filter.parse(text)


def test_the_smallest_network_gives_the_name():
    names = Names({"10.2.0.0/16": "servers", "10.2.9.0/24": "resolvers", "10.2.9.1": "first", "2001:db8::/32": "lab"})
    asked = ["10.2.9.1", "10.2.9.2", "10.2.9.0/24", "10.2.0.0/16", "10.3.0.1", "2001:db8:1::/48"]
    assert [names.of(address) for address in asked] == ["first", "resolvers", "resolvers", "servers", None, "lab"]


def test_a_table_numbers_keys_as_they_first_come():
    keys = np.random.default_rng(0).integers(0, 20, (20_000, 3)).astype(np.uint64)
    table, numbers = KeyTable(), {(0, 0, 0): 0}
    assert table.add(keys).tolist() == [numbers.setdefault(tuple(key), len(numbers)) for key in keys.tolist()]
    assert table.keys.tolist() == list(map(list, numbers))
    assert not table.find(keys + np.uint64(20)).any()


@pytest.mark.parametrize("seed", range(5))
def test_a_tally_forgets_rare_items_and_no_frequent_one(seed):
    rng, error = random.Random(seed), Fraction(1, 50)
    cells = [".".join(str(int(rng.paretovariate(0.5)) % 256) for _ in range(4)) for _ in range(4000)]
    cells.sort(key=lambda cell: cell[: seed * 2])  # frequent items then come in bursts
    true = Counter(item for cell in cells for item in naive.values_of("srcIP", cell, exact=False))
    parts = [
        Tally.of(flows_of("srcIP", cells[at : at + 400]), Encoding((SRC_IP,)), error) for at in range(0, 4000, 400)
    ]
    tally = Tally.merged([Tally.merged(parts[:3], error), *parts[3:]], error)
    counted = dict(zip(texts(tally.items.keys), tally.items.counts.tolist(), strict=True))
    assert len(counted) < len(true) / 10 and 0 < tally.slack <= 4000 * error
    assert all(0 <= count - counted.get(item, 0) <= tally.slack for item, count in true.items())
    assert set(texts(tally.candidates(81))) >= {item for item, count in true.items() if count >= 81}


def test_a_share_never_rounds_to_all_or_nothing():
    shown = [percent(share) for share in (0, 0.0004, 0.012, 0.31, 0.999, 1)]
    assert shown == ["0%", "under 0.1%", "1.2%", "31%", "over 99%", "100%"]
