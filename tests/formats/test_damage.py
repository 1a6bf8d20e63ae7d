import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import Reject, read_lines
from tests.formats.reading import HEADER, LINES, ROWS, read, read_pieces

GOOD = LINES[0]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (GOOD[:22], "too_few_columns"),
        (GOOD[14:], "too_few_columns"),
        (GOOD[:-2], "bad_address"),
        (GOOD + GOOD, "too_many_columns"),
        (GOOD + ",1" * 9000, "too_many_columns"),
        ('"' + GOOD, "bad_quote"),
        (GOOD.replace("10.9", '"10.9'), "bad_quote"),
        (GOOD.replace("443", '4"43'), "bad_port"),
        (GOOD.replace("443", "65536"), "bad_port"),
        (GOOD.replace("443", "44\0"), "bad_port"),
        (GOOD.replace("12.5", "-3"), "bad_rtt"),
        (GOOD.replace("12.5", "inf"), "bad_rtt"),
        (GOOD.replace("12.5", '"1,250"'), "ambiguous_comma"),
        (GOOD.replace("10.0.0.1", "#REF!"), "bad_address"),
        (GOOD.encode().replace(b"0.1.1", b"0.\xff.1"), "bad_address"),
        (b"\xff\xfe\x00", "too_few_columns"),
        (GOOD + " " * (1 << 20), "line_too_long"),
        (HEADER[:22], "too_few_columns"),
        (HEADER[2:], "bad_address"),
        ("10" + HEADER, "bad_address"),
        (GOOD[:12] + HEADER, "too_many_columns"),
        (HEADER + GOOD, "too_many_columns"),
        (HEADER.replace("dstIP", "ds\0\0P"), "bad_address"),
        ("the source and the destination are down", "too_few_columns"),
    ],
    ids=lambda value: repr(value[:50]),
)
def test_a_bad_line_costs_only_itself(line, reason):
    outcome = read(HEADER, LINES[0], line, LINES[1])
    assert (outcome.rows, outcome.rejected) == (ROWS, {reason: 1})


def test_a_torn_record_is_no_flow():
    record = json.dumps(ROWS[0] | {"tags": ["a", {"b": 1}], "more": {"c": "d"}})
    torn = [record[:size] for size in range(3, len(record))] + [record + record]
    outcome = read(record, *torn, record)
    assert (outcome.rows, outcome.rejected) == ([ROWS[0]] * 2, {"bad_json": len(torn)})


def test_a_note_of_several_lines_costs_no_neighbour():
    last = read(f"{HEADER},note", f'{LINES[0]},"one', 'two"', f"{LINES[1]},three")
    assert (last.rows, last.rejected.total()) == (ROWS, 1)
    first = read(f"note,{HEADER}", f"a,{LINES[0]}", '"one', f'two",{LINES[1]}', f"b,{LINES[0]}")
    assert (first.rows, first.rejected) == ([*ROWS, ROWS[0]], {"bad_quote": 1})


def test_rows_above_the_header_are_counted():
    assert read(GOOD, HEADER, GOOD).rejected == {"no_header": 1}


def test_bad_measures():
    lines = ["1772359200,::1,1,1,200", "soon,::1,2,5", ",::1,3,5", "1772359200,::1,4,-5", "1772359200,::1,5,"]
    outcome = read("time,srcIP,dstPort,bytes", *lines, '1772359200,::1,6,"1,200"', weight="bytes")
    assert outcome.rejected == {"too_many_columns": 1, "bad_time": 2, "bad_weight": 1}
    assert outcome.numbers["bytes"] == [0, 1200]


def test_examples_are_few_short_and_printable():
    data = f"title\n{HEADER}\n{GOOD}\n\x1b[2Jboom\n".encode() + (b"x" * 5000 + b"\n") * 50
    examples = read_lines(data, Layout(), ReadOptions(), 0).examples
    assert examples[0] == Reject(4, "too_few_columns", "\\x1b[2Jboom")
    assert [example.line for example in examples] == [4, 5, 6, 7, 8]
    assert len(examples[1].text) < 200


def test_more_lines_than_one_table_holds():
    outcome = read_pieces([b"srcPort,dstPort\n" + b"1,2\n\n" * 5000 + b"\n" * 300_000 + b"3,4\n"])
    assert (len(outcome.rows), outcome.rows[-1]) == (5001, {"srcPort": "3", "dstPort": "4"})


FORMS = {
    "plain": (",".join, True),
    "quoted": (lambda cells: ",".join(f'"{cell}"' for cell in cells), True),
    "spaces": (" ".join, True),
    "json": (lambda cells: json.dumps(dict(zip(["time", *HEADER.split(",")], cells, strict=True))), False),
}


def damaged(line, chance):
    at = chance.randrange(len(line))
    junk = chance.choice([b'"', b'""', b",", b"\0", b"\r", b"\\", b"{", b"[", b" ", chance.randbytes(5)])
    changes = [line[:at], line[at:], line[:at] + line, line[:at] + junk + line[at:], line[:at] + junk + line[at + 1 :]]
    return chance.choice(changes).replace(b"\n", b"")


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(10))
def test_damage_never_loses_an_undamaged_neighbour(form, seed):
    chance, (write, has_header) = random.Random(seed), FORMS[form]
    lines, intact = [write(["time", *HEADER.split(",")]).encode()] * has_header, []
    for number in range(400):
        row = chance.choice(ROWS) | {"srcPort": str(number)}
        line = write([chance.choice(["2026-03-01T10:00:00Z", "1772359200.5"]), *row.values()]).encode()
        if number and chance.random() < 0.5:
            line = damaged(line, chance)
        else:
            intact.append(row)
        lines.append(line)
    remaining = iter(read(*lines).rows)
    assert all(row in remaining for row in intact)


def test_threads_share_a_layout():
    layout = read(HEADER).layout
    blocks = ["".join(f"10.0.{n}.1,{port},::1,1,1,::2\n" for port in range(5000)).encode() for n in range(8)]

    def values(block):
        flows = read_lines(block, layout, ReadOptions(), 0).flows
        return flows.values[flows.codes].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(values, blocks)) == list(map(values, blocks))
