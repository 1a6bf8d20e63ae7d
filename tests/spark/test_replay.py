from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest

from flowminer.batch.replay import Replay
from flowminer.batch.spark import panes, spark_replay
from flowminer.config import load
from tests.spark.traffic import START, VICTIM, traffic

FLOWS = traffic(900, 30, flood=(500, 620))


def without_trends(view):
    """Whether a trend has a point for a window in which its pattern was not frequent depends on the tally."""
    return replace(view, patterns=[replace(pattern, trend=[]) for pattern in view.patterns])


@pytest.fixture
def both(master, tmp_path, monkeypatch):
    """Replays the folder both ways, with few panes to a job, and returns the one feed and view."""
    monkeypatch.setattr(panes, "SHARD_PANES", 25)
    monkeypatch.setattr(panes, "ROUND_PANES", 40)

    def replay(**settings):
        config = load(None, {"paths": [str(tmp_path)], "learning": "4m", **settings})
        alone, spread = Replay(config), spark_replay(config, master)
        feed = list(alone.alerts())
        assert list(spread.alerts()) == feed
        assert without_trends(spread.view()) == without_trends(alone.view())
        return feed, alone.view()

    return replay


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


def test_stamped_files_of_two_series(both, tmp_path):
    flows = traffic(900, 110, flood=(600, 780)).with_columns(bytes=pl.int_range(pl.len()) % 1500)
    for (minute, odd), part in flows.group_by(pl.col("time") // 60_000, pl.col("srcPort") % 2):
        stamp = datetime.fromtimestamp(60 * minute + 5 * odd, UTC)
        part.drop("time").write_csv(tmp_path / f"flowevent{stamp:%Y%m%d%H%M%S}_cluster{odd}.csv")
    feed, view = both(weight="bytes", max_pane_flows=8000)
    assert names_the_victim(feed) and view.clock == "stamp" and view.thinned


def test_rows_with_a_least_count_alone(both, tmp_path):
    FLOWS.filter(pl.col("srcPort") % 2 == 0).write_csv(tmp_path / "east.csv")
    FLOWS.filter(pl.col("srcPort") % 2 == 1).write_csv(tmp_path / "west.csv")
    feed, view = both(window="2000rows", slide="500rows", min_count=90, since=str(START + 60))
    assert names_the_victim(feed) and view.clock == "rows" and view.ignored


def test_the_driver_gets_no_pane_whole_while_nothing_fires(both, tmp_path, monkeypatch):
    traffic(20, 1000).drop("time").write_csv(tmp_path / "flows.csv")
    monkeypatch.setattr(panes.Shards, "fetch", lambda *asked: pytest.fail(f"fetched {asked}"))
    feed, view = both(window="10000rows", slide="5000rows")
    assert feed and view.slides >= 4
