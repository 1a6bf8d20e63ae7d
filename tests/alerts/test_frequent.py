import polars as pl
import pytest

from flowminer.batch.replay import LocalReplay
from flowminer.config import Config
from tests.engine.driving import Live, seconds, steady

PANE_WINDOWS = {"window": "10s", "slide": "10s"}


def ports(*panes, **fields):
    """Each pane has 400 flows: so many to port 22, and the others to a port of their own."""
    frames = [
        steady(10 * number, 10 * number + 10, rate=40, **fields).with_columns(
            dstPort=pl.when(pl.int_range(400) < count).then(22).otherwise("srcPort")
        )
        for number, count in enumerate([*panes, 0])
    ]
    return pl.concat(frames)


def run(frame, **settings):
    live = Live(**PANE_WINDOWS | {"fields": "dstPort"} | settings)
    live.read(frame)
    live.wait(1.2)
    return live


def changes(live):
    return [(seconds(line["time"]), line["status"], line["severity"]) for line in live.feed]


@pytest.mark.parametrize(
    ("panes", "expected"),
    [
        ([40], [(10, "firing")]),
        ([39, 39, 39, 39], []),
        ([0, 40, 40, 40], [(40, "firing")]),
        ([0, 40, 40, 39, 40, 40], []),
        ([40, *[20] * 9], [(10, "firing")]),
        ([40, *[19] * 6], [(10, "firing"), (70, "resolved")]),
        ([40, *[0] * 5, 20, *[0] * 5], [(10, "firing")]),
    ],
)
def test_when_a_pattern_fires_and_resolves(panes, expected):
    assert changes(run(ports(*panes))) == [(*change, "info") for change in expected]


@pytest.mark.parametrize(
    ("settings", "least"), [({"min_support": "1%"}, 20), ({"min_count": 5}, 5), ({"min_count": 300}, 300)]
)
def test_the_least_count(settings, least):
    assert not run(ports(least - 1), **settings).feed
    assert [line["count"] for line in run(ports(least), **settings).feed] == [least]


def test_a_least_count_alone_holds_while_traffic_grows():
    panes = [steady(10 * n, 10 * n + 10, rate=int(20 * 1.3**n)).with_columns(dstPort="srcPort") for n in range(20)]
    frame = pl.concat([*panes, steady(0, 200, rate=1).cast({"dstPort": pl.Int64})]).sort("time")
    live = Live(window="600s", min_count=185, fields="dstPort")
    live.follow(0, 200, flows=frame)
    assert [(pattern.text, pattern.count) for pattern in live.view.patterns] == [("dstPort=443", 190)]


def test_no_subset_or_superset_of_a_firing_pattern_fires():
    hosts = pl.format("10.0.0.{}", pl.col("srcPort") % 200)
    spread = [steady(start, start + 50, rate=40).with_columns(dstIP=hosts) for start in (0, 100)]
    frame = pl.concat(
        [spread[0], steady(50, 100, rate=40), spread[1].with_columns(dstPort="srcPort")], how="vertical_relaxed"
    )
    live = run(frame, fields="dstIP,dstPort")
    assert [line["pattern"] for line in live.feed] == [{"dstIP": "10.0.0.0/24", "dstPort": "443"}]


def test_a_watch_pages_at_its_own_support():
    watch = [{"match": "dstPort=20-23", "min_support": "5%", "severity": "critical"}]
    live = run(ports(0, 20, 20, 20, *[9] * 6), watch=watch)
    assert changes(live) == [(40, "firing", "critical"), (100, "resolved", "critical")]


def test_a_watch_is_not_hidden_by_a_wider_pattern_that_fires():
    live = run(ports(0, 40, 40, 40), fields="dstIP,dstPort", watch=[{"match": "dstIP=10.0.0.0/8 dstPort=22"}])
    assert [line["pattern"] for line in live.pages] == [{"dstIP": "10.0.0.1", "dstPort": "22"}]


def test_a_watch_comes_and_goes_with_a_reload():
    settings, frame = PANE_WINDOWS | {"fields": "dstPort"}, ports(*[100] * 25)
    live = Live(**settings)
    live.follow(0, 30, flows=frame)
    live.reload(watch=[{"match": "dstPort=22"}], **settings)
    live.follow(30, 80, flows=frame)
    live.reload(**settings)
    live.follow(80, 250, flows=frame)
    steps = [("firing", "info"), ("resolved", "info"), ("firing", "warning"), ("resolved", "warning")]
    assert [change[1:] for change in changes(live)] == [*steps, ("firing", "info")]


def test_ignored_flows_are_counted_and_in_no_window():
    live = run(ports(100, 100), ignore=["dstIP=10.0.0.0/24 dstPort=22"])
    assert (live.feed, live.view.ignored, live.view.window["flows"]) == ([], 200, 300)


@pytest.mark.slow
def test_bursty_real_traffic_gives_a_readable_feed(shared):
    path, hours = shared / "data/traffic/video_rtt.csv", 6.4
    stored = list(LocalReplay(Config(paths=[str(path)], learning="1d")).alerts())
    live, lines = Live(learning="1d"), path.read_bytes().splitlines(keepends=True)
    for first in range(0, len(lines), 60):
        live.read(b"".join(lines[first : first + 60]))
        live.wait(80)
    assert 0 < len(stored) <= 20 * hours
    assert 0 < len(live.feed) <= 20 * hours
    assert live.view.late == 0
