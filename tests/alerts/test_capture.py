"""The real tcpdump, on captures that are built here."""

import struct
import subprocess
from ipaddress import ip_address

import pytest

from flowminer.alerts.capture import tcpdump_filter
from flowminer.schema.filters import Filter

MAC = bytes.fromhex("020000000001")


def ip(source, destination, protocol, payload):
    """The ethertype, and the packet."""
    addresses = ip_address(source).packed + ip_address(destination).packed
    if ":" in source:
        return 0x86DD, struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + addresses + payload
    return 0x0800, struct.pack("!BxH4xBB2x", 0x45, 20 + len(payload), 64, protocol) + addresses + payload


def frame(packet, tagged=False):
    ethertype, data = packet
    return bytes(6) + MAC + struct.pack("!HH", 0x8100, 10) * tagged + struct.pack("!H", ethertype) + data


def words(first, second):
    """A transport header: two ports, or ICMP's type and code and a checksum."""
    return struct.pack("!HH16x", first, second)


PACKETS = {
    "dns": ip("192.0.2.10", "198.51.100.20", 17, words(53, 40000)),
    "dns next door": ip("192.0.2.10", "198.51.101.20", 17, words(53, 40000)),
    "query": ip("198.51.100.20", "192.0.2.10", 17, words(40000, 53)),
    "https": ip("192.0.2.11", "198.51.100.20", 6, words(40001, 443)),
    "unreachable": ip("198.51.100.21", "192.0.2.13", 1, words(0x0303, 7)),
    "ping": ip("198.51.100.21", "192.0.2.13", 1, words(0x0800, 7)),
    "esp": ip("192.0.2.14", "198.51.100.22", 50, words(1, 2)),
    "https6": ip("2001:db8:1::1", "2001:db8::2", 6, words(40001, 443)),
    "dns6": ip("2001:db8:2::1", "2001:db8::3", 17, words(53, 40000)),
    "ping6": ip("2001:db8:2::1", "2001:db8::3", 58, words(0x8000, 7)),
}
GRE_HEADERS = {
    "type I": struct.pack("!HH", 0, 0x88BE),
    "type II": struct.pack("!HH4xB7x", 0x1000, 0x88BE, 0x10),
    "type III": struct.pack("!HH4xB11x", 0x1000, 0x22EB, 0x20),
}
FRAMES = {
    (name, wrapping, tagged): frame(ip("203.0.113.1", "203.0.113.9", 47, header + inner)) if header else inner
    for name, packet in PACKETS.items()
    for tagged in (False, True)
    for inner in [frame(packet, tagged)]
    for wrapping, header in {"bare": b"", **GRE_HEADERS}.items()
}


@pytest.fixture
def matched(program, tmp_path):
    """Each frame's time is its place in the capture."""
    capture = tmp_path / "all.pcap"
    records = (struct.pack("<I4xII", place, len(data), len(data)) + data for place, data in enumerate(FRAMES.values()))
    capture.write_bytes(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1) + b"".join(records))

    def run(wanted):
        where = Filter.parse(wanted) if isinstance(wanted, str) else Filter.of(wanted)
        command = [program("tcpdump"), "-nqtt", "-r", capture, tcpdump_filter(where)]
        lines = subprocess.check_output(command, text=True).splitlines()
        return {list(FRAMES)[int(line.partition(".")[0])] for line in lines}

    return run


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ({"dstIP": "198.51.100.0/24", "srcPort": "53", "erspanip": "203.0.113.1"}, ["dns"]),
        ({"dstIP": "198.51.100.0/23", "proto": "udp"}, ["dns", "dns next door"]),
        ({"srcIP": "192.0.2.11"}, ["https"]),
        ({"dstIP": "198.51.100.7/24", "dstPort": "https", "proto": "TCP"}, ["https"]),
        ({"dstPort": "50-500", "proto": "17"}, ["query"]),
        ({"dstPort": "443"}, ["https", "https6"]),
        ({"dstIP": "192.0.2.13", "dstPort": "771"}, ["unreachable"]),
        ({"srcPort": "0", "dstPort": "2048", "proto": "icmp"}, ["ping"]),
        ({"dstIP": "192.0.2.13", "srcPort": "0"}, ["unreachable", "ping"]),
        ({"dstPort": "8", "proto": "icmp"}, ["unreachable", "ping"]),
        ({"proto": "esp"}, ["esp"]),
        ({"srcIP": "2001:db8:1::/48"}, ["https6"]),
        ({"dstIP": "2001:db8::3"}, ["dns6", "ping6"]),
        ({"dstPort": "32768", "proto": "ipv6-icmp"}, ["ping6"]),
        ("srcPort=53,54", ["dns", "dns next door", "dns6"]),
        ("port=53 host=198.51.100.20", ["dns", "query"]),
        ("dstIP=2001:db8::2,198.51.101.0/24", ["https6", "dns next door"]),
        ("proto=esp,tcp", ["esp", "https", "https6"]),
        ("proto=esp or dstIP=2001:db8::3 proto=udp", ["esp", "dns6"]),
        ("dstIP=198.51.100.20 dstPort!=443,400-500", ["dns"]),
        ("srcPort=53 dstIP!=198.51.101.0/24", ["dns", "dns6"]),
    ],
)
def test_the_filter_matches_the_pattern_in_every_wrapping_and_nothing_else(matched, pattern, names):
    assert matched(pattern) == {key for key in FRAMES if key[0] in names}


def test_a_probe_alone_stands_for_the_packets_that_it_sends(matched):
    assert matched({"erspanip": "203.0.113.1"}) == {key for key in FRAMES if key[1] != "bare"}


@pytest.mark.parametrize("pattern", [{}, {"app": "mail"}, {"srcIP": MAC.hex(":"), "proto": "llc"}])
def test_what_a_filter_cannot_say_leaves_it_wide(matched, pattern):
    assert matched(pattern) == set(FRAMES)
