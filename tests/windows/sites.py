"""A site's flows as exporters with faulty clocks and habits write them. `true` is when a row reaches its file."""

from functools import cache

import numpy as np
import polars as pl

from flowminer.synthetic.events import Flood
from flowminer.synthetic.network import Network
from tests.engine.driving import T0, seconds

VICTIM = "10.2.9.80"
FAULTY = "192.0.2.1"
IS_FAULTY = pl.col("erspanip") == FAULTY
TO_2128 = 102 * 365 * 86_400


@cache
def exported(length, flood, rate=40, exporters=8, share=0.1):
    """FAULTY sees `share` of the usual flows. The others share the rest, and a flood that begins at `flood`."""
    events = [Flood(T0 + flood, T0 + flood + 120, VICTIM)] if flood else []
    frame = Network(seed=1, clients=200, services=12, probes=2, swing=0).flows(T0, length, rate, events)
    rng = np.random.default_rng(0)
    is_faulty = (rng.random(len(frame)) < share) & (frame["dstIP"] != VICTIM).to_numpy()
    numbers = pl.Series(np.where(is_faulty, 1, rng.integers(2, exporters + 1, len(frame))))
    return frame.with_columns(erspanip="192.0.2." + numbers.cast(str), true=pl.col("time") - T0)


def skewed(frame, offset, start=0, end=1e9, which=IS_FAULTY):
    is_wrong = which & pl.col("true").is_between(start, end, closed="left")
    return frame.with_columns(time=pl.col("time") + offset * is_wrong.cast(pl.Float64))


def in_packets(frame, size=30):
    """An exporter sends its rows when it has so many."""
    packet = pl.int_range(pl.len()).over("erspanip") // size
    sent = frame.with_columns(packet=packet).with_columns(true=pl.col("true").max().over("erspanip", "packet"))
    return sent.sort("true", "erspanip", "packet", maintain_order=True).drop("packet")


def flushed(frame, period=300, takes=0.0):
    """FAULTY writes only every `period`, which `takes` some seconds."""
    flush = (pl.col("true") // period + 1) * period + pl.col("true") % period / period * takes
    return frame.with_columns(true=pl.when(IS_FAULTY).then(flush).otherwise("true")).sort("true", maintain_order=True)


def one_file(frame):
    return {"flows.csv": frame}


def a_file_each(frame):
    return {
        f"{'-abcdefgh'[int(key[0][-1])]}.csv": part for key, part in frame.group_by("erspanip", maintain_order=True)
    }


def written(frame, start=0, end=1e9):
    return frame.filter(pl.col("true").is_between(start, end, closed="left")).drop("true")


def follow(live, files, start, end, step=5):
    for time in range(start, end, step):
        live.now += step
        parts = [(name, part) for name, frame in files.items() if len(part := written(frame, time, time + step))]
        for number, (name, part) in enumerate(parts):
            live.read(part, name, waiting=[name for name, _ in parts[number + 1 :]])
        live.advance()


def incidents(feed):
    """Those that paged."""
    paged = (line for line in feed if line["severity"] != "info" and line["kind"] not in ("input", "stale"))
    first = {line["id"]: line for line in reversed([line for line in paged if line["status"] == "firing"])}
    return sorted(first.values(), key=lambda line: line["seq"])


def assert_only_the_flood(feed, start, within=60):
    found = [(line["kind"], line["pattern"].get("dstIP"), seconds(line["time"])) for line in incidents(feed)]
    assert [page[:2] for page in found] == [("surge", VICTIM)], [line["summary"] for line in incidents(feed)]
    assert start < found[0][2] <= start + within, found


def warnings(feed):
    lines = (line for line in feed if line["kind"] == "input")
    return [(line["status"], line["pattern"], line["evidence"]["offset_seconds"]) for line in lines]
