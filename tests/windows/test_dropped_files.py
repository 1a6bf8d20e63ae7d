"""Files that are dropped whole, one for each cluster and period."""

import polars as pl
import pytest

from flowminer.synthetic.events import Flood
from tests.engine.driving import T0, YEAR, Live, between, replay, seconds, site, stamped, steady, traffic

SLIDE = 10  # a stamped file is the pane that begins at its stamp
FORMS = pytest.mark.parametrize(("timed", "offset"), [(True, 0), (True, 60), (False, 0), (False, 60)])


def files_of(frame, rounds, timed, offset):
    """Each cluster sees its own services. Yields when a file lands, its name and its rows."""
    for number in range(rounds):
        for cluster, probe in enumerate(site().probes):
            start = 300 * number + offset * cluster
            part = between(frame, start, start + 300).filter(erspanip=probe)
            yield 300 * number + 300 + 60 * cluster, stamped(start, f"cluster{cluster}"), part[:, 1 - timed :]


def drop(live, lands, name, frame):
    live.wait(T0 + lands - live.now)
    live.read(frame, name)
    live.wait(1.2)


def untimed(rows=300, **fields):
    return steady(0, rows, rate=1, **fields).drop("time")


@pytest.fixture(scope="module")
def flooded():
    return traffic(0, 1500, 12, [Flood(T0 + 1200, T0 + 1500, "10.2.9.80")])


@pytest.mark.slow
@FORMS
def test_two_clusters_a_minute_apart_lose_no_row_and_page_once(flooded, tmp_path, timed, offset):
    files, live = list(files_of(flooded, 5, timed, offset)), Live()
    for number, file in enumerate(files):
        drop(live, *file)
        if number == 0:
            assert live.lines("frequent")
            live.restart()
        if number % 2 and not timed:
            assert live.view.window["flows"] == len(files[number - 1][2]) + len(file[2])
            assert (live.end, live.view.provisional) == (300 * (number // 2) + offset + SLIDE, False)
    feed, view = replay(tmp_path, {name: frame for _, name, frame in files})
    assert live.view.late == view.late == 0
    assert sum(point.flows for point in view.traffic) == sum(len(frame) for *_, frame in files)
    slid = len(live.view.traffic)
    live_points, stored_points = ([(point.time, point.flows) for point in v.traffic] for v in (live.view, view))
    assert live_points[:-1] == stored_points[: slid - 1]
    assert slid >= (145 if timed else 5)
    for pages in (live.pages, [line for line in feed if line["severity"] != "info"]):
        assert [(page["kind"], page["pattern"]["dstIP"]) for page in pages] == [("surge", "10.2.9.80")]
        assert seconds(pages[0]["time"]) >= 1200


@FORMS
def test_a_start_between_two_clusters_files_loses_no_row(flooded, timed, offset):
    files, live = list(files_of(flooded, 3, timed, offset))[1:], Live()
    for file in files:
        drop(live, *file)
    live.wait(900)
    assert live.view.late == 0
    assert live.in_panes >= sum(len(frame) for *_, frame in files) - 150


def test_hourly_files_of_two_clusters_lose_no_row():
    live = Live()
    for hour in range(3):
        for cluster in (0, 1):
            frame = steady(3600 * hour, 3600 * hour + 3600, rate=1, dstPort=80 + cluster)[::30]
            drop(live, 3600 * hour + 3600 + 60 * cluster, stamped(3600 * hour, f"cluster{cluster}"), frame)
    assert (live.view.late, live.pages) == (0, [])
    assert {point.flows for point in live.view.traffic} == {2}


def test_a_series_that_ended_long_ago_does_not_hold_a_backlog():
    live = Live(now=T0 + 7200)
    live.read(steady(0, 100), "old.csv", waiting=["flows.csv"], written=T0 + 100)
    live.read(steady(50, 300), written=T0 + 7200)
    live.wait(1.2)
    assert (live.end, live.view.provisional) == (290, False)


def test_a_backlog_is_not_judged_while_its_panes_wait_for_a_series():
    live = Live()
    live.read(steady(0, 100), "short.csv", waiting=["flows.csv"])
    live.read(steady(0, 300))
    live.wait(19)
    assert (live.end, live.view.slides, live.pipeline.has_unjudged) == (300, 9, True)
    live.wait(3)
    assert (live.view.slides, live.pipeline.has_unjudged) == (29, False)


def test_a_backlog_of_hourly_names_waits_for_none_of_them():
    live, names = Live(now=T0 + 7200), ["flows-10.csv", "flows-8.csv", "flows-9.csv"]
    for number, (name, start) in enumerate(zip(names, (200, 0, 100), strict=True)):
        live.read(steady(start, start + 100), name, waiting=names[number + 1 :], written=T0 + start + 100)
    live.wait(1.2)
    assert (live.end, live.in_panes) == (290, 2900)


@pytest.mark.parametrize("timed", [True, False])
def test_files_under_new_names_follow_each_other(timed):
    live = Live()
    for time in range(0, 1500, 10):
        live.now += 10
        name, frame = f"flows-{8 + time // 500}.csv", steady(time, time + 10)[:, 1 - timed :]
        if time in (500, 1000):  # the old file's last rows are read after the new one's first
            live.read(frame[5:], name, waiting=[f"flows-{7 + time // 500}.csv"])
            live.read(frame[:5], f"flows-{7 + time // 500}.csv")
        else:
            live.read(frame, name)
        assert time < 20 or live.end >= time - 30
    assert (live.view.late, live.pages, live.in_panes) == (0, [], 14_900)
    assert [series.name for series in live.view.series] == ["flows-10.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
def test_names_that_come_round_daily_are_not_missed(timed):
    live = Live(window="2m", slide="2m", learning="30d")
    for time in range(0, 86_400 + 3600, 120):
        live.now += 120
        frame = steady(time, time + 120, rate=1)[::4, 1 - timed :]
        live.read(frame, f"flows-2026010{1 + time // 86_400}-{time % 86_400 // 28_800:02}.csv")
    assert live.end >= time - 300
    assert (live.lines("stale"), live.view.late) == ([], 0)


def test_a_file_that_is_copied_in_pieces_is_one_round():
    live = Live()
    for _ in range(4):
        live.read(untimed(), stamped(0, "a"))
        live.wait(0.5)
    live.wait(1)
    assert (live.view.slides, live.view.window["flows"]) == (1, 1200)


@pytest.mark.parametrize("jump", [-3600, 3600, YEAR])
def test_stamps_that_jump_are_followed(jump):
    live = Live()
    for number in range(6):
        for cluster in "ab":
            drop(
                live,
                300 * number + 60 * (cluster == "b"),
                stamped(300 * number + jump * (number > 2), cluster),
                untimed(),
            )
    assert (live.end, live.view.late) == (1500 + jump + SLIDE, 0)
    assert [point.flows for point in live.view.traffic] == [600] * 6


def test_one_wild_stamp_splits_no_later_round():
    live = Live()
    for number in range(6):
        drop(live, 300 * number, stamped(300 * number + YEAR * (number == 2), "a"), untimed())
        drop(live, 300 * number + 60, stamped(300 * number, "b"), untimed())
    assert [point.flows for point in live.view.traffic] == [600, 600, 300, 600, 600, 600]


def test_a_cluster_that_returns_with_its_backlog_does_not_set_the_clock_back():
    live = Live()
    for number in range(14):
        drop(live, 300 * number, stamped(300 * number, "a"), untimed())
        for missing in range(4, 12) if number == 11 else [] if 4 <= number < 11 else [number]:
            live.read(untimed(dstPort=80), stamped(300 * missing, "b"))
        live.wait(2)
    assert [seconds(point.time) for point in live.view.traffic] == list(range(SLIDE, 4200, 300))
    assert (live.view.late, live.view.window["flows"]) == (0, 600)


def test_stamped_files_that_are_appended_to_follow_arrival():
    live = Live()
    for _ in range(80):
        live.read(untimed(5), stamped(0, "a"))
        live.wait(0.5)
    assert (live.view.clock, live.end) == ("arrival", 40)
    assert live.in_panes == 400


def test_stored_files_with_a_name_each_are_rounds_of_their_own(tmp_path):
    files = {stamped(300 * number, "abcd"[number]): untimed() for number in range(4)}
    _, view = replay(tmp_path, files | {"empty.csv": pl.DataFrame(schema=untimed().schema)})
    assert (view.clock, view.slides) == ("stamp", 4)
