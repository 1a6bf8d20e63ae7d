"""Disorder, wild times, jumps and gaps."""

import numpy as np
import polars as pl
import pytest

from flowminer.windows import closing
from tests.engine.driving import T0, YEAR, Live, replay, rows, seconds, steady

WILD = [YEAR, -YEAR, 3 * 3600, -3 * 3600, 300]


def stream(live, frame, size=50):
    for part in frame.iter_slices(size):
        live.now += 1
        live.read(part)


@pytest.mark.slow
def test_an_exporter_that_writes_a_minute_behind_is_waited_for():
    rng, live = np.random.default_rng(0), Live()
    written = np.arange(0, 1800, 0.05)
    frame = rows(written - np.minimum(rng.exponential(88, len(written)), 300))
    stream(live, frame[:12_000], 100)
    late, in_panes, end = live.view.late, live.in_panes, live.end
    stream(live, frame[12_000:], 100)
    assert live.view.late == late < 0.01 * 12_000
    assert 1800 - live.end < 600
    due = frame.filter(pl.col("time").is_between(T0 + end, T0 + live.end, closed="left"))
    assert live.in_panes - in_panes >= 0.998 * len(due)


@pytest.mark.parametrize("days", [1, 2, 7])
def test_an_unsorted_file_of_days_is_read_whole_before_a_pane_closes(days):
    live = Live(window="6h", slide="1h", learning="30d")
    times = np.random.default_rng(days).uniform(0, days * 86_400, 8000)
    for first in range(0, 8000, 2000):
        live.now += 1
        live.read(rows(times[first : first + 2000]), waiting=["flows.csv"] * (first < 6000))
    assert live.view.late == 0
    assert live.in_panes == np.count_nonzero(times < live.end) > 7000


def test_a_late_row_joins_the_window_or_is_counted(caplog):
    live = Live()
    stream(live, steady(0, 305, rate=50), 250)
    live.read(rows([280, 100]))
    stream(live, steady(305, 315, rate=50), 250)
    assert (live.end, live.view.window["flows"], live.view.late) == (310, 3001, 1)
    assert "max_lateness" in caplog.text


@pytest.mark.parametrize("offset", WILD)
@pytest.mark.parametrize("burst", [1, 30])
@pytest.mark.parametrize("place", [0, 1000])
def test_wild_times_move_no_clock(offset, burst, place):
    live, good = Live(), steady(0, 200)
    stream(live, pl.concat([good[:place], rows([offset + place / 10] * burst), good[place:]]))
    live.wait(3)
    assert (live.end, live.view.window["flows"]) == (200, 600)
    assert [point.flows for point in live.view.traffic if seconds(point.time) > 0] == [100] * 19


@pytest.mark.parametrize("offset", WILD)
def test_the_clock_comes_back_from_a_long_wild_burst(offset):
    live, good = Live(), steady(0, 250)
    stream(live, pl.concat([good[:1000], rows([offset + 100] * 200), good[1000:]]), 30)
    assert (live.end, live.view.window["flows"]) == (240, 600)


@pytest.mark.parametrize("offset", [YEAR, -YEAR, -3600])
def test_one_exporter_with_a_wrong_clock_among_others(offset):
    live, times = Live(), np.arange(0, 400, 0.1)
    times[3::5] += offset
    stream(live, rows(times))
    assert live.end >= 370
    assert live.view.window["flows"] == 480


def test_a_wild_row_is_in_no_stored_window(tmp_path):
    feed, view = replay(tmp_path, {"flows.csv": pl.concat([rows([YEAR, -YEAR]), steady(0, 100)])})
    assert (seconds(view.window["end"]), view.late, seconds(feed[0]["time"])) == (100, 2, 10)


@pytest.mark.parametrize("jump", [YEAR, 3600, -3600, -YEAR])
def test_a_lasting_jump_is_followed_and_loses_no_row(jump):
    live = Live()
    stream(live, steady(0, 200))
    stream(live, steady(200 + jump, 300 + jump))
    live.restart()
    stream(live, steady(300 + jump, 400 + jump))
    assert (live.end, live.view.window["flows"]) == (390 + jump, 600)
    assert (live.view.slides, live.in_panes) == (39, 3900)


def test_two_series_are_set_back_together():
    live = Live()
    live.follow(0, 200, a=steady(0, 200), b=steady(0, 200, rate=1))
    live.follow(-3400, -3200, a=steady(-3400, -3200), b=steady(-3400, -3200, rate=1))
    assert (live.end, live.view.window["flows"]) == (-3210, 660)


def test_a_years_gap_makes_no_empty_windows(tmp_path):
    _, view = replay(tmp_path, {"flows.csv": pl.concat([steady(0, 100), steady(YEAR, YEAR + 100)])})
    assert (view.slides, view.window["flows"], view.late) == (20, 600, 0)


def test_a_sparse_series_holds_back_no_more_than_its_silence():
    live = Live()
    live.follow(0, 900, busy=steady(0, 900), quiet=rows(range(5, 900, 90)))
    assert live.end >= 810
    assert live.view.late == 0


def test_sparse_traffic_alone_closes_panes():
    live = Live()
    live.follow(0, 12_000, step=120, flows=rows(range(5, 12_000, 120)))
    assert live.view.slides >= 100 - 9


def test_a_series_whose_time_stands_still_is_given_up():
    live = Live()
    for time in range(0, 600, 10):
        live.now += 10
        live.read(steady(time, time + 10), "good.csv")
        live.read(rows([3] * 10), "stuck.csv")
    assert live.end == 590


def test_a_series_of_ignored_flows_holds_nothing_back():
    live = Live(ignore=["dstPort=22"])
    live.follow(0, 600, a=steady(0, 600), b=pl.concat([steady(0, 20), steady(20, 600, dstPort=22)]))
    assert (live.end, live.pages) == (590, [])


def test_rows_with_no_time_join_the_open_pane_and_hold_nothing_back():
    live = Live()
    live.follow(0, 100, flows=steady(0, 100))
    live.read(steady(0, 7).drop("time"), "untimed.csv")
    live.follow(100, 130, flows=steady(100, 130))
    assert (live.end, live.view.window["flows"], live.view.late) == (120, 670, 0)


def test_a_stray_file_of_the_future_moves_no_time_and_is_given_up():
    live = Live()
    live.follow(0, 100, good=steady(0, 100))
    live.read(steady(YEAR, YEAR + 300), "ahead.csv")
    live.follow(100, 600, good=steady(100, 600))
    live.wait(3)
    assert (live.end, live.view.window["flows"], live.view.late) == (600, 600, 3000)
    assert len(live.pipeline.state.by_time.open.panes) == 1


def test_the_open_panes_are_bounded(monkeypatch):
    monkeypatch.setattr(closing, "MOST_OPEN_PANES", 20)
    live = Live()
    live.follow(0, 100, good=steady(0, 100))
    live.read(steady(3600, 3900), "ahead.csv")
    live.follow(100, 150, good=steady(100, 150))
    assert len(live.pipeline.state.by_time.open.panes) <= 20
    assert (live.end, live.in_panes, live.view.late) == (140, 1400, 1100)
