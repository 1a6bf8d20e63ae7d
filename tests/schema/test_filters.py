import pytest

from flowminer.config import load
from flowminer.config.times import typed_period, typed_time
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import read_lines
from flowminer.schema.filters import Filter, parse_search
from flowminer.schema.patterns import pattern_text
from flowminer.schema.times import time_text

ROWS = b"""srcIP,srcPort,dstIP,dstPort,rtt,erspanip
10.0.0.1,40000,10.0.0.2,443,1,10.9.0.1
10.0.0.2,443,10.0.0.1,40000,1,10.9.0.1
10.0.0.3,53,10.0.1.4,44,1,10.9.0.10
"""
NAMES = {"10.9.0.1": "switch 1", "10.9.0.10": "switch 10", "10.0.1.0/24": "lab"}


def rows(selector):
    flows = read_lines(ROWS, Layout(), ReadOptions(), 0).flows
    return [row for row, holds in enumerate(selector.mask(flows)) if holds]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("host=10.0.0.1", [0, 1]),
        ("host!=10.0.0.1", [2]),
        ("port=44,40000 host=10.0.1.0/24", [2]),
        ("port=400-500 and srcIP=10.0.0.2", [1]),
        ("dstPort=443 srcIP=10.0.0.1 OR srcPort=53", [0, 2]),
    ],
)
def test_either_side_and_groups(text, expected):
    assert rows(Filter.parse(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Switch 1", [0, 1]), ("44", [2]), ("10.0.0.2 dstPort=443", [0]), ("dstIP=lab or 10.0.0.1 srcPort=443", [1, 2])],
)
def test_a_search_takes_bare_words(text, expected):
    assert rows(parse_search(text, NAMES)) == expected


def test_narrowing_applies_to_every_group():
    for text in ("switch 1", "port=443 or port=53"):
        assert rows(parse_search(parse_search(text, NAMES).narrowed({"dstPort": "443"}), NAMES)) == [0]


def test_a_mute_on_either_side_covers_either_pattern():
    mute = load(None, {"where": {"host": "10.0.0.0/24"}}).where
    assert mute.covers({"srcIP": "10.0.0.7"}) and mute.covers({"dstIP": "10.0.0.7"})
    assert not mute.covers({"erspanip": "10.0.0.7"})
    assert Filter.parse("port=22 or port=53").covers({"srcPort": "53"})


def test_a_column_called_host_can_still_be_tested():
    for text in ("host=web1", pattern_text({"host": "10.0.0.1"})):
        assert [field.name for field in Filter.parse(text).fields] == ["host"]


@pytest.mark.parametrize("text", ["port=22 or", "or port=22", "host=10.0.0.300", "port=70000", "10.0.0.1"])
def test_mistakes_are_refused(text):
    with pytest.raises(ValueError):
        Filter.parse(text)


BERLIN = ReadOptions(timezone="Europe/Berlin")
NOW = typed_time("2026-03-29T03:10:00+02:00", BERLIN, 0)  # ten minutes into summer time


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-20m", "2026-03-29T00:50:00Z"),
        ("1h 30m ago", "2026-03-28T23:40:00Z"),
        ("1:40", "2026-03-29T00:40:00Z"),
        ("14:00", "2026-03-28T13:00:00Z"),
        ("Yesterday 02:00:30", "2026-03-28T01:00:30Z"),
        ("today", "2026-03-28T23:00:00Z"),
    ],
)
def test_relative_times(text, expected):
    assert time_text(typed_time(text, BERLIN, NOW)) == expected


def test_a_period_ends_after_it_starts():
    assert [*map(time_text, typed_period("23:00", "04:00", BERLIN, NOW))] == [
        "2026-03-28T22:00:00Z",
        "2026-03-29T02:00:00Z",
    ]


@pytest.mark.parametrize(("word", "hint"), [("10.2.9.9", "write host=10.2.9.9"), ("53", "write port=53")])
def test_a_bare_word_is_shown_its_field(word, hint):
    with pytest.raises(ValueError, match=hint):
        Filter.parse(word)
