"""Sources that stop, start, or write at a pace of their own."""

import polars as pl
import pytest

from tests.engine.driving import T0, Live, replay, seconds, stamped
from tests.windows.sites import (
    FAULTY,
    IS_FAULTY,
    VICTIM,
    a_file_each,
    assert_only_the_flood,
    exported,
    flushed,
    follow,
    incidents,
    one_file,
    warnings,
    written,
)

SETTINGS = {"learning": "3m"}


def seconds_until_paged(live, files, start, step=5):
    for time in range(start, start + 600, step):
        follow(live, files, time, time + step, step)
        if incidents(live.feed):
            return time + step - start
    pytest.fail("nothing paged")


@pytest.mark.slow
@pytest.mark.parametrize("stops", [265, 300, 315])
def test_a_file_that_stops_delays_a_page_by_half_a_minute_at_most(stops):
    frame, waits = exported(500, 300, exporters=2, share=0.5), []
    for kept in (frame, frame.filter(~IS_FAULTY | (pl.col("true") < stops))):
        live, files = Live(**SETTINGS), a_file_each(kept)
        follow(live, files, 0, 300)
        waits.append(seconds_until_paged(live, files, 300))
    assert waits[1] <= waits[0] + 30
    follow(live, files, 300 + waits[1], 400)
    assert_only_the_flood(live.feed, 300)
    assert [series.name for series in live.view.series if series.awaited] == ["a.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("flooded", ["slow", "fast"])
def test_each_cluster_is_judged_at_its_own_cadence(timed, flooded):
    live, frame = Live(learning="10m"), exported(1800, 1560, 20, 3, 0.3)
    cluster = pl.when(IS_FAULTY).then(pl.lit("slow")).otherwise(pl.col("erspanip").replace({"192.0.2.2": "fast"}))
    frame = frame.with_columns(
        cluster=pl.when(pl.col("dstIP") == VICTIM).then(pl.lit(flooded)).otherwise(cluster)
    ).with_columns(erspanip=pl.col("cluster").replace({"slow": FAULTY, "fast": "192.0.2.2"}))
    paged = None
    for time in range(60, 1860, 60):
        for name, period in (("fast", 60), ("192.0.2.3", 60), ("slow", 300)):
            if time % period == 0:
                rows = written(frame.filter(cluster=name).drop("cluster"), time - period, time)
                live.wait(T0 + time - live.now)
                live.read(rows if timed else rows.drop("time"), stamped(time - period, name[:4].strip("0129.") or "x"))
                live.wait(1.5)
        live.wait(25)
        paged = paged or (incidents(live.feed) and time)
    assert_only_the_flood(live.feed, 1500, within=300)
    assert paged == (1800 if flooded == "slow" else 1620)
    assert (live.view.late, warnings(live.feed), live.lines("stale")) == (0, [], [])


def test_a_cluster_on_a_slower_cadence_stays_in_the_window():
    live, frame = Live(), exported(1300, 0, 20, 2, 0.5)
    files = a_file_each(flushed(frame))
    follow(live, files, 0, 700)
    for time in range(700, 1300, 50):
        follow(live, files, time, time + 50)
        assert live.view.window["flows"] == pytest.approx(1200, rel=0.2)
        assert seconds(live.view.window["start"]) == live.end - 60


@pytest.mark.slow
@pytest.mark.parametrize("layout", [one_file, a_file_each])
def test_a_new_probe_is_learned_and_pages_nobody(layout):
    frame = exported(1300, 0, exporters=3, share=0.5).filter(~IS_FAULTY | (pl.col("true") >= 303))
    flood = exported(1300, 1200, exporters=3).filter(dstIP=VICTIM).with_columns(erspanip=pl.lit(FAULTY))
    live = Live(**SETTINGS)
    follow(live, layout(pl.concat([frame, flood]).sort("true")), 0, 1300, step=10)
    assert_only_the_flood(live.feed, 1200)
    assert (live.view.late, warnings(live.feed)) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize(("exporters", "takes"), [(2, 0), (8, 0), (3, 12)])
@pytest.mark.parametrize("backlog", [0, 1000])
def test_an_exporter_that_flushes_every_five_minutes_harms_no_other(exporters, takes, backlog):
    frame = flushed(exported(1500, 1400, 40, exporters, 0.3), takes=takes)
    live, files = Live(now=T0 + backlog, learning="10m"), one_file(frame)
    if backlog:
        live.read(written(frame, 0, backlog))
    for time in range(backlog, 1500, 50):
        follow(live, files, time, time + 50)
        assert live.end >= time + 50 - 40
    assert_only_the_flood(live.feed, 1400)
    assert (live.view.late, warnings(live.feed), live.lines("stale")) == (0, [], [])
    assert live.in_panes >= len(written(frame, 0, live.end))
    assert [series.name for series in live.view.series] == ["flows.csv", f"flows.csv ({FAULTY})"]


def test_a_collector_that_stops_is_one_stale_series():
    live = Live()
    follow(live, one_file(flushed(exported(1000, 0, 10, 2, 0.3))), 0, 1000, step=10)
    live.wait(900)
    assert [line["pattern"] for line in live.lines("stale")] == [{"series": "flows.csv"}]


def test_files_that_are_sorted_by_exporter_are_one_series(tmp_path):
    live, frame = Live(), exported(1500, 1300, 20, 3, 0.3)
    files = {
        stamped(time, "all"): written(frame, time, time + 300).sort("erspanip", "time") for time in range(0, 1500, 300)
    }
    for name, rows in files.items():
        live.wait(300)
        live.read(rows, name)
    live.wait(2)
    for feed in (live.feed, replay(tmp_path, files)[0]):
        assert_only_the_flood(feed, 1300)
        assert not warnings(feed)
    assert (len(live.view.series), live.view.late) == (1, 0)
