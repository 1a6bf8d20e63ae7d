"""The live feed is replay's, however the input is cut and wherever the daemon restarts."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from flowminer.synthetic.events import Flood, Outage
from tests.engine.driving import T0, Live, between, plain, replay, seconds, site, traffic

pytestmark = pytest.mark.slow

SETTINGS = {"learning": "4m"}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    events = [Flood(T0 + 490, T0 + 620, "10.2.9.80"), Outage(T0 + 470, T0 + 600, site().services[0])]
    frame = traffic(0, 860, 30, events)
    feed, _ = replay(tmp_path_factory.mktemp("story"), {"all.csv": frame}, **SETTINGS)
    changes = {(line["kind"], line["status"]) for line in feed}
    assert changes >= {(kind, status) for kind in ("frequent", "surge", "drop") for status in ("firing", "resolved")}
    return frame, feed


def until(feed, end):
    return [line for line in feed if seconds(line["time"]) <= end]


@pytest.mark.parametrize(("seed", "series"), [(0, 1), (1, 2), (2, 3)])
def test_reads_files_series_and_restarts_change_nothing(story, tmp_path, seed, series):
    frame, _ = story
    rng, live = np.random.default_rng(seed), Live(**SETTINGS)
    frame = frame.with_columns(series=rng.integers(0, series, len(frame)))
    files = {f"{'abc'[which]}.csv": frame.filter(series=which).drop("series") for which in range(series)}
    expected, _ = replay(tmp_path, files, **SETTINGS)
    cuts = [0, 20, *sorted(rng.uniform(20, 860, 70)), 860]
    for number, (start, end) in enumerate(pairwise(cuts)):
        for which in rng.permutation(series):
            if len(part := between(frame, start, end).filter(series=which).drop("series")):
                live.read(part, f"{'abc'[which]}-part{number // 9}.csv")
            if rng.random() < 0.2 / series:
                live.restart()
        live.wait(1.1)
    assert (live.end, live.view.late) == (850, 0)
    assert live.feed == until(expected, 850)


def test_a_backlog_of_several_series_merges_by_time(story, tmp_path):
    frame, _ = story
    live = Live(**SETTINGS)
    halves = {"a.csv": (frame[::2], 900), "b.csv": (frame[1::2], 3100)}
    expected, _ = replay(tmp_path, {name: half for name, (half, _) in halves.items()}, **SETTINGS)
    unread = {name: list(half.iter_slices(size)) for name, (half, size) in halves.items()}
    while unread:
        name = min(sorted(unread), key=live.pipeline.progress)
        part = unread[name].pop(0)
        unread = {name: parts for name, parts in unread.items() if parts}
        live.now += 0.6
        live.read(part, name, waiting=unread)
    live.wait(1)
    assert live.feed == until(expected, 850)


def test_stored_files_need_no_order(story, tmp_path):
    frame, expected = story
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1)
    feed, view = replay(tmp_path, {"b.csv": shuffled[:9000], "a.csv": shuffled[9000:]}, **SETTINGS)
    assert (feed, view.late) == (expected, 0)


@pytest.mark.parametrize("pieces", [1, 7])
def test_dropped_files_need_no_order(story, pieces):
    frame, expected = story
    live = Live(**SETTINGS)
    for number in range(3):
        file = between(frame, 300 * number, 300 * number + 300).sample(fraction=1, shuffle=True, seed=number)
        parts, name = list(file.iter_slices(len(file) // pieces + 1)), f"part{number}.csv"
        for part in parts:
            live.now += 0.4
            live.read(part, name, waiting=[] if part is parts[-1] else [name])
        live.wait(1.5)
    assert live.view.late == 0
    assert live.end >= 690
    assert live.feed == until(expected, live.end)


def test_jitter_changes_nothing(story):
    frame, expected = story
    live = Live(**SETTINGS)
    arrives = frame["time"] - T0 + np.random.default_rng(0).uniform(0, 1.8, len(frame))
    for part in frame.with_columns(at=arrives).sort("at").group_by(pl.col("at") // 3, maintain_order=True):
        live.now += 1
        live.read(part[1].drop("at"))
    assert live.feed == until(expected, 850)


@pytest.mark.parametrize("timed", [True, False])
def test_windows_of_rows(story, tmp_path, timed):
    frame = story[0] if timed else story[0].drop("time")
    settings = SETTINGS | {"window": "3000rows", "slide": "500rows"}
    frame = frame[: len(frame) // 500 * 500]
    expected, _ = replay(tmp_path, {"flows.csv": frame}, **settings)
    live = Live(**settings)
    for number, part in enumerate(frame.iter_slices(777)):
        live.read(part)
        if number % 5 == 0:
            live.restart()
    assert live.lines("surge")
    assert live.feed == plain(expected)


def test_thinning_does_not_depend_on_the_cuts(story, tmp_path):
    frame, settings = between(story[0], 400, 600), {"max_pane_flows": 200}
    live = Live(**settings)
    for number, part in enumerate(frame.iter_slices(173)):
        live.now += 1
        live.read(part)
        if number % 40 == 0:
            live.restart()
    other = Live(**settings)
    for part in frame.iter_slices(401):
        other.now += 1.5
        other.read(part)
    assert any(line["window"].get("estimated") for line in live.feed)
    assert (live.feed, live.view.thinned) == (other.feed, other.view.thinned)
