import os
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowminer
from flowminer.errors import InputError
from flowminer.formats.layout import Learned
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import read_lines
from flowminer.formats.times import parse_time
from tests.formats.reading import ms, read, read_pieces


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
        "Saturday, 21st March 2026 at 2:05pm",
        "20260321_1405",
        "3/21/26 1405",
        "20260321T090500-05:00",
        "2026-03-21 14:05:00 +0000 UTC",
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
    "text",
    [
        "",
        "soon",
        "2026-02-30",
        "2026-03-21 25:00",
        "2026-03-21 14:0",
        "2026-03",
        "14:05:00",
        "-5",
        "1e30",
        "2026-03-21 14:05 -050",
    ],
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


BERLIN = {"timezone": "Europe/Berlin"}
BACK = ms("2026-10-25 01:00")  # Berlin's 03:00 becomes 02:00
MINUTE = 60_000


def local_lines(moments, zone="Europe/Berlin"):
    walls = (datetime.fromtimestamp(moment / 1000, UTC).astimezone(ZoneInfo(zone)) for moment in moments)
    return [f"{wall:%Y-%m-%d %H:%M:%S},::1,53\n".encode() for wall in walls]


@pytest.mark.parametrize(
    ("zone", "back"),
    [("Europe/Berlin", BACK), ("Europe/Dublin", BACK), ("Australia/Lord_Howe", ms("2026-04-04 15:00"))],
)
@pytest.mark.parametrize("seed", range(3))
def test_the_hour_that_repeats_is_read_by_its_neighbours(zone, back, seed):
    rng = random.Random(seed)
    moments = [back + minute * MINUTE - rng.randrange(300) * 1000 for minute in range(-100, 100)]
    lines = [b"time,srcIP,dstPort\n", *local_lines(moments, zone)]
    for pieces in ([b"".join(lines)], lines):
        assert read_pieces(pieces, hint=ms("2027-01-01") / 1000, timezone=zone).times == moments


def test_a_long_flow_is_placed_by_its_end():
    rows = ["2026-10-25 01:50,600000", "2026-10-25 02:25,0", "2026-10-25 02:50,0", "2026-10-25 02:05,2820000"]
    outcome = read("start,duration_ms,srcIP,dstPort", *(f"{row},::1,53" for row in rows), **BERLIN)
    assert outcome.times == [BACK + minute * MINUTE for minute in (-60, -35, -10, -8)]


@pytest.mark.parametrize("minute", [-50, -5, 0, 40])
@pytest.mark.parametrize("stored", [4, 6])
def test_a_restart_or_the_next_file_goes_on_in_that_hour(minute, stored):
    """A state of four numbers is from before this was kept, and then the file's mtime tells."""
    moments = [BACK + step * MINUTE for step in range(-70, minute + 3)]
    *earlier, last = local_lines(moments)
    layout = read_pieces([b"time,srcIP,dstPort\n", *earlier], **BERLIN).layout
    options, modified = ReadOptions(**BERLIN), moments[-1] / 1000 if stored == 4 else 0
    restored = Learned(layout.header, layout.calendar[:stored]).under(options)
    for start, data in ((restored, last), (restored.inherited(), b"time;srcIP;dstPort\n" + last.replace(b",", b";"))):
        assert read_lines(data, start, options, modified).flows.time.tolist() == moments[-1:]


@pytest.mark.parametrize(
    ("minutes", "modified"),
    [((-50, -45), -44), ((10, 15), 16), ((-50, -45), 9000), ((-10, 10), 9000), ((40, 70), 9000)],
)
def test_a_file_that_starts_in_that_hour(minutes, modified):
    moments = [BACK + minute * MINUTE for minute in range(*minutes)]
    data = b"".join([b"time,srcIP,dstPort\n", *local_lines(moments)])
    assert read_pieces([data], hint=(BACK + modified * MINUTE) / 1000, **BERLIN).times == moments


def test_stored_files_of_a_series_tell_each_other(tmp_path):
    for number, start in enumerate(range(-80, 80, 20)):
        lines = local_lines(BACK + minute * MINUTE for minute in range(start, start + 20))
        (path := tmp_path / f"flows-2026102{number}.csv").write_bytes(b"".join([b"time,srcIP,dstPort\n", *lines]))
        os.utime(path, (BACK / 1000 + 10**6 + number,) * 2)
    assert flowminer.mine(tmp_path, since="2026-10-25T01:00Z", **BERLIN).total == 80


def test_the_layout_holds_still_in_ordinary_times():
    first, *others = local_lines(BACK - hours * 60 * MINUTE for hours in (2000, 30, 2))
    layout = read_pieces([b"time,srcIP,dstPort\n", first], **BERLIN).layout
    assert all(read_lines(line, layout, ReadOptions(**BERLIN), 0).layout is layout for line in others)
