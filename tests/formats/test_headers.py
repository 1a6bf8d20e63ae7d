import json

import pytest

from flowminer.errors import InputError
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import read_lines
from tests.formats.reading import HEADER, LINES, ROWS, gather, read

CLEAN = "\n".join([HEADER, *LINES])
POSITIONS = {name: position for position, name in enumerate(HEADER.split(","), 1)}


def each_line(change):
    return "\n".join(change(line) for line in CLEAN.split("\n"))


SAVED = {
    "clean": CLEAN,
    "crlf": each_line(lambda line: line + "\r"),
    "bom": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "no-break spaces": CLEAN.replace(",", "\xa0,\xa0"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace("12.5", "12,5").replace("0.25", "0,25"),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"\r'),
    "quoted and spaced": each_line(lambda line: '"' + line.replace(",", ' ", " ') + '"'),
    "trailing delimiter": each_line(lambda line: line + ","),
    "trailing delimiter in rows": CLEAN.replace("0.1\n", "0.1,,\n"),
    "trailing delimiter in header": CLEAN.replace("erspanip", "erspanip,"),
    "index": f",{HEADER}\n0,{LINES[0]}\n1,{LINES[1]}",
    "numbered": f"#,{HEADER}\n1,{LINES[0]}\n#N/A,{LINES[1]}",
    "commented header": "# " + CLEAN,
    "words": CLEAN.replace(HEADER, "Source IP, Source Port,DEST_IP,dst-port,RTT (µs),ERSPAN IP"),
    "title": "Flows by source and destination,,,,,\nProbe:,10.9.0.1\n,,,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", '\n\n  \n,,,,,\n"",""\n'),
    "repeated header": f"{HEADER}\n{LINES[0]}\n\ufeff{HEADER}\r\n{HEADER.upper()}\n{LINES[1]}",
    "footers": CLEAN + "\nTotal,,,,12.75,\nGrand total: 2\n(2 rows)\n-----\n# done",
    "comments": CLEAN.replace("\n", f"\n# srcIP and dstIP are made up\n# columns: {HEADER}\n#{LINES[0]}\n"),
    "markdown": each_line(lambda line: f"| {line.replace(',', ' | ')} |").replace("\n", "\n|---|---|\n", 1),
    "legacy bytes": f"café,{HEADER}\nZürich,{LINES[0]}\né,{LINES[1]}".encode("cp1252"),
    "quotes in a note": f'note,{HEADER}\n"a, ""b"", c",{LINES[0]}\n5" disk,{LINES[1]}',
    "new order": f"{HEADER}\n{LINES[0]}\n" + "\n".join(";".join(line.split(",")[::-1]) for line in (HEADER, LINES[1])),
    "json": "\n".join(map(json.dumps, ROWS)),
    "json list": "[\n" + ",\r\n".join(map(json.dumps, ROWS)) + "\n]",
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_file_reads_as_the_clean_one(name):
    outcome = read(SAVED[name])
    assert (outcome.rows, outcome.rejected) == (ROWS, {})


@pytest.mark.parametrize(("name", "unit"), [("rtt", None), ("RTT (µs)", "us"), ("rtt_ms", "ms"), ("rtt [s]", "s")])
def test_unit_in_the_name(name, unit):
    assert read(CLEAN.replace("rtt", name)).layout.rtt_unit == unit


def test_a_json_key_may_first_appear_late():
    records = [{"srcIP": "10.0.0.1", "dstPort": 1}, {"dstPort": 2, "rtt": 3, "srcIP": None}, {"dstIP": "10.0.0.2"}]
    assert read(*map(json.dumps, records)).rows == [
        {"srcIP": "10.0.0.1", "dstPort": "1"},
        {"dstPort": "2", "rtt": "3"},
        {"dstIP": "10.0.0.2"},
    ]


def test_columns_by_name_outrank_the_usual_names():
    columns = {"srcIP": "Von", "dstIP": "srcIP", "rtt": "Wartezeit (ms)", "time": "wann", "erspanip": "absent"}
    outcome = read("von,srcIP,Wartezeit (ms),wann,end", "10.0.0.1,10.0.0.2,7,1772359200,1772359999", columns=columns)
    assert outcome.rows == [{"srcIP": "10.0.0.1", "dstIP": "10.0.0.2", "rtt": "7"}]
    assert (outcome.times, outcome.layout.rtt_unit) == ([1772359200000], "ms")


@pytest.mark.parametrize("above", [[], ["a,b,c,d,e,f"], [HEADER], ["Flows of 1 March", ""]])
@pytest.mark.parametrize("delimiter", ",\t ")
def test_columns_by_position(above, delimiter):
    lines = [line.replace(",", delimiter) for line in (*above, LINES[0], LINES[0][:20], LINES[1])]
    outcome = read(*lines, columns=POSITIONS)
    assert (outcome.rows, outcome.rejected, outcome.skipped) == (ROWS, {"too_few_columns": 1}, len(above))


def test_a_successor_keeps_the_header_until_it_has_its_own():
    options, layout = ReadOptions(), read(CLEAN).layout.inherited()
    batch = read_lines(f"{LINES[0]}\n".encode(), layout, options, 0)
    assert batch.layout is layout
    assert gather([batch]).rows == ROWS[:1]
    assert gather([read_lines(b"dstPort\tsrcIP\n1\t::1\n", layout, options, 0)]).rows == [
        {"dstPort": "1", "srcIP": "::1"}
    ]


@pytest.mark.parametrize(
    ("data", "seen"),
    [
        ("Staff\nname,age,city\nAda,36,London", "name, age, city"),
        ('{"level": "info", "message": "up"}', "level, message"),
        ("\n".join(LINES), "10.0.0.1, 40000"),
        ("nat_src_ip,pkt-dstaddr,dstPort\n10.0.0.1,10.0.0.2,53", "nat_src_ip"),
        (bytes(range(256)) * 4, "binary data"),
    ],
)
def test_no_flow_columns(data, seen):
    with pytest.raises(InputError, match=f"saw {seen}.*wanted .*srcIP, dstIP"):
        read(data)


def test_a_long_file_with_no_flow_columns_is_refused_before_its_end():
    with pytest.raises(InputError, match="saw name, age"):
        read_lines(b"name,age\n" + b"Ada,36\n" * 200, Layout(), ReadOptions(), 0)


@pytest.mark.parametrize("data", ["", "\n\n", "No matching flows", HEADER, "# nothing yet"])
def test_no_flows_is_no_error(data):
    outcome = read(data)
    assert (outcome.rows, outcome.rejected) == ([], {})


def test_too_many_columns():
    assert read(HEADER + ",x" * 4090, LINES[0] + ",1" * 4090).rows == ROWS[:1]
    with pytest.raises(InputError, match="limit is 4,096"):
        read(HEADER + ",x" * 4091)


def test_a_weight_needs_its_column():
    with pytest.raises(InputError, match="no bytes column"):
        read(HEADER, weight="bytes")


def test_sections_with_no_time_take_their_neighbours():
    data = f"{HEADER}\n{LINES[0]}\ntime,{HEADER}\n1772359200,{LINES[0]}\n1772359201,{LINES[0]}\n{HEADER}\n{LINES[1]}\n"
    flows = read_lines(data.encode(), Layout(), ReadOptions(), 0).flows
    assert flows.time.tolist() == [1772359200000] * 2 + [1772359201000] * 2
