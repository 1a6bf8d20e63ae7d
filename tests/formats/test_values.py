import random
import struct
from ipaddress import ip_address

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowminer.formats.cells import TextCells
from flowminer.formats.kernels.machine import one_cell
from flowminer.formats.typed import parse_cells, parse_rare
from flowminer.schema.fields import DST_PORT, PROTO, RTT, SRC_IP
from flowminer.schema.numbers import Notation, read_number
from flowminer.schema.parsing import parse_value
from flowminer.schema.values import Form, tag, value_text
from tests.formats.reading import read


def value_of(field, text):
    """What a file's cell is read as, which must be what the same text means in a filter."""
    notation = Notation(unit=-3) if field == RTT else Notation(whole=True)
    cells = TextCells(*one_cell(text))
    values, verdicts = parse_cells(field, cells, notation)
    parse_rare(field, cells, values, verdicts)
    value = tuple(values[0].tolist())
    assert (value if value[0] else None) == parse_value(field, text), text
    return value if value[0] else None


def canonical(field, text):
    value = value_of(field, text)
    return value and value_text(value, {})


@pytest.mark.parametrize(
    ("field", "expected", "spellings"),
    [
        (SRC_IP, "10.0.0.8", "10.0.0.8|010.000.000.008|::ffff:10.0.0.8|::FFFF:a00:8|167772168|167772168.0|CgAACA=="),
        (SRC_IP, "fe80::1", "FE80:0:0:0:0:0:0:1|fe80:0000::0001|[fe80::1]|fe80::1%eth0|/oAAAAAAAAAAAAAAAAAAAQ=="),
        (SRC_IP, "02:00:5e:00:00:0a", "02:00:5E:00:00:0A|02-00-5e-00-00-0a"),
        (SRC_IP, None, "|10.0.0|10.0.0.256|10.0.0.1.|1..2.3|1:2|::1::|:::|1:2:3:4:5:6:7:8:9|10.0.0.0/8|host|12345::"),
        (DST_PORT, "443", "443|443.0|443.000|0443|0x01BB|4.43e2|+443|https|HTTPS"),
        (DST_PORT, "50000", "50,000|50 000|50'000|50,000.00|5E+04"),
        (DST_PORT, None, "-1|65536|44.3|4 43|0x|1e|443 ms|no-such-service|80,443,8"),
        (SRC_IP, None, "0|8|16777215|4294967296|1.68E+08|CgAA|CgAACAA="),
        (PROTO, "tcp", "6|6.0|TCP|tcp|tcp.|0x06"),
        (PROTO, "ipv6-icmp", "58|ICMP6|IPv6-ICMP|icmpv6"),
        (PROTO, "arp", "ARP"),
        (PROTO, "253", "253"),
        (PROTO, None, "NaN|null|-|6.5|<b>|a name; with signs"),
        (RTT, "1", "1|1.0|1.|1e0|1 ms|1000us|1000 µs|0.001s|1,0|00:00:00.001|0 days 00:00:00.001000"),
        (RTT, "1234.5", "1,234.5|1.234,5|1 234,5|1234,5|1.2345E3"),
        (RTT, "0.125", ".125|0,125"),
        (RTT, "0.0000001", "1e-7"),
        (RTT, "0", "0|-0.0|0e999"),
        (RTT, None, "-2|inf|1e999|1.2.3|1,234|.|12 parsecs|1,23.4"),
    ],
)
def test_spellings(field, expected, spellings):
    assert {text: canonical(field, text) for text in spellings.split("|")} == dict.fromkeys(
        spellings.split("|"), expected
    )


@pytest.mark.parametrize("text", ["", "-", "NA", "N/A", "#N/A", "null", "NULL", "NaN", "None", "<NA>", '""', "(empty)"])
def test_a_missing_value_yields_nothing(text):
    outcome = read("srcIP,srcPort,dstIP,proto,rtt", f"{text},{text},::1,{text},{text}")
    assert outcome.rows == [{"dstIP": "::1"}]


def test_minus_one_is_an_rtt_not_measured():
    assert read("srcIP,rtt_s", "::1,-1", rtt_unit="ms").rows == [{"srcIP": "::1"}]


def test_prefix_text():
    assert value_text((tag(SRC_IP, Form.IPV4, 24), 0, 0x0A020900), {}) == "10.2.9.0/24"
    assert value_text((tag(SRC_IP, Form.IPV6, 48), 0x20010DB8 << 32, 0), {}) == "2001:db8::/48"


@given(st.lists(st.sampled_from(["", "", "0", "1", "ffff", "aB", "12345", "g", "1.2.3.4"]), max_size=10).map(":".join))
def test_addresses_agree_with_the_standard_library(text):
    try:
        address = ip_address(text)
        expected = str(getattr(address, "ipv4_mapped", None) or address)
    except ValueError:
        expected = None
    assert canonical(SRC_IP, text) == expected


@given(st.ip_addresses(v=6).filter(lambda address: not address.ipv4_mapped))
def test_any_ipv6_address(address):
    assert canonical(SRC_IP, address.exploded.upper()) == canonical(SRC_IP, str(address)) == str(address)


@given(st.floats(0, 1e14).map(abs))
def test_an_rtt_keeps_every_bit(number):
    value = value_of(RTT, repr(number))
    assert value[2].to_bytes(8) == struct.pack(">d", number)
    assert value_of(RTT, value_text(value, {})) == value


@pytest.mark.parametrize("field", [SRC_IP, DST_PORT, PROTO, RTT], ids=lambda field: field.name)
def test_filters_and_kernels_read_a_text_alike(field):
    rng = random.Random(field.name)
    pieces = [*"0011259..,:: -+e[]x", "10.0.0.", "255", "00", "fe80", "::", "ms", "s", "tcp", "0x", "http", "NA", "%a"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(1, 6))) for _ in range(3000)]
    assert sum(value_of(field, text) is not None for text in texts) > 20


@given(st.from_regex(r"[0-9]{1,9}([.,][0-9]{0,8})?", fullmatch=True), st.booleans(), st.booleans(), st.integers(-9, 9))
def test_the_kernel_reads_plain_numbers_as_the_general_reader_does(text, whole, decimal_comma, shift):
    notation = Notation(whole, decimal_comma, shift)
    assert TextCells(*one_cell(text)).numbers(np.zeros(1, np.uint8), notation)[0] == read_number(text, notation)
