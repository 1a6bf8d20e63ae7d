"""The known fields and the measures in each dialect, and columns that the user names."""

import json

import pytest

from flowminer.schema.fields import DEFAULT, KNOWN, field_named
from tests.formats.reading import ms, read
from tests.formats.test_exporters import CASES, fixture

EVERYTHING = {"fields": KNOWN, "all_numbers": True}
ROUTED = {"tcpFlags": "SYN+ACK", "inIf": "3", "outIf": "4", "vlan": "7", "srcAS": "64500", "dstAS": "64501"}
ROW = "10.0.0.1,10.0.0.2,18,3,4,7,64500,64501"


def named(*names):
    return {"fields": (*DEFAULT, *map(field_named, names))}


def record(header, row):
    return json.dumps(dict(zip(header.split(","), row.split(","), strict=True)))


@pytest.mark.parametrize(
    ("dialect", "header", "row", "expected"),
    [
        ("nfdump", "sa,da,flg,in,out,svln,sas,das", ROW.replace("18", "...A..S."), ROUTED),
        (
            "nfdump",
            "srcAddr,dstAddr,flags,input,output,srcVlan,srcAS,dstAS,firstSeen,pfAction",
            f"{ROW},1772359200,block",
            ROUTED | {"action": "block"},
        ),
        (
            "pmacct",
            "SRC_IP,DST_IP,TCP_FLAGS,IN_IFACE,OUT_IFACE,VLAN,SRC_AS,DST_AS,PEER_SRC_IP,CLASS",
            f"{ROW},,HTTP",
            ROUTED | {"app": "HTTP"},
        ),
        ("pmacct", "ip_src,ip_dst,tcp_flags,iface_in,iface_out,vlan_in,as_src,as_dst", ROW, ROUTED),
        (
            "goflow2",
            "src_addr,dst_addr,tcp_flags,in_if,out_if,vlan_id,src_as,dst_as,sampler_address",
            f"{ROW},",
            ROUTED,
        ),
        (
            "nprobe",
            "IPV4_SRC_ADDR,IPV4_DST_ADDR,TCP_FLAGS,INPUT_SNMP,OUTPUT_SNMP,SRC_VLAN,SRC_AS,DST_AS,L7_PROTO_NAME",
            f"{ROW},TLS",
            ROUTED | {"app": "TLS"},
        ),
        (
            "ipfix",
            "sourceIPv4Address,destinationIPv4Address,tcpControlBits,ingressInterface,egressInterface,vlanId,"
            "bgpSourceAsNumber,bgpDestinationAsNumber",
            ROW,
            ROUTED,
        ),
        ("ntopng", "cli_ip,srv_ip,src2dst_tcp_flags,input_snmp,output_snmp,vlan_id,cli_asn,srv_asn", ROW, ROUTED),
        (
            "silk",
            "sIP,dIP,pro,flags,in,out",
            "::1,::2,6, S  A   ,3,4",
            {"tcpFlags": "SYN+ACK", "inIf": "3", "outIf": "4"},
        ),
        (
            "argus",
            "SrcAddr,DstAddr,Dur,Flgs,sVid,sAS,dAS",
            "::1,::2,1, e s ,7,1,2",
            {"vlan": "7", "srcAS": "1", "dstAS": "2"},
        ),
        (
            "tshark",
            "ip.src,ip.dst,frame.len,tcp.flags,vlan.id",
            "::1,::2,60,0x0002,7",
            {"tcpFlags": "SYN", "vlan": "7"},
        ),
        ("zeek", "id.orig_h,id.resp_h,service,vlan", "::1,::2,dns,-", {"app": "dns"}),
        ("aws-vpc", "srcaddr,dstaddr,vpc-id,action,tcp-flags", "::1,::2,v,REJECT,0", {"action": "REJECT"}),
        (
            "generic",
            "SrcAddr,DstAddr,SrcK8S_Namespace,DstK8S_Namespace,SrcK8S_OwnerName,DstK8S_OwnerName",
            "::1,::2,a,b,c,d",
            {"srcNamespace": "a", "dstNamespace": "b", "srcWorkload": "c", "dstWorkload": "d"},
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_known_fields(dialect, header, row, expected):
    for outcome in (read(header, row, **EVERYTHING), read(record(header, row), **EVERYTHING)):
        assert outcome.layout.dialect == dialect
        assert {name: text for name, text in outcome.rows[0].items() if field_named(name) not in DEFAULT} == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("suricata.json", {"tcpFlags": "SYN+ACK", "vlan": "7", "app": "tls"}),
        ("fortigate.log", {"action": "close", "app": "Web Browser", "inIf": "port1", "outIf": "port2"}),
        ("netobserv.jsonl", {"tcpFlags": "SYN+ACK"}),
        ("gcp_vpc.jsonl", {"srcAS": "64500", "dstNamespace": "shop", "dstWorkload": "cart"}),
        ("akvorado.csv", {"inIf": "Gi0/1", "outIf": "Gi0/2"}),
    ],
)
def test_known_fields_of_a_fixture(name, expected):
    row = read(fixture(name), **EVERYTHING).rows[0]
    assert {name: text for name, text in row.items() if field_named(name) not in DEFAULT} == expected


def test_hubble_says_the_protocol_and_flags_with_keys():
    def flow(l4, **more):
        addresses = {"source": "10.0.0.1", "destination": "10.0.0.2"}
        own = {
            "time": "2026-03-01T10:00:02Z",
            "ethernet": {"source": "02:00:00:00:00:01", "destination": "02:00:00:00:00:02"},
        }
        return json.dumps({"flow": own | {"IP": addresses, "l4": l4} | more, "time": "2026-03-01T10:00:09Z"})

    pod = {"namespace": "shop", "workloads": [{"name": "cart", "kind": "Deployment"}]}
    outcome = read(
        flow({"ICMPv4": {"type": 8}}),
        flow({"TCP": {"source_port": 1, "destination_port": 2, "flags": {"SYN": True, "ACK": True}}}, source=pod),
        json.dumps({"lost_events": {"num_events_lost": 3}, "time": "2026-03-01T10:00:09Z"}),
        flow({"UDP": {"source_port": 3, "destination_port": 4}}, verdict="DROPPED"),
        **EVERYTHING,
    )
    hosts, source = {"srcIP": "10.0.0.1", "dstIP": "10.0.0.2"}, {"srcNamespace": "shop", "srcWorkload": "cart"}
    assert outcome.rows == [
        hosts | {"proto": "icmp"},
        hosts | source | {"proto": "tcp", "srcPort": "1", "dstPort": "2", "tcpFlags": "SYN+ACK"},
        hosts | {"proto": "udp", "srcPort": "3", "dstPort": "4", "action": "DROPPED"},
    ]
    assert (outcome.times, outcome.rejected) == ([ms("2026-03-01 10:00:02")] * 3, {})


def test_each_row_has_its_own_rate_and_count_of_flows():
    lines = "src_addr,sampler_address,sampling_rate,flows,bytes", "::1,::8,1000,1,1500", "::2,::9,1,9000,1500"
    numbers = read(*lines, **EVERYTHING).numbers
    assert (numbers["bytes"], numbers["flows"]) == ([1_500_000, 1500], [1, 9000])


def test_of_two_keys_for_a_field_the_one_that_is_not_zero_counts():
    lines = (record("src_addr,dst_addr,vlan_id,src_vlan", f"::1,::2,{cells}") for cells in ("0,7", "8,0", "0,0"))
    assert [row["vlan"] for row in read(*lines, **EVERYTHING).rows] == ["7", "8", "0"]


@pytest.mark.parametrize("name", CASES)
def test_reading_everything_changes_no_flow_and_finds_the_duration(name):
    few, everything = read(fixture(name)), read(fixture(name), **EVERYTHING)
    assert [{key: row[key] for key in row if field_named(key) in DEFAULT} for row in everything.rows] == few.rows
    assert (everything.times, everything.numbers["bytes"]) == (few.times, [1500, 84])
    lacking = ("firewall_date.csv", "goflow2.jsonl", "ipfix.jsonl", "nested.jsonl", "pmacct.jsonl", "tshark.csv")
    lacking += ("akvorado.csv", "goflow2_v1.json", "pmacct_history.csv")
    assert everything.numbers["duration"] == [0 if name in lacking else 2000, 0]


@pytest.mark.parametrize(
    ("header", "cells", "rate"),
    [
        ("src_addr,sampling_rate", "1000", 1000),
        ("src_addr,sampling_rate", "0", 5),
        ("src_addr,sampling_rate", "", 5),
        ("src_addr,sampling_rate", "4294967295", 5),
        ("SRC_IP,SAMPLING_RATE", "1", 1),
        ("SrcAddr,Sampling", "50", 50),
        ("sourceIPv6Address,samplingPacketInterval,samplingPacketSpace", "1,999", 1000),
        ("sourceIPv6Address,samplingPacketInterval,samplingPacketSpace", "10,990", 100),
        ("sourceIPv6Address,samplingPacketInterval", "64", 64),
    ],
)
def test_a_stated_rate_outranks_the_configured_one(header, cells, rate):
    numbers = read(f"dstPort,bytes,packets,{header}", f"53,100,2,::1,{cells}", sampling=5, **EVERYTHING).numbers
    assert [numbers[name] for name in ("flows", "bytes", "packets", "sampling")] == [
        [1],
        [100 * rate],
        [2 * rate],
        [rate],
    ]


def test_silk_gives_seconds_whatever_the_title_says():
    assert read("sIP|dIP|pro|bytes|dur+msec|", "::1|::2|6|9|8.201|", **EVERYTHING).numbers["duration"] == [8201]


def test_nprobe_has_multiplied_already():
    lines = "IPV4_SRC_ADDR|L4_DST_PORT|IN_BYTES|SAMPLING_INTERVAL", "10.0.0.1|53|500|5"
    assert read(*lines, weight="bytes").numbers["bytes"] == [500]
    assert read(*lines, weight="bytes", columns={"sampling_rate": "SAMPLING_INTERVAL"}).numbers["bytes"] == [2500]


@pytest.mark.parametrize("weight", ["flows", "bytes"])
def test_a_column_that_a_row_can_do_without_never_costs_it(weight):
    header = "start,end,srcIP,dstIP,bytes,packets,flows,sampling,tcp_flags,app"
    outcome = read(header, '01/02/2026,1772359200,::1,::2,9,many,some,often,??,"one', weight=weight, **EVERYTHING)
    assert (outcome.rows, outcome.rejected) == ([{"srcIP": "::1", "dstIP": "::2"}], {})
    assert outcome.numbers == {"flows": [1], "bytes": [9], "packets": [0], "sampling": [1], "duration": [0]}


def test_a_late_key_does_not_undo_what_the_dates_taught():
    first = record("time,srcIP,dstIP", "13/01/2026,::1,::2")
    assert len(read(first, record("time,srcIP,dstIP,app", "01/02/2026,::1,::2,dns"), **EVERYTHING).rows) == 2


def test_any_row_of_another_table_counts():
    lines = ["colour,size,source", "#f00,1,web", "total,,web", "#0f0,,", ",,", "# a comment", "size,2,colour", "+,,"]
    outcome = read(*lines, **named("colour"))
    assert [row["colour"] for row in outcome.rows] == ["#f00", "total", "#0f0", "size", "+"]
    assert (outcome.rejected, len(read(*lines, **named("size")).rows)) == ({}, 5)


def test_a_named_column_is_text_whatever_its_name_suggests():
    outcome = read("source,destination", "Oslo,Rome", **named("source", "destination"))
    assert outcome.rows == [{"source": "Oslo", "destination": "Rome"}]
    assert read("srcIP,site", "Oslo,a", **named("site")).rejected == {"bad_address": 1}


def test_an_accent_is_one_value_however_it_is_encoded():
    assert read("city", "Z\xfcrich", "Zu\u0308rich", **named("city")).rows == [{"city": "Z\xfcrich"}] * 2


def test_a_table_of_one_column_or_with_a_new_header():
    assert read("home town", "Oslo", "home town", "New York", **named("home town")).rows == [
        {"home town": town} for town in ("Oslo", "New York")
    ]
    assert read("城市,人口", "北京,1", "人口,城市", "2,上海", **named("城市")).rows == [
        {"城市": "北京"},
        {"城市": "上海"},
    ]


@pytest.mark.parametrize("title", ["site,ams", "Site,ams,,", "site"])
def test_a_title_that_names_a_column_gives_way_to_the_header(title):
    outcome = read(title, "srcIP,dstIP,site,note", "::1,::2,fra,", **named("site"))
    assert outcome.rows == [{"srcIP": "::1", "dstIP": "::2", "site": "fra"}]
