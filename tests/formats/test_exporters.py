import random
from itertools import pairwise
from pathlib import Path

import pytest

from flowminer.formats.layout import Learned
from flowminer.formats.options import ReadOptions
from tests.formats.reading import ms, read, read_pieces

FIXTURES = Path(__file__).parent / "fixtures"
TCP = {"srcIP": "10.0.0.1", "srcPort": "40000", "dstIP": "10.0.1.1", "dstPort": "443", "proto": "tcp"}
UDP = {"srcIP": "10.0.0.2", "srcPort": "5353", "dstIP": "10.0.1.1", "dstPort": "53", "proto": "udp"}
ICMP = {"srcPort": "0", "dstPort": "771", "proto": "icmp"}
IPV6 = {"srcIP": "2001:db8::1", "dstIP": "2001:db8::2"}
PROBE = {"erspanip": "10.9.0.1"}

# Each fixture holds the same two flows, but for these differences.
CASES = {
    "nfdump_long.csv": ("nfdump", "ms", PROBE | {"rtt": "0.3"}, ICMP),
    "nfdump_short.csv": ("nfdump", None, {}, ICMP),
    "zeek.log": ("zeek", None, {}, {}),
    "zeek.jsonl": ("zeek", None, {}, {}),
    "aws_vpc.log": ("aws-vpc", None, {}, {}),
    "silk.txt": ("silk", None, {}, {}),
    "argus.csv": ("argus", "s", {"rtt": "0.0125"}, {}),
    "pmacct.csv": ("pmacct", None, PROBE, PROBE),
    "pmacct.jsonl": ("pmacct", None, PROBE, PROBE),
    "goflow2.jsonl": ("goflow2", None, PROBE, PROBE),
    "tshark.csv": ("tshark", "s", {"rtt": "0.0125"}, {}),
    "tstat.log": ("tstat", "ms", {"rtt": "12.5", "proto": None}, {"proto": None}),
    "nprobe.flows": ("nprobe", "ms", PROBE | {"rtt": "12.5"}, PROBE | IPV6),
    "ipfix.jsonl": ("ipfix", None, PROBE, PROBE | IPV6),
    "ntopng.csv": ("ntopng", None, PROBE, PROBE),
    "nfstream.csv": ("nfstream", None, {}, {}),
    "firewall_nat.csv": ("generic", None, {}, {}),
    "firewall_date.csv": ("generic", None, {}, {}),
    "nested.jsonl": ("generic", None, {}, {}),
    "suricata.json": ("suricata", None, {}, {}),
    "fortigate.log": ("fortigate", None, {}, {}),
    "zeek_stream.jsonl": ("zeek", "s", {}, {}),
    "goflow2_text.log": ("goflow2", None, PROBE, PROBE),
    "netobserv.jsonl": ("netobserv", "ns", PROBE | {"rtt": "12500000"}, PROBE),
    "goflow2_v1.json": ("goflow2", None, PROBE, PROBE),
    "gcp_vpc.jsonl": ("gcp-vpc", "ms", {"rtt": "12"}, {"rtt": "0.25"}),
    "ipfixcol2.jsonl": ("ipfix", None, {}, {}),
    "ipfixprobe.csv": ("ipfixprobe", None, {}, {}),
    "ntopng_clickhouse.csv": ("ntopng", "us", PROBE | {"rtt": "12500"}, IPV6),
    "akvorado.csv": ("akvorado", None, PROBE, PROBE),
    "nfdump.jsonl": ("nfdump", "ms", PROBE | {"rtt": "12.5"}, IPV6),
    "nfdump_line.txt": ("nfdump", None, {}, IPV6),
    "pmacct_history.csv": ("pmacct", None, {}, {}),
}


def fixture(name):
    return (FIXTURES / name).read_bytes()


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.iterdir()))
def test_exporter(name):
    dialect, unit, first, second = CASES[name]
    outcome = read(fixture(name), weight="bytes")
    assert outcome.rows == [{key: value for key, value in row.items() if value} for row in (TCP | first, UDP | second)]
    assert outcome.times == [ms("2026-03-01 10:00:02"), ms("2026-03-01 10:00:01")]
    assert (outcome.numbers["bytes"], outcome.numbers["flows"]) == ([1500, 84], [1, 1])
    assert (outcome.layout.dialect, outcome.layout.rtt_unit, outcome.rejected) == (dialect, unit, {})
    if dialect != "tshark":
        assert read(fixture(name), weight="packets").numbers["packets"] == [10, 1]

    restored = Learned(outcome.layout.header, outcome.layout.calendar).under(ReadOptions())
    assert restored == outcome.layout
    assert restored.plan == outcome.layout.plan


def test_files_of_every_kind_joined_into_one():
    joined = read(b"".join(map(fixture, CASES)))
    assert joined.rows == [row for name in CASES for row in read(fixture(name)).rows]


@pytest.mark.parametrize("name", ["argus.csv", "tshark.csv", "tstat.log", "nprobe.flows"])
def test_rtt_is_converted_to_the_unit_asked_for(name):
    outcome = read(fixture(name), rtt_unit="us")
    assert (outcome.rows[0]["rtt"], outcome.layout.rtt_unit) == ("12500", "us")


def test_mapping_spells_columns_as_the_file_does():
    assert read(fixture("zeek.log")).layout.mapping["time"] == "ts + duration"
    mapping = read(fixture("nprobe.flows")).layout.mapping
    assert mapping["srcIP"] == "IPV4_SRC_ADDR or IPV6_SRC_ADDR"
    assert mapping["rtt"] == "CLIENT_NW_LATENCY_MS + SERVER_NW_LATENCY_MS"


def test_the_zero_address_stays_where_the_other_version_has_none():
    assert read("ipv4_src_addr,ipv6_src_addr,l4_dst_port", "0.0.0.0,::,67", ",::,547").rows == [
        {"srcIP": "0.0.0.0", "dstPort": "67"},
        {"srcIP": "::", "dstPort": "547"},
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flows"),
    [
        ("exporters/argus_ra.csv", 226),
        ("exporters/aws_vpc.log", 2),
        ("exporters/aws_vpc_nodata.log", 0),
        ("exporters/goflow2.jsonl", 100),
        ("exporters/nfdump_1.7.1.csv", 1000),
        ("exporters/nfdump_1.7.5.csv", 1000),
        ("exporters/pmacct.csv", 3074),
        ("exporters/silk_rwcut.txt", 9),
        ("exporters/tshark.csv", 2995),
        ("exporters/tstat.log", 22),
        ("exporters/zeek_conn.jsonl", 2),
        ("exporters/zeek_conn.log", 92),
        ("traffic/argus_day.csv", 10968),
        ("traffic/backbone.csv", 100_000),
        ("traffic/video_rtt.csv", 17361),
    ],
)
def test_real_file_whole_and_in_random_pieces(shared, name, flows):
    lines = [line + b"\n" for line in (shared / "data" / name).read_bytes().splitlines()]
    whole = read_pieces([b"".join(lines)])
    assert (len(whole.rows), whole.rejected) == (flows, {})
    cuts = [0, *sorted(random.Random(1).choices(range(len(lines)), k=30)), len(lines)]
    assert read_pieces([b"".join(lines[start:stop]) for start, stop in pairwise(cuts)]) == whole


def test_both_forms_of_nfdump_give_the_same_flows(shared):
    old, new = (read_pieces([(shared / f"data/exporters/nfdump_1.7.{n}.csv").read_bytes()]).rows for n in (1, 5))
    assert [{key: row[key] for key in TCP if key in row} for row in old] == new
