"""Made-up flows with every kind of value, a history of them, and their recount."""

from collections import Counter

import numpy as np
import polars as pl

from flowminer.config import load
from flowminer.config.history import History
from flowminer.engine.recording import Recording
from flowminer.formats.frames import read_frame
from flowminer.schema.columns import join
from flowminer.store.history.recorder import Recorder
from flowminer.windows.open_panes import by_key
from flowminer.windows.panes import Pane

START = 1_767_225_600
TEXTS = ["shop", "a name that is longer than sixteen bytes", "<b>ü & 名前</b>", None]


def made_up(rows, seconds, seed=0):
    rng = np.random.default_rng(seed)

    def skewed(values):
        shares = 1 / np.arange(1, len(values) + 1)
        return pl.Series(values).gather(rng.choice(len(values), rows, p=shares / shares.sum()))

    servers = ["10.2.0.1", "2001:db8::1", "10.2.1.7", "2001:db8:1::9", *(f"10.3.0.{n}" for n in range(60))]
    return pl.DataFrame(
        {
            "time": START + np.sort(rng.integers(0, seconds * 1000, rows)) / 1000,
            "srcIP": skewed([*(f"10.1.{n % 7}.{n}" for n in range(200)), "02:00:00:00:00:01"]),
            "srcPort": 1024 + np.arange(rows) % 60_000,
            "dstIP": skewed(servers),
            "dstPort": skewed([443, 53, 0, 65535, None]),
            "proto": skewed(["tcp", "udp"]),
            "rtt": skewed([1.5, 12.25, None, 0.0, 300.0]),
            "erspanip": skewed(["192.0.2.1", "192.0.2.2"]),
            "bytes": np.minimum(40 * (1 + rng.pareto(1.1, rows)), 1e10).astype(np.int64),
            "copy": skewed(TEXTS),  # as one of the history's own columns is called
        }
    )


def panes_of(frame, seconds=10):
    reading = load(None, {"fields": "+copy"}).reading
    flows = join([batch.flows for batch in read_frame(frame, reading)])
    return [Pane.of(some, "flows.csv") for _, some in by_key(flows.time // (seconds * 1000), flows)]


def recorder_in(folder, state=None, **settings):
    recorder = Recorder(folder / "history", History(**settings), state or Recording())
    recorder.open()
    return recorder


def commit(recorder, panes):
    recorder.state.waiting += panes
    recorder.write(can_commit=True)
    recorder.publish()


def record(folder, frame, at_a_time=10, seconds=10, **settings):
    recorder, panes = recorder_in(folder, **settings), panes_of(frame, seconds)
    for first in range(0, len(panes), at_a_time):
        commit(recorder, panes[first : first + at_a_time])
        recorder.keeper.flow_time = int(panes[first].parts[0].flows.time[0])
        recorder.keeper.tidy()
    return recorder


def recount(frame, by, weight="flows"):
    counts = Counter()
    for row in frame.drop_nulls(by).iter_rows(named=True):
        counts[tuple(str(row[name]) for name in by)] += row.get(weight, 1)
    return dict(counts)


def counts(found, by):
    return {tuple(each.pattern[name] for name in by): each.count for each in found}
