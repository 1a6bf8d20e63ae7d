from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowminer.errors import InputError
from flowminer.formats.options import ReadOptions
from flowminer.formats.times import parse_time
from tests.formats.reading import ms, read


def times(*cells, **settings):
    return read("time;srcIP;dstPort", *(f"{cell};::1;53" for cell in cells), **settings).times


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-21T14:05:00Z",
        "2026-03-21 14:05",
        "2026-03-21 14:05:00.000000999",
        "2026-03-21T19:35:00+05:30",
        "2026-03-21 09:05:00 -0500",
        "2026-03-21 15:05:00+01",
        "2026-03-21 14:05:00 UTC",
        "2026/03/21T14:05:00.000",
        "20260321T140500Z",
        "20260321140500",
        "202603211405",
        "21.03.2026 14:05:00,000",
        "21/03/2026 14:05",
        "3/21/26 2:05 PM",
        "21-Mar-2026 14:05",
        "21/Mar/2026:14:05:00 +0000",
        "March 21, 2026 14:05:00",
        "Sat Mar 21 14:05:00 2026",
        "Mar 21 14:05:00",
        "03/21.14:05:00.000000",
        "1774101900",
        "1774101900,0",
        "1.7741019E+09",
        "1774101900000",
        "1774101900000000",
        "1774101900000000000",
        "46102.586805555555",
    ],
)
def test_spellings(text):
    assert times(text, text) == [ms("2026-03-21 14:05")] * 2


@pytest.mark.parametrize(
    "text", ["", "soon", "2026-02-30", "2026-03-21 25:00", "2026-03-21 14:0", "2026-03", "14:05:00", "-5", "1e30"]
)
def test_not_a_time(text):
    assert times("2026-03-21 14:05", text) == [ms("2026-03-21 14:05")]
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(text, ReadOptions())


@given(st.datetimes(datetime.fromisoformat("1977-01-01"), datetime.fromisoformat("2200-01-01")))
def test_any_time_agrees_with_the_standard_library(moment):
    text = moment.isoformat(timespec="milliseconds")
    expected = ms(text)
    assert times(text, text, expected, expected / 1000, expected * 10**6) == [expected] * 5


def test_zone_applies_only_to_times_that_name_none():
    cells = ["2026-03-29 01:59", "2026-03-29 03:00", "2026-03-29 03:00 CEST", "2026-03-29 01:00Z", "1774746000"]
    assert times(*cells, timezone="Europe/Berlin") == [ms("2026-03-29 00:59")] + [ms("2026-03-29 01:00")] * 4
    assert times("2026-03-29 03:00 CEST") == []
    named = read("Time (UTC),srcIP,dstPort", "2026-03-29 01:00,::1,53", timezone="Europe/Berlin")
    assert named.times == [ms("2026-03-29 01:00")]


def test_a_typed_date_is_local_midnight():
    assert parse_time(" 2026-03-21 ", ReadOptions(timezone="Asia/Kolkata")) == ms("2026-03-20 18:30")


def test_day_and_month():
    with pytest.raises(InputError, match=r"'01/02/2026 10:00'.*date_order"):
        times("01/02/2026 10:00", "13/02/2026 10:00")
    with pytest.raises(ValueError, match="date_order"):
        parse_time("01/02/2026", ReadOptions())
    assert times("01/02/2026", date_order="day-first") == [ms("2026-02-01")]
    assert times("01/02/2026", date_order="month-first") == [ms("2026-01-02")]
    assert times("01/01/2026", "31/01/2026", "01/02/2026")[1:] == [ms("2026-01-31"), ms("2026-02-01")]


def test_times_are_not_read_unless_wanted():
    outcome = read("time,srcIP,dstPort", "01/02/2026,::1,53", times=False)
    assert (len(outcome.rows), outcome.times, outcome.layout.timed) == (1, [], True)


@pytest.mark.parametrize(
    ("modified", "days"),
    [
        ("2026-01-01", ["2025-12-31", "2026-01-01", "2025-12-31"]),
        ("2025-12-31 23:00", ["2026-01-01"]),  # the exporter's zone is ahead
        ("2026-03-10", ["2025-06-01"]),
        ("2026-03-10", ["2026-03-10", "2026-03-11", "2026-03-12", "2026-03-13"]),  # copied years later, in one piece
        ("2026-12-20", ["2026-01-05", "2026-03-05", "2026-06-05", "2026-09-05", "2026-12-05"]),
        ("2026-03-10", ["2026-03-01", "2026-08-25", "2026-01-02"]),
        ("2026-03-10", ["2024-02-29"]),
    ],
)
def test_no_year(modified, days):
    cells = [f"{day[5:7]}/{day[8:]}.00:00:00" for day in days]
    assert times(*cells, hint=ms(modified) / 1000) == list(map(ms, days))


def test_seconds_since_a_capture_began_are_not_spreadsheet_days():
    assert times("0", "0.5", "46102.5") == [0, 500, 46_102_500]


def test_a_duration_is_added_only_to_a_start():
    row = "1774101900,1500,::1,53"
    assert read("start,duration_ms,srcIP,dstPort", row).times == [1774101901500]
    assert read("start,duration,srcIP,dstPort", row).times == [1774101900000]
    assert read("time,duration_ms,srcIP,dstPort", row).times == [1774101900000]
    assert read("a,b,srcIP,dstPort", row, columns={"time": "a", "duration": "b"}).times == [1774103400000]


@pytest.mark.parametrize("whole", ["2026-03-01T10:00:00Z", "2026/03/01 10:00:00"])
def test_a_date_that_lost_its_start_costs_only_its_row(whole):
    torn = [whole[size:] for size in range(1, 10)]
    assert times(whole, *torn, whole) == [ms("2026-03-01 10:00")] * 2
