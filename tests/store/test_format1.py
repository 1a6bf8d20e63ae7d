"""What format 1 did not keep is estimated so well that the upgrade pages nobody."""

import json
from pathlib import Path

import numpy as np
import pytest

from flowminer.engine.live import Pipeline
from flowminer.store.format1.pipeline import upgrade_pipeline
from tests.engine.driving import Live
from tests.store.clusters import SILENT, START, STOPPED, VICTIM, files


@pytest.fixture
def live():
    with np.load(Path(__file__).with_name("clusters.npz")) as stored:
        arrays = dict(stored)

    def load(name):
        return {key.split("/")[1]: array for key, array in arrays.items() if key.startswith(f"{name}/")}

    live = Live(now=START + 60 * STOPPED)
    live.pipeline = Pipeline(live.config, upgrade_pipeline(json.loads(arrays["record"].tobytes()), load))
    live.restart()
    return live


def deliver(live, minutes):
    for minute in minutes:
        for name, data in files(minute):
            live.read(data, name)
        live.wait(60)


def test_what_was_firing_ends_and_nothing_else_fires(live):
    firing = {alert["id"]: alert for alert in live.view.firing if alert["kind"] != "frequent"}
    assert {"stale", "surge"} <= {alert["kind"] for alert in firing.values()}
    assert VICTIM in {alert["pattern"].get("dstIP") for alert in firing.values()}
    assert live.view.learned == 1
    deliver(live, range(STOPPED, SILENT.stop))
    assert not [line for line in live.feed if line["pattern"].get("dstIP") == VICTIM and line["kind"] == "surge"]
    deliver(live, range(SILENT.stop, 60))
    lines = [(line["id"], line.get("reason")) for line in live.feed if line["kind"] != "frequent"]
    assert sorted(lines) == [(name, "recovered") for name in sorted(firing)]
    rows = sum(data.count(b"\n") - 1 for minute in range(60) for _, data in files(minute))
    assert (live.view.flows, live.in_panes, live.view.late) == (rows, rows, 0)


def test_the_baseline_has_each_connection_once_in_its_own_series(live):
    memory = live.pipeline.state.engine.detector
    sample, named = memory.baseline.sample, memory.sources.named
    flows = sample.sums("flows")[sample.at <= 1000 * (START + 60 * (SILENT.start - 2))].mean(axis=0)
    by_series = {}
    for number, count in zip(sample.sources.tolist(), flows.tolist(), strict=True):
        by_series[named[number].series] = by_series.get(named[number].series, 0) + count
    assert list(by_series.values()) == pytest.approx([100] * 3, rel=0.05)
