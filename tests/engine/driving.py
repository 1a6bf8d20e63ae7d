"""Drives the pipeline as the daemon does, with a made-up wall clock."""

import io
import json
from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl

from flowminer.batch.replay import LocalReplay
from flowminer.config import Config
from flowminer.engine.live import Pipeline
from flowminer.files.chunk import Chunk
from flowminer.files.names import series_of, stamp_of
from flowminer.store.values import EngineCodec
from flowminer.synthetic.network import Network

T0 = 1_767_225_600  # Thursday, 2026-01-01T00:00:00Z
YEAR = 365 * 86_400


@cache
def site():
    return Network(seed=1, clients=200, services=12, probes=2, swing=0)


def traffic(start, seconds, rate=20, events=()):
    return site().flows(T0 + start, seconds, rate, events)


def rows(times, **fields):
    """Flows at so many seconds after T0, which have nothing in common but `fields`."""
    times = np.asarray(times, float)
    columns = {name: pl.lit(value) for name, value in ({"dstIP": "10.0.0.1", "dstPort": 443} | fields).items()}
    return pl.DataFrame({"time": T0 + times, "srcPort": 1024 + np.arange(len(times)) % 60_000}).with_columns(**columns)


def steady(start, end, rate=10, **fields):
    return rows(np.arange(start * rate, end * rate) / rate, **fields)


def between(frame, start, end):
    return frame.filter(pl.col("time").is_between(T0 + start, T0 + end, closed="left"))


def stamped(seconds, cluster):
    return f"flowevent{datetime.fromtimestamp(T0 + seconds, UTC):%Y%m%d%H%M}_{cluster}.csv"


def csv(frame, header=True):
    return frame.write_csv(include_header=header, float_precision=3).encode()


def seconds(text):
    return datetime.fromisoformat(text).timestamp() - T0


def plain(lines):
    """As JSON has them, less the command, which names the files."""
    lines = json.loads(json.dumps(lines))
    for line in lines:
        line["evidence"].pop("command", None)
    return lines


def replay(folder, files, **settings):
    folder.mkdir(exist_ok=True)
    for name, frame in files.items():
        (folder / name).write_bytes(frame if isinstance(frame, bytes) else csv(frame))
    run = LocalReplay(Config(paths=[str(folder / name) for name in files], **settings))
    lines = json.dumps(list(run.alerts())).replace(f"{folder}/", "")  # a series is named as `Live` names it
    return plain(json.loads(lines)), run.view()


def _stored(arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


class Live:
    def __init__(self, now=T0, **settings):
        self.now, self.config = float(now), Config(**settings)
        self.pipeline = Pipeline(self.config)
        self.feed, self.slid = [], []
        self._streams, self._blobs, self._codec = {}, {}, EngineCodec()

    @property
    def view(self):
        return self.pipeline.view

    @property
    def end(self):
        return seconds(self.view.window["end"])

    @property
    def in_panes(self):
        """The rows of all closed panes that were slides."""
        return sum(point.flows for point in self.view.traffic)

    @property
    def pages(self):
        return [line for line in self.feed if line["severity"] != "info"]

    def lines(self, kind):
        return [line for line in self.feed if line["kind"] == kind]

    def read(self, frame, name="flows.csv", waiting=(), written=None):
        grew = name in self._streams
        stream = self._streams.setdefault(name, len(self._streams))
        modified = self.now if written is None else written
        data = frame if isinstance(frame, bytes) else csv(frame, header=not grew)
        self.pipeline.ingest(Chunk(stream, series_of(name), name, data, stamp_of(name), modified, grew), self.now)
        self.advance([series_of(name) for name in waiting])

    def advance(self, waiting=()):
        self.feed += plain(self.pipeline.advance(self.now, waiting))

    def wait(self, length):
        length = float(length)
        while length > 0:
            step = min(length, 10 if length < 1000 else 100)
            self.now, length = self.now + step, length - step
            self.advance()

    def follow(self, start, end, step=10, **files):
        """Appends each frame's rows to its file as their time comes."""
        for time in range(start, end, step):
            self.now += step
            for name, frame in files.items():
                if len(part := between(frame, time, time + step)):
                    self.read(part, f"{name}.csv")
            self.advance()

    def reload(self, **settings):
        self.config = Config(**settings)
        self.pipeline.reconfigure(self.config)
        self.advance()

    def restart(self, down=0):
        """A blob is stored once, as the daemon stores it, so one that changed under its name would show."""
        record, blobs = self._codec.encode(self.pipeline.state)
        self._blobs = {name: self._blobs.get(name) or _stored(make()) for name, make in blobs.items()}
        record, self._codec = json.loads(json.dumps(record, allow_nan=False)), EngineCodec()
        state = self._codec.decode(record, lambda name: dict(np.load(io.BytesIO(self._blobs[name]))))
        self.pipeline = Pipeline(self.config, state)
        self.now += down
