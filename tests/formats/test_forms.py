"""Flows that are not simply a row or an object on each line."""

import json

import polars as pl
import pytest

from flowminer import mine
from flowminer.errors import InputError
from flowminer.formats.frames import read_frame
from flowminer.formats.options import ReadOptions
from flowminer.formats.verdicts import MAX_LINE_BYTES
from tests.engine.driving import Live, replay
from tests.formats.reading import HEADER, LINES, ROWS, gather, ms, read
from tests.formats.test_exporters import CASES, fixture
from tests.formats.test_schema import EVERYTHING, named

TAGGED = [row | {"tags": [{"town": "Zürich"}]} for row in ROWS]
DOCUMENTS = {
    "list": ROWS,
    "records that hold lists": TAGGED,
    "list in an object": {"count": 2, "flows": TAGGED, "next": None},
    "search results": {"took": 1, "hits": {"hits": [{"_id": "a", "_source": row} for row in ROWS]}},
}


@pytest.mark.parametrize("name", DOCUMENTS)
@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_a_json_document(name, indent):
    text = json.dumps(DOCUMENTS[name], indent=indent, ensure_ascii=False)
    outcome = read(text, text.replace("\n", "\r\n"))
    assert (outcome.rows, outcome.rejected) == (ROWS * 2, {})


def test_indented_objects_or_a_list_that_ends_on_its_last_record():
    assert read(*(json.dumps(row, indent=1) for row in ROWS)).rows == ROWS
    assert read("[", json.dumps(ROWS[0]) + ",", json.dumps(ROWS[1]) + "]").rows == ROWS


def test_a_damaged_record_of_a_document_costs_only_itself():
    record = json.dumps(ROWS[0], indent=1)
    for size in range(record.index("10.0"), len(record) - 1):
        if not record[:size].rstrip().endswith(":"):  # or else the next record is its value
            outcome = read(record, record[:size], record)
            assert (outcome.rows, outcome.rejected) == ([ROWS[0]] * 2, {"bad_json": 1})


def test_a_document_that_is_cut_short_says_so():
    with pytest.raises(InputError, match="ends with JSON that is cut short"):
        read(json.dumps(ROWS, indent=1)[:-40])


@pytest.mark.parametrize(("wrap", "indent"), [(False, None), (True, None), (True, 1)])
def test_a_document_may_be_longer_than_a_line(tmp_path, wrap, indent):
    rows = [ROWS[0] | {"note": "x" * (MAX_LINE_BYTES // 10)}] * 50
    (tmp_path / "flows.json").write_text(json.dumps({"flows": rows} if wrap else rows, indent=indent))
    found = mine(tmp_path / "flows.json", min_count=1)
    assert ([pattern.count for pattern in found], found.rejected) == ([50], {})


def test_wrapped_records_may_gain_keys():
    first, second = {"srcIP": "::1", "dstPort": "1"}, {"srcIP": "::2", "rtt": "3", "site": "ams"}
    lines = (json.dumps({"host": "a", "data": {"flow": row}}) for row in (first, second))
    assert read(*lines, **named("site")).rows == [first, second]


@pytest.mark.parametrize("prefix", ["flows.", "iana:", "string "])
def test_prefixed_names(prefix):
    assert read(prefix + HEADER.replace(",", "," + prefix), *LINES).rows == ROWS


def test_a_prefix_counts_only_where_no_name_is_bare():
    assert read("src,dport,nat.src,nat.dst,nat.dport", "::1,1,::8,::9,9").rows == [{"srcIP": "::1", "dstPort": "1"}]


def test_structs_of_a_frame():
    assert gather(read_frame(pl.DataFrame([{"event": {"flow": row}} for row in ROWS]), ReadOptions())).rows == ROWS


def test_pairs_keep_their_text_and_count_what_is_no_record():
    lines = ['Mar 1 10:00:00 fw src=::1 dst=::2 site="Zürich \\"1\\"" dpt=1', "", "# src=::3 dst=::4", "restarted"]
    outcome = read(*lines, "dst=::2 src=::5 site=a=b", "src=what dst=::2", **named("site"))
    assert [(row["srcIP"], row["site"]) for row in outcome.rows] == [("::1", 'Zürich "1"'), ("::5", "a=b")]
    assert outcome.rejected == {"too_few_columns": 1, "bad_address": 1}


@pytest.mark.parametrize("written", [r"CORP\tom", r'"CORP\tom"', r'"CORP\\tom"'])
def test_a_backslash_in_a_pair_is_text(written):
    (row,) = read(f"user={written} src=::1 dst=::2", **named("user")).rows
    assert row["user"] == r"CORP\tom"


def test_a_title_with_a_filter_is_no_record():
    assert read("Filter: proto=tcp dport=443", HEADER, *LINES).rows == ROWS


@pytest.mark.parametrize("separator", [" ", ",", " | "])
def test_nfdump_with_a_format_of_the_users(separator):
    titles = "Date first seen (raw)     Duration  Proto  Src IP Addr:Port  Dst IP Addr:Port  In src MAC Addr  In Byte"
    rows = [
        "1772272800.000; 1d 00:00:00.500;TCP  ;10.0.0.1:40000;   10.0.1.1:443;02:00:00:00:00:01;   1.8 M;1.5;10.9.0.1",
        "1772359200.000;    00:00:00.000;ICMP6;2001:db8:1:2:3:4:5:6.0;::2.128.0;02:00:00:00:00:01;  13.2 G;0;0.0.0.0",
    ]
    outcome = read(f"{titles} C Latency  Router IP", *(row.replace(";", separator) for row in rows), **EVERYTHING)
    assert [" ".join(row.values()) for row in outcome.rows] == [
        "10.0.0.1 10.0.1.1 40000 443 tcp 10.9.0.1 1.5",
        "2001:db8:1:2:3:4:5:6 ::2 0 32768 ipv6-icmp",
    ]
    assert outcome.times == [ms("2026-03-01 10:00:00.5"), ms("2026-03-01 10:00:00")]
    assert outcome.numbers["bytes"] == [1_800_000, 13_200_000_000]


def test_the_default_text_of_argus_is_refused_with_the_remedy():
    with pytest.raises(InputError, match="ra -c ,"):
        read("   StartTime   Flgs  Proto    SrcAddr  Sport   Dir    DstAddr  Dport  TotPkts")


GROWING = {name: fixture(name) for name in list(CASES)[list(CASES).index("suricata.json") :]}
GROWING["list.json"] = (
    json.dumps(list(map(json.loads, GROWING["gcp_vpc.jsonl"].splitlines())), indent=9).encode() + b"\n"
)


@pytest.mark.parametrize("name", GROWING)
def test_every_command_reads_it(tmp_path, name):
    (tmp_path / name).write_bytes(GROWING[name])
    assert sum(pattern.count for pattern in mine(tmp_path / name, min_count=1, fields=["dstPort"])) == 2
    assert replay(tmp_path, {name: GROWING[name]})[1].flows == 2
    live, lines = Live(now=ms("2026-03-01 10:00:05") / 1000), GROWING[name].splitlines(keepends=True)
    for number, line in enumerate(lines):
        live.read(line, name)
        if number == len(lines) // 3:
            live.restart()
    assert (live.view.flows, sum(live.view.rejected.values()), live.view.refused_files) == (2, 0, {})
