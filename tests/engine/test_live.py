"""Provisional windows, the wall clock, reloads and long runs."""

import numpy as np
import polars as pl
import pytest

from tests.engine.driving import T0, YEAR, Live, rows, stamped, steady, traffic


def shown(live):
    return {pattern.text: pattern.count for pattern in live.view.patterns}


@pytest.mark.parametrize(("timed", "settings"), [(True, {}), (False, {}), (False, {"window": "2000rows"})])
def test_a_pause_publishes_the_open_window(timed, settings):
    live = Live(**settings)
    live.read(steady(0, 5)[:, 1 - timed :])
    live.wait(1.5)
    assert (live.view.window, live.feed) == (None, [])
    live.wait(1)
    assert (live.view.provisional, shown(live)) == (True, {"dstIP=10.0.0.1 dstPort=443": 50})
    live.restart()
    live.wait(3600)
    assert [line["count"] for line in live.feed] == [50]
    assert live.view.window["flows"] == 50
    assert live.view.slides <= 1


def test_a_provisional_window_is_no_longer_than_any_other():
    live = Live()
    live.read(steady(0, 300).sample(fraction=1, shuffle=True, seed=0))
    live.wait(3)
    assert (live.end, live.view.window["flows"], live.view.provisional) == (300, 600, True)


def test_first_alerts_come_though_the_closed_panes_were_too_thin():
    live = Live()
    live.read(pl.concat([rows([1, 2]), steady(20, 28)]))
    live.wait(3)
    assert [line["count"] for line in live.feed] == [82]


@pytest.mark.parametrize("step", [3600, -3600, -15, YEAR])
@pytest.mark.parametrize("timed", [True, False])
def test_a_step_of_the_wall_clock_loses_no_row_and_makes_no_series_stale(step, timed):
    live = Live(now=T0 + 1)
    for time in range(0, 300, 5):
        live.now += step * (time == 105)
        live.wait(5)
        live.read(steady(time, time + 5)[:, 1 - timed :])
    assert (live.pages, live.view.late) == ([], 0)
    assert live.in_panes >= 2900
    assert live.view.window["flows"] in (550, 600)


def test_the_trend_has_a_patterns_support_from_before_it_was_maximal():
    live = Live(window="10s", slide="10s", fields="dstIP,dstPort")
    live.follow(0, 30, flows=steady(0, 30, rate=30))
    varied = steady(30, 50, rate=30).with_columns(dstPort="srcPort")
    live.follow(30, 50, flows=varied)
    (pattern,) = live.view.patterns
    assert (pattern.text, pattern.trend) == ("dstIP=10.0.0.1", [1, 1, 1, 1])


@pytest.mark.parametrize(
    ("settings", "flows", "patterns"),
    [
        ({"window": "120s"}, 1200, {"dstIP=10.0.0.1 dstPort=443": 1200}),
        ({"window": "30s", "slide": "5s"}, 300, {"dstIP=10.0.0.1 dstPort=443": 300}),
        ({"window": "500rows"}, 500, {"dstIP=10.0.0.1 dstPort=443": 500}),
        ({"weight": "bytes"}, 600, {"dstIP=10.0.0.1 dstPort=443": 4200}),
        ({"fields": "dstPort"}, 600, {"dstPort=443": 600}),
        ({"fields": "rtt"}, 600, {}),
        ({"exact": True}, 600, {"dstIP=10.0.0.1 dstPort=443": 600}),
        ({"min_count": 5000}, 600, {}),
    ],
)
@pytest.mark.parametrize("by_restart", [False, True])
def test_new_settings_take_effect(settings, flows, patterns, by_restart):
    live, frame = Live(), steady(0, 300, bytes=7)
    live.follow(0, 100, flows=frame)
    if by_restart:
        live.config = type(live.config)(**settings)
        live.restart()
    else:
        live.reload(**settings)
    live.follow(100, 300, flows=frame)
    assert (live.view.window["flows"], shown(live), live.view.late) == (flows, patterns, 0)
    assert live.in_panes >= 2900
    assert [" ".join(map("=".join, alert["pattern"].items())) for alert in live.view.firing] == list(patterns)


def test_another_support_shows_at_once():
    live = Live(fields="dstPort")
    live.follow(0, 50, flows=pl.concat([steady(0, 50, rate=19), steady(0, 50, rate=1, dstPort=22)]).sort("time"))
    live.reload(fields="dstPort", min_support="5%")
    assert shown(live) == {"dstPort=443": 760, "dstPort=22": 40}


def test_another_window_keeps_the_panes():
    live = Live()
    live.follow(0, 100, flows=steady(0, 100))
    live.reload(window="30s")
    assert (live.end, live.view.window["flows"]) == (90, 300)


def test_after_another_slide_every_cluster_is_still_waited_for():
    live = Live()
    for number in range(4):
        if number == 3:
            live.reload(slide="20s")
        for cluster, pause in (("a", 60), ("b", 240)):
            live.read(steady(300 * number, 300 * number + 300, rate=2), stamped(300 * number, cluster))
            live.wait(pause)
    assert (live.view.late, live.in_panes) == (0, 4 * 1180)


def test_another_slide_pages_nobody():
    live, frame = Live(learning="3m"), traffic(0, 600)
    live.follow(0, 305, step=5, flows=frame)
    live.reload(learning="3m", slide="5s")
    live.follow(305, 600, step=5, flows=frame)
    assert (live.view.learned, live.pages) == (1, [])


def test_nothing_is_drawn_again_while_nothing_changes():
    live = Live()
    live.follow(0, 50, flows=steady(0, 50))
    live.wait(3)
    before = live.view
    live.wait(0.1)
    assert live.view is before
    live.wait(30)
    assert live.view.patterns is before.patterns
    assert live.view.traffic is before.traffic


@pytest.mark.slow
def test_the_state_does_not_grow_with_the_number_of_files():
    live, sizes = Live(), []
    for day in range(6):
        for number in range(24 * day, 24 * day + 24):
            for _ in range(30):
                live.now += 120
                live.advance()
            live.pipeline.files.forget(list(live.pipeline.state.files))
            live.read(steady(3600 * number, 3600 * number + 10, rate=2), f"flows-{number}.csv")
        state = live.pipeline.state
        sizes.append(len(state.series_layouts) + len(state.files) + len(state.series.series))
        sizes[-1] += len(state.engine.detector.sources.series)
    assert sizes[-1] <= 1.1 * sizes[3]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_mixture_of_files_and_times_is_taken(seed):
    rng = np.random.default_rng(seed)
    choices = [{}, {"weight": "bytes"}, {"slide": "1s"}, {"window": "40rows"}, {"max_pane_flows": 1}, {"min_count": 3}]
    choices += [{"ignore": ["dstPort=443"]}, {"fields": "rtt"}, {"exact": True}]
    live, read = Live(learning="30s"), 0
    for _ in range(45):
        time = int(rng.choice([0, 0, 0, 300, -T0 + 1e9, 7e9, YEAR])) + int(rng.integers(0, 900))
        frame = rows(time + rng.uniform(0, 40, rng.choice([1, 9, 300])), bytes=int(rng.choice([0, 1 << 40])))
        timed = bool(rng.random() < (0.8 if seed % 2 else 0.2))
        name = str(rng.choice(["a", "b"])) + "ut"[timed]
        live.read(frame[:, 1 - timed :], stamped(time, name) if rng.random() < 0.6 else f"{name}.csv")
        read += len(frame)
        live.now += float(rng.choice([0, 0, 0, -500, 9000]))
        live.wait(rng.choice([0.5, 3, 3, 450]))
        if rng.random() < 0.15:
            live.reload(learning="30s", **choices[rng.integers(len(choices))])
        if rng.random() < 0.15:
            live.restart()
    assert live.view.flows == read
    assert [line["seq"] for line in live.feed] == list(range(1, len(live.feed) + 1))
