import pytest

from flowminer.schema.fields import KNOWN
from tests.formats.reading import read

TSHARK = "ip.src ip.dst ipv6.src ipv6.dst ip.proto ipv6.nxt tcp.srcport udp.srcport tcp.flags"


@pytest.mark.parametrize(
    ("header", "row", "proto"),
    [
        ("SrcAddr,DstAddr,Proto,Sport,Dport", "icmp,0x0008,0x4d00", "icmp"),
        ("SrcAddr,DstAddr,Proto,Sport,Dport", "ipv6-icmp,128,0", "ipv6-icmp"),
        ("SrcAddr,DstAddr,Proto,Sport,Dport", "esp,,0x20200100", "esp"),
        ("id.orig_h,id.resp_h,proto,id.orig_p,id.resp_p", "icmp,8,0", "icmp"),
        ("id.orig_h,id.resp_h,proto,id.orig_p,id.resp_p,ip_proto", "unknown_transport,0,0,50", "esp"),
        ("sa,da,pr,sp,dp", "ESP,8224,256", "esp"),
        ("srcIP,dstIP,proto", "unknown_transport", "unknown_transport"),
        ("srcIP,dstIP,proto", "IPv6 Hop-by-Hop Option", "ipv6 hop-by-hop option"),
    ],
)
def test_a_protocol_with_no_ports(header, row, proto):
    outcome = read(header, f"::1,::2,{row}")
    assert (outcome.rows, outcome.rejected) == ([{"srcIP": "::1", "dstIP": "::2", "proto": proto}], {})


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1.0.0.1,2.0.0.1 1.0.0.2,2.0.0.2 - - 47,17 - - 53 -", "2.0.0.1 2.0.0.2 53 udp"),
        ("1.0.0.1 1.0.0.2 ::1 ::2 47 6 80 - 0x0002", "::1 ::2 80 tcp SYN"),
        ("2.0.0.1 2.0.0.2 ::1 ::2 6 47 80 - -", "2.0.0.1 2.0.0.2 80 tcp"),
        ("2.0.0.1 2.0.0.2 ::1 ::2 6 17 80 4789 -", "2.0.0.1 2.0.0.2 80 tcp"),
        ("1.0.0.1,2.0.0.1 1.0.0.2,2.0.0.2 - - 17,17 - - 4789,53 -", "2.0.0.1 2.0.0.2 53 udp"),
        ("1.0.0.1,2.0.0.1 1.0.0.2,2.0.0.2 - - 17,1 - - 4789 -", "2.0.0.1 2.0.0.2 icmp"),
        ("3.0.0.1,2.0.0.1 2.0.0.1,2.0.0.2 - - 1,6 - 80 - 0x0002", "3.0.0.1 2.0.0.1 icmp"),
        ("1.0.0.1,3.0.0.1,2.0.0.1 1.0.0.2,2.0.0.1,2.0.0.2 - - 47,1,17 - - 53 -", "3.0.0.1 2.0.0.1 icmp"),
        ("1.0.0.1 1.0.0.2 ::3,::1 ::1,::2 47 58,17 - 53 -", "::3 ::1 ipv6-icmp"),
        ("3.0.0.1,1.0.0.1 1.0.0.1,1.0.0.2 ::1 ::2 1,41 6 80 - -", "3.0.0.1 1.0.0.1 icmp"),
    ],
)
def test_a_row_of_several_packets_gives_one(row, expected):
    (flow,) = read(TSHARK.replace(" ", "\t"), row.replace("-", "").replace(" ", "\t"), fields=KNOWN).rows
    assert " ".join(flow.values()) == expected


def test_the_packet_that_netfilter_quotes_is_left_out():
    line = "Mar 1 10:00:00 gw kernel: IN=eth0 OUT= SRC=10.0.0.9 DST=10.0.0.1 PROTO=ICMP TYPE=3 CODE=3 "
    rows = read(line + "[SRC=10.0.0.1 DST=10.0.0.2 PROTO=UDP SPT=40000 DPT=53 ]").rows
    assert rows == [{"srcIP": "10.0.0.9", "dstIP": "10.0.0.1", "proto": "icmp"}]
