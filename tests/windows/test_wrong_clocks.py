"""One source's clock is wrong: the others lose no row, a flood pages, and one warning names the source."""

import polars as pl
import pytest

from tests.engine.driving import T0, YEAR, Live, replay, seconds
from tests.windows.sites import (
    FAULTY,
    IS_FAULTY,
    TO_2128,
    a_file_each,
    assert_only_the_flood,
    exported,
    follow,
    in_packets,
    incidents,
    one_file,
    skewed,
    warnings,
    written,
)

SETTINGS = {"learning": "3m"}
STEP, FLOOD, END = 242, 360, 440
OFFSETS = [300, -300, -8 * 3600, TO_2128]
NAMED = {one_file: {"series": "flows.csv", "erspanip": FAULTY}, a_file_each: {"series": "a.csv"}}


def about(offset):
    return pytest.approx(offset, abs=15)


def assert_unharmed(live, frame, layout, offset, lost=0):
    assert_only_the_flood(live.feed, FLOOD)
    assert warnings(live.feed) == [("firing", NAMED[layout], about(offset))]
    assert live.view.late <= lost
    assert END - 30 <= live.end <= END
    assert live.in_panes >= len(written(frame, 0, live.end - 10))


@pytest.mark.slow
@pytest.mark.parametrize("layout", NAMED)
@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize(("exporters", "wall"), [(2, YEAR), (2, 0), (8, YEAR)])
def test_a_clock_steps(layout, offset, exporters, wall):
    live, frame = Live(now=T0 + wall, **SETTINGS), exported(END, FLOOD, exporters=exporters)
    follow(live, layout(skewed(frame, offset, STEP)), 0, END)
    assert_unharmed(live, frame, layout, offset, lost=15)


def test_a_files_clock_steps_back_by_little_more_than_two_minutes():
    live, frame = Live(**SETTINGS), exported(END, FLOOD, exporters=2, share=0.5)
    follow(live, a_file_each(skewed(frame, -135, STEP)), 0, END)
    assert_unharmed(live, frame, a_file_each, -135)


@pytest.mark.slow
@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize(("exporters", "rate"), [(2, 60), (8, 120)])
def test_a_clock_steps_among_packets_of_thirty_rows(offset, exporters, rate):
    live, frame = Live(**SETTINGS), in_packets(exported(END, FLOOD, rate, exporters))
    follow(live, one_file(skewed(frame, offset, STEP)), 0, END)
    assert_unharmed(live, frame, one_file, offset, lost=90)


@pytest.mark.slow
@pytest.mark.parametrize("layout", NAMED)
@pytest.mark.parametrize(("rate", "share"), [(4, 0.25), (40, 0.8)])
@pytest.mark.parametrize("offset", [150, -300])
def test_a_clock_steps_in_thin_traffic_or_in_the_busier_exporter(layout, rate, share, offset):
    live, frame = Live(**SETTINGS), exported(END, FLOOD, rate, 2, share)
    follow(live, layout(skewed(frame, offset, STEP)), 0, END)
    assert_unharmed(live, frame, layout, offset, lost=15)


@pytest.mark.slow
@pytest.mark.parametrize("layout", NAMED)
@pytest.mark.parametrize("offset", [3600, -3600, TO_2128])
@pytest.mark.parametrize(("exporters", "wall"), [(2, 0), (3, YEAR)])
@pytest.mark.parametrize("backlog", [0, 240])
def test_a_clock_is_wrong_from_the_first_start(layout, offset, exporters, wall, backlog):
    live, frame = Live(now=T0 + wall + backlog, **SETTINGS), exported(END, FLOOD, exporters=exporters)
    files = layout(skewed(frame, offset))
    for number, (name, rows) in enumerate(sorted(files.items()) if backlog else []):
        live.read(written(rows, 0, backlog), name, waiting=sorted(files)[number + 1 :])
    follow(live, files, backlog, END)
    assert_only_the_flood(live.feed, FLOOD)
    assert warnings(live.feed) == [("firing", NAMED[layout], about(offset))]
    assert (live.view.late, live.end) == (0, about(END - 15))


@pytest.mark.slow
@pytest.mark.parametrize("layout", NAMED)
@pytest.mark.parametrize("offset", [300, -300, TO_2128])
def test_a_clock_is_mended_and_the_daemon_restarts_meanwhile(layout, offset):
    live, files = Live(**SETTINGS), layout(skewed(exported(900, 760, exporters=2), offset, STEP, 402))
    for start, end in [(0, 255), (255, 330), (330, 415), (415, 900)]:
        follow(live, files, start, end)
        live.restart()
    assert_only_the_flood(live.feed, 760)
    assert warnings(live.feed) == [(status, NAMED[layout], about(offset)) for status in ("firing", "resolved")]
    assert set(live.view.offsets.values()) == {0}
    assert live.view.late <= 30


@pytest.mark.slow
@pytest.mark.parametrize("layout", NAMED)
@pytest.mark.parametrize("offset", [3600, -3600])
def test_a_clock_steps_while_the_daemon_is_down(layout, offset):
    live, frame = Live(**SETTINGS), exported(END, FLOOD, exporters=2)
    files = layout(skewed(frame, offset, STEP))
    follow(live, files, 0, 220)
    live.restart(down=130)
    for number, (name, rows) in enumerate(files.items()):
        live.read(written(rows, 220, 350), name, waiting=list(files)[number + 1 :])
    follow(live, files, 350, END)
    assert_unharmed(live, frame, layout, offset)


def test_a_pause_of_the_right_file_does_not_hand_the_time_to_the_wrong_one():
    frame = skewed(exported(600, 0, exporters=2), TO_2128, 100)
    live, files = Live(**SETTINGS), a_file_each(frame.filter(IS_FAULTY | ~pl.col("true").is_between(300, 420)))
    follow(live, files, 0, 600)
    assert max(seconds(point.time) for point in live.view.traffic) == live.end == about(590)
    assert ([status for status, *_ in warnings(live.feed)], incidents(live.feed)) == (["firing"], [])


@pytest.mark.slow
@pytest.mark.parametrize("layout", NAMED)
@pytest.mark.parametrize("offset", [3600, -3600])
def test_clocks_that_all_step_together_are_right(layout, offset):
    live = Live(now=T0 + YEAR, **SETTINGS)
    follow(live, layout(skewed(exported(END, FLOOD, exporters=3), offset, STEP, which=pl.lit(True))), 0, END)
    assert_only_the_flood(live.feed, FLOOD + offset)
    assert (warnings(live.feed), live.view.late) == ([], 0)


@pytest.mark.slow
@pytest.mark.parametrize("pause", [0.5, 10])
def test_a_backlog_that_is_copied_in_one_cluster_after_the_other_is_not_shifted(pause):
    live, files = Live(now=T0 + 1800, **SETTINGS), a_file_each(exported(2300, 2200, 10, 2, 0.5))
    for name, frame in files.items():
        for start in range(0, 1800, 200):
            live.read(written(frame, start, start + 200), name)
            live.wait(pause)
    follow(live, files, 1800, 2300, step=10)
    assert_only_the_flood(live.feed, 2200)
    assert (warnings(live.feed), live.view.late, set(live.view.offsets.values())) == ([], 0, {0})


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("start", [0, STEP])
@pytest.mark.parametrize(("exporters", "packet"), [(2, 1), (8, 30)])
def test_replay_corrects_an_exporter_too(tmp_path, offset, start, exporters, packet):
    frame = skewed(in_packets(exported(END, FLOOD, 100, exporters), packet), offset, start)
    feed, view = replay(tmp_path, {"flows.csv": written(frame)}, **SETTINGS)
    assert_only_the_flood(feed, FLOOD)
    assert (warnings(feed), view.late) == ([("firing", NAMED[one_file], about(offset))], 0)


@pytest.mark.parametrize("offset", [-3600, 3600])
def test_replay_takes_each_files_times_as_they_are(tmp_path, offset):
    files = a_file_each(skewed(exported(END, FLOOD, exporters=2), offset))
    feed, view = replay(tmp_path, {name: written(frame) for name, frame in files.items()}, **SETTINGS)
    assert_only_the_flood(feed, FLOOD)
    assert view.late == 0
