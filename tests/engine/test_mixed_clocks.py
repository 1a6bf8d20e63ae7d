"""Folders in which some files have times and some have none."""

from itertools import permutations
from pathlib import Path

import pytest

from flowminer.batch.replay import LocalReplay
from flowminer.config import load
from flowminer.synthetic.events import Flood
from tests.engine.driving import T0, YEAR, Live, between, stamped, traffic

SAMPLES = Path(__file__).parents[2] / "sample_flows"


def flood(start):
    return [Flood(T0 + start, T0 + start + 120, "10.2.9.0/24", 53, reflected=True, load=1.0)]


def paged(live):
    return [(line["kind"], line["status"], line["pattern"].get("dstIP")) for line in live.pages]


def follow(live, start, end, timed=None, untimed=None):
    for time in range(start, end, 10):
        live.wait(10)
        if untimed is not None:
            live.read(between(untimed, time, time + 10).drop("time"), "untimed.csv")
        if timed is not None:
            live.read(between(timed, time, time + 10), "timed.csv")


ONE_FLOOD = [("surge", "firing", "10.2.9.0/24"), ("surge", "resolved", "10.2.9.0/24")]


@pytest.mark.parametrize("order", list(permutations(["incident.csv", "six_columns.csv", "clusters/*.csv"])))
@pytest.mark.parametrize("pause", [0, 15])
def test_the_samples_flood_is_found_whichever_file_comes_first(order, pause, caplog):
    caplog.set_level("INFO")
    live = Live(now=T0 + YEAR)
    for pattern in order:
        for file in sorted(SAMPLES.glob(pattern)):
            live.read(file.read_bytes(), file.name)
        live.wait(pause)
    live.wait(3)
    assert paged(live) == ONE_FLOOD
    assert caplog.text.count("learning the baseline") == 1


@pytest.mark.parametrize("name", ["old.csv", stamped(0, "old")])
def test_times_that_turn_up_long_after_a_wrong_first_file_move_the_clock(name):
    live = Live(learning="3m")
    live.read(traffic(0, 60).drop("time"), name)
    live.wait(1000)
    live.restart()
    follow(live, 1000, 1700, timed=traffic(1000, 700, events=flood(1300)))
    assert (live.view.clock, live.view.late, paged(live)) == ("event", 0, ONE_FLOOD)


def test_a_series_with_times_joins_one_without_and_pages_nobody():
    live, untimed = Live(learning="3m"), traffic(0, 1300, rate=10)
    follow(live, 0, 900, untimed=untimed)
    assert (live.view.clock, live.view.learned) == ("arrival", 1)
    follow(live, 900, 1300, traffic(900, 400, rate=30), untimed)
    assert (live.view.clock, live.view.learned, live.pages) == ("event", 1, [])


@pytest.mark.slow
@pytest.mark.parametrize(("dropped_at", "age"), [(0, YEAR), (400, YEAR), (400, 300), (400, -3600)])
def test_a_stray_file_with_times_is_one_more_source(dropped_at, age):
    live, end = Live(learning="3m"), 850
    untimed = traffic(0, end, events=flood(460))
    follow(live, 0, dropped_at, untimed=untimed)
    live.read(traffic(dropped_at - age, 300, rate=50), "stray.csv")
    live.restart()
    follow(live, dropped_at, end, untimed=untimed)
    assert (live.view.clock, live.view.learned, paged(live)) == ("arrival", 1, ONE_FLOOD)


def test_a_series_with_times_joins_during_an_incident():
    live, untimed, timed = Live(learning="3m"), traffic(0, 800, events=flood(300)), traffic(0, 800, rate=1)
    follow(live, 0, 380, untimed=untimed)
    follow(live, 380, 400, timed, untimed)
    assert paged(live) == ONE_FLOOD[:1]
    follow(live, 400, 800, timed, untimed)
    assert paged(live) == ONE_FLOOD


def test_replay_does_not_count_the_flows_of_a_file_that_it_refuses():
    replay = LocalReplay(load(None, {"paths": [str(SAMPLES)]}))
    assert "surge" in [alert["kind"] for alert in replay.alerts()]
    view = replay.view()
    assert view.flows - view.ignored == sum(point.flows for point in view.traffic)
    assert view.ignored == (SAMPLES / "six_columns.csv").read_text().count("\n") - 1
