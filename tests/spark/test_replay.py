from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest

from flowminer.batch.replay import LocalReplay
from flowminer.batch.spark import panes, replay, spark_replay
from flowminer.config import load
from tests.spark.traffic import START, TENANT, VICTIM, enriched, traffic

pytestmark = pytest.mark.slow

FLOWS = traffic(900, 30, flood=(500, 620))


def without_trends(view):
    """Whether a trend has a point for a window in which its pattern was not frequent depends on the tally."""
    return replace(view, patterns=[replace(pattern, trend=[]) for pattern in view.patterns])


@pytest.fixture
def both(master, tmp_path, monkeypatch):
    """Replays the folder both ways, with few panes to a job, and returns the one feed and view."""
    monkeypatch.setattr(replay, "SHARD_PANES", 25)
    monkeypatch.setattr(panes, "ROUND_PANES", 40)

    def run(**settings):
        config = load(None, {"paths": [str(tmp_path)], "learning": "4m", **settings})
        alone, spread = LocalReplay(config), spark_replay(config, master)
        feed = list(alone.alerts())
        assert list(spread.alerts()) == feed
        assert without_trends(spread.view()) == without_trends(alone.view())
        return feed, alone.view()

    return run


def names_the_victim(feed):
    return any(alert["kind"] == "surge" and alert["pattern"].get("dstIP") == VICTIM for alert in feed)


def test_event_time_with_unsorted_files_wild_times_and_thinned_panes(both, tmp_path):
    first, second, *others = FLOWS.partition_by("erspanip")
    wild = pl.when(pl.int_range(pl.len()).is_in([2000, 2001])).then(pl.col("time") - 10**10).otherwise("time")
    first.with_columns(time=wild).write_csv(tmp_path / "east.csv")
    second.sample(fraction=1, shuffle=True, seed=1).write_parquet(tmp_path / "north.parquet")
    pl.concat(others).sort("time").write_csv(tmp_path / "west.csv")
    latecomer = first.filter(pl.col("time") > 1000 * (START + 100)).head(2200)
    latecomer.with_columns(time=pl.col("time") - 10**10 * (pl.int_range(pl.len()) == 5)).write_csv(tmp_path / "zed.csv")
    feed, view = both(max_pane_flows=1200, min_support="4%")
    assert names_the_victim(feed) and view.clock == "event" and view.late == 3
    assert view.thinned  # no pane is over the cap, but the unsorted file keeps all of them open


def test_stamped_files_of_two_series_at_two_cadences(both, tmp_path):
    """The window keeps the slower series' part of a pane after the other's has left it."""
    flows = traffic(900, 110, flood=(600, 780)).with_columns(bytes=pl.int_range(pl.len()) % 1500)
    period = 60 * (1 + pl.col("srcPort") % 2)
    for (second, length), part in flows.group_by(second=pl.col("time") // 1000 // period * period, length=period):
        stamp = datetime.fromtimestamp(second, UTC)
        part.drop("time").write_csv(tmp_path / f"flowevent{stamp:%Y%m%d%H%M%S}_cluster{length}.csv")
    feed, view = both(weight="bytes", max_pane_flows=8000)
    assert names_the_victim(feed) and view.clock == "stamp" and view.thinned


def test_extra_fields_long_sampled_flows_watches_and_a_wrong_clock(both, tmp_path):
    flows = enriched(FLOWS).with_columns(duration=pl.when(pl.int_range(pl.len()) % 50 == 0).then(600).otherwise(1))
    ahead = pl.col("erspanip") == pl.col("erspanip").max()
    flows.with_columns(time=pl.col("time") + 3_600_000 * ahead).write_csv(tmp_path / "flows.csv")
    limit = {"match": "action=deny", "per": "tenant", "above": "5flows/s"}
    share = {"match": "action=deny", "min_support": "2%"}
    feed, _ = both(fields="+tenant", weight="bytes", watch=[limit, share])
    assert names_the_victim(feed) and any(alert["kind"] == "input" for alert in feed)
    frequent = [alert for alert in feed if alert["kind"] == "frequent"]
    assert {"above the limit" in alert["summary"] for alert in frequent if alert["severity"] == "warning"} == {
        False,
        True,
    }
    assert any(alert["pattern"].get("tenant") == TENANT.format(2) for alert in frequent)


def test_a_prefix_that_is_frequent_only_with_its_busy_host(both, tmp_path):
    """In a projected pane the host stands as itself, and its neighbours as their prefix."""
    sources = [f"10.1.1.{1 if n % 2 else 2 + n}" if n < 16 else f"{20 + n}.0.0.1" for n in range(100)]
    rows = [*sources * 10, *sources[:-2], "10.1.1.1", "10.1.1.1"]  # the host has 10% of one pane, and of no window
    pl.DataFrame({"srcIP": rows, "dstPort": range(len(rows))}).write_csv(tmp_path / "flows.csv")
    _, view = both(window="400rows", slide="100rows")
    assert [pattern.text for pattern in view.patterns] == ["srcIP=10.1.1.0/24"]


def test_rows_with_a_least_count_alone(both, tmp_path):
    FLOWS.filter(pl.col("srcPort") % 2 == 0).write_csv(tmp_path / "east.csv")
    FLOWS.filter(pl.col("srcPort") % 2 == 1).write_csv(tmp_path / "west.csv")
    feed, view = both(window="2000rows", slide="500rows", min_count=90, since=str(START + 60))
    assert names_the_victim(feed) and view.clock == "rows" and view.ignored


def test_the_driver_gets_no_pane_whole_while_nothing_fires(both, tmp_path, monkeypatch):
    traffic(20, 1000).drop("time").write_csv(tmp_path / "flows.csv")
    monkeypatch.setattr(panes.RemotePanes, "whole", lambda *asked: pytest.fail(f"fetched {asked}"))
    feed, view = both(window="10000rows", slide="5000rows")
    assert feed and view.slides >= 4
