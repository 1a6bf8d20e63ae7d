"""Programs that write flows beside, or among, the records of other logs."""

import json

import pytest

from flowminer import mine
from flowminer.errors import InputError
from tests.engine.driving import Live
from tests.formats.reading import read
from tests.formats.test_exporters import fixture
from tests.formats.test_schema import named

IDS, HOSTS = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p", "1772359200.5 C1 10.0.0.1 40000 10.0.1.1 53"
LOGS = {
    "dns": (f"{IDS} proto rtt query", f"{HOSTS} udp 0.01 example.org"),
    "conn": (f"{IDS} proto duration conn_state orig_ip_bytes", f"{HOSTS} udp - S0 84"),
    "packet_filter": ("ts node filter", "1772359200.0 zeek ip"),
    "files": (f"fuid {IDS} source duration total_bytes", f"F1 {HOSTS} HTTP 0.0 300"),
    "dhcp": ("ts uids client_addr server_addr duration", "1772359200.0 C2 10.0.0.9 10.0.0.8 0.1"),
    "weird": (f"{IDS} name notice", f"{HOSTS.replace('C1', '-')} truncated_header F"),
    "tunnel": (f"{IDS} tunnel_type", f"{HOSTS.replace('C1', '-')} Tunnel::HTTP"),
    "analyzer": (f"{IDS} analyzer_name", f"{HOSTS.replace('C1', '-')} VXLAN"),
    "signatures": ("ts uid src_addr src_port dst_addr dst_port note sig_id", f"{HOSTS} Sensitive_Signature shell"),
    "http": (f"{IDS} uri user_agent", f'{HOSTS} "/source destination'),
}
FLOW = {"srcIP": "10.0.0.1", "srcPort": "40000", "dstIP": "10.0.1.1", "dstPort": "53", "proto": "udp"}


def tsv(log, logs=LOGS):
    names, row = (text.replace(" ", "\t") for text in logs[log])
    return f"#separator \\x09\n#path\t{log}\n#fields\t{names}\n{row}\n#close\t2026-03-01-11-00-00\n"


def records(logs=LOGS, **more):
    for log, (names, row) in logs.items():
        record = {name: cell for name, cell in zip(names.split(), row.split(), strict=True) if cell != "-"}
        yield json.dumps({key: value.format(log) for key, value in more.items()} | record)


STREAMS = {
    "tsv": list(map(tsv, LOGS)),
    "json": list(records()),
    "json with its log's name": list(records(_path="{}")),
    "json with its file's name": list(records(path="/logs/{}.log")),
}


@pytest.mark.parametrize("form", STREAMS)
@pytest.mark.parametrize("step", [1, -1])
def test_only_conn_records_are_flows(form, step):
    outcome = read(*STREAMS[form][::step], weight="bytes")
    assert (outcome.rows, outcome.numbers["bytes"], outcome.other_logs, outcome.rejected) == ([FLOW], [84], 9, {})


@pytest.mark.parametrize(("name", "others"), [("suricata.json", 4), ("fortigate.log", 4), ("zeek_stream.jsonl", 5)])
def test_other_records_are_counted(name, others):
    assert read(fixture(name)).other_logs == others


def test_many_other_records_may_come_first():
    stats, *rest = fixture("suricata.json").splitlines()
    assert len(read(*[stats] * 150, *rest).rows) == 2


def test_a_folder_of_logs(tmp_path, caplog):
    for log in LOGS:
        (tmp_path / f"{log}.log").write_text(tsv(log))
    assert [pattern.count for pattern in mine(tmp_path, min_count=1, weight="bytes")] == [84]
    assert caplog.messages == ["skipped 9 records of other logs, which are no flows"]
    with pytest.raises(InputError, match="could read no flows\nskipped 1 records of other logs"):
        mine(tmp_path / "dns.log")


LOOKALIKES = {"traceroute": ("ts src dst proto", "1772359200.0 10.0.0.7 10.0.1.7 udp"), "open_conn": LOGS["conn"]}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("form", ["tsv", "json"])
def test_the_name_of_a_log_decides_and_can_be_asked_for(form, step):
    logs = dict([*LOOKALIKES.items(), ("conn", LOGS["conn"])][::step])
    stream = [tsv(log, logs) for log in logs] if form == "tsv" else list(records(logs, _path="{}"))
    for columns in ({}, named("conn_state")):
        outcome = read(*stream, **columns)
        assert (len(outcome.rows), outcome.other_logs, outcome.rejected) == (1, 2, {})
    assert [row["_path"] for row in read(*stream, **named("_path")).rows] == list(logs)


def test_the_name_of_a_log_lasts_through_pieces_and_restarts():
    live = Live()
    for line in (tsv("open_conn", LOOKALIKES) + tsv("conn") + tsv("traceroute", LOOKALIKES)).splitlines(keepends=True):
        live.read(line.encode())
        live.restart()
    assert (live.view.flows, live.view.other_logs, sum(live.view.rejected.values())) == (1, 2, 0)


def test_some_columns_of_conn_are_still_flows():
    assert read(f"{IDS} proto", f"{HOSTS} udp").rows == [FLOW]


def test_an_event_type_alone_makes_no_suricata():
    assert len(read('{"timestamp": 1772359200, "event_type": "deny", "src_ip": "::1", "dest_ip": "::2"}').rows) == 1


@pytest.mark.parametrize("form", ["tsv", "json"])
def test_naming_a_column_of_another_log_reads_it(form):
    assert [row.get("query") for row in read(*STREAMS[form], **named("query")).rows] == ["example.org", None]
    assert len(read(*STREAMS[form], **named("uid")).rows) == 1


def test_naming_the_column_that_tells_logs_apart_reads_them_all():
    rows = read(fixture("suricata.json"), **named("event_type")).rows
    assert [row["event_type"] for row in rows if "srcIP" in row] == ["tls", "alert", "flow", "dns", "flow"]
    assert len(read(fixture("suricata.json"), **named("flow_id")).rows) == 2


@pytest.mark.parametrize(("log", "flows"), [("conn_dmz", 1), ("conn-internal", 1), ("conn_long", 0)])
def test_a_site_may_split_its_conn_log(log, flows):
    assert len(read(tsv(log, {log: LOGS["conn"]})).rows) == flows
