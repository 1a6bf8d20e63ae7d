"""Fills a history through the daemon's own writer, and times queries to it: python -m benchmarks.history"""

import argparse
import os
import pickle
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from benchmarks import live
from benchmarks.inputs import DATA, EPOCH, NETWORK
from flowminer.config import Config
from flowminer.config.history import History
from flowminer.engine.recording import Recording
from flowminer.engine.view import Health, View
from flowminer.formats.frames import read_frame
from flowminer.schema.columns import join
from flowminer.schema.times import DAY, HOUR, MINUTE, SECOND, time_text
from flowminer.store.history.recorder import Recorder
from flowminer.web.server import Server
from flowminer.windows.panes import Pane

PANE_ROWS, DISTINCT_PANES = 100_000, 20
RUNS = 5
TOTAL = r'id="total">\s*<b>(.*?)</b>'  # of the page


def distinct_panes(rate):
    """Of twelve columns. They come round again and again, with other times and other bytes."""
    for number in range(DISTINCT_PANES):
        frame = NETWORK.flows(EPOCH + number * 3600, 1.2 * PANE_ROWS / rate, rate).head(PANE_ROWS)
        port = pl.col("dstPort")
        frame = frame.with_columns(
            proto=pl.when(port == 53).then(17).otherwise(6),
            tcpFlags=pl.when(pl.col("srcPort") % 9 == 0).then(2).otherwise(27),
            inIf=pl.col("srcIP").hash() % 24,
        )
        yield frame, join([batch.flows for batch in read_frame(frame, Config().reading)])


def fill(recorder, rate, days):
    """Returns the true flows and bytes of each day, by destination."""
    rng, panes, truth = np.random.default_rng(0), list(distinct_panes(rate)), {}
    length = PANE_ROWS * SECOND // rate
    for number, start in enumerate(range(EPOCH * SECOND, EPOCH * SECOND + days * DAY, length)):
        frame, flows = panes[number % DISTINCT_PANES]
        times = start + np.sort(rng.integers(0, length, len(flows)))
        packets = np.minimum(1 + rng.pareto(1.2, len(flows)) * 4, 1e7).astype(np.int64)
        volumes = {"packets": packets, "bytes": packets * rng.integers(60, 1500, len(flows))}
        recorder.state.waiting.append(Pane.of(replace(flows, time=times, numbers=volumes), "flows.csv"))
        if recorder.fills_a_file(recorder.waiting_rows, 1):
            recorder.write(can_commit=True)
        recorder.publish()
        recorder.keeper.flow_time = start
        recorder.keeper.tidy()
        sums = frame.with_columns(day=(times - EPOCH * SECOND) // DAY, bytes=volumes["bytes"])
        for day, address, *weights in sums.group_by("day", "dstIP").agg(pl.len(), pl.sum("bytes")).rows():
            for measure, weight in zip(("flows", "bytes"), weights, strict=True):
                truth.setdefault((day, measure), Counter())[address] += weight
    recorder.write(can_commit=True)
    recorder.publish()
    recorder.keeper.tidy()
    return truth


def worst_error(client, truth):
    """Of any share over 1% in any day."""
    errors = []
    for (day, measure), true in truth.items():
        since = EPOCH * SECOND + day * DAY
        given = {"by": "dstIP", "weight": measure, "since": time_text(since), "until": time_text(since + DAY)}
        shares = {
            row["pattern"]["dstIP"]: row["support"] for row in client.get("api/v1/query", params=given).json()["rows"]
        }
        large = {address: weight / true.total() for address, weight in true.items() if weight > true.total() / 100}
        errors += [abs(shares.get(address, 0) / share - 1) for address, share in large.items()]
    return max(errors)


def beside_a_daemon(history, end, asking):
    """The worst slide and scrape of the real daemon at 5,000 flows a second, with or without queries end to end."""
    flows = NETWORK.flows(end / SECOND, 45, 5000)
    seconds = flows.group_by(flows["time"] // 1, maintain_order=True)
    traffic = [part.write_csv(include_header=number == 0).encode() for number, (_, part) in enumerate(seconds)]
    with tempfile.TemporaryDirectory(dir=DATA) as temporary, ThreadPoolExecutor(1) as pool:
        shutil.copytree(history, Path(temporary, "state/history"), copy_function=os.link)
        with live.started(Path(temporary)) as daemon:
            over, slides, scrapes = threading.Event(), [], []

            def ask():
                while asking and not over.is_set():
                    daemon.http.get(
                        "/explore", params={"since": time_text(end - 35 * DAY)}, timeout=60
                    ).raise_for_status()

            asked = pool.submit(ask)
            for _ in live.feed(daemon, Path(temporary), traffic):
                began = time.perf_counter()
                slides.append(daemon.metrics()["flowminer_slide_duration_seconds"])
                scrapes.append(time.perf_counter() - began)
            over.set()
            asked.result()
    return f"the worst slide {1000 * max(slides):.0f} ms and the worst scrape {1000 * max(scrapes):.0f} ms"


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=100, help="flows a second")
    parser.add_argument("--days", type=int, default=35)
    parser.add_argument("--max-size", default="2GB")
    given = parser.parse_args(words)
    state, end = DATA / f"history-{given.rate}-{given.days}-{given.max_size}", EPOCH * SECOND + given.days * DAY
    if not (known := state / "truth.pickle").exists():  # like the other inputs, it is made once
        shutil.rmtree(state, ignore_errors=True)
        state.mkdir(parents=True)
        recorder = Recorder(state / "history", History(max_size=given.max_size), Recording())
        recorder.open()
        known.write_bytes(pickle.dumps(fill(recorder, given.rate, given.days)))
    truth, recorder = pickle.loads(known.read_bytes()), Recorder(state / "history", History(), Recording())
    recorder.keeper.load()
    health = recorder.health()
    whole = (end - (health.thinned_until or health.oldest)) / HOUR
    print(f"{given.rate * given.days * 86400:,} rows:", end=" ")
    print(f"{health.size / 1e9:.2f} GB in {len(list(recorder.folder.iterdir()))} files, the last {whole:.0f} h whole")

    server = Server(Config(listen="127.0.0.1:0"), View, lambda: Health(ready=True, history=recorder.health()))
    server.start()
    client = httpx.Client(base_url=server.url, timeout=60, trust_env=False)
    print(f"The worst error of a day's share over 1%: {worst_error(client, truth):.1%}")
    host = NETWORK.clients[100]
    queries = {
        "API, by dstIP": ("api/v1/query", {"by": "dstIP"}),
        "API, by two fields in bytes": ("api/v1/query", {"by": "srcIP,dstPort", "weight": "bytes"}),
        "API, one host's peers": ("api/v1/query", {"by": "dstIP", "where": f"host={host}"}),
        "API, by srcIP and srcPort: nearly a group for each row": ("api/v1/query", {"by": "srcIP,srcPort"}),
        "Page, all flows": ("explore", {}),
        "Page, one host": ("explore", {"where": host}),
    }
    periods = {
        "20 min": (20 * MINUTE, 0),
        "last day": (DAY, 0),
        "first day": (DAY, given.days - 1),
        "all": (given.days * DAY, 0),
    }
    print("| Median seconds (~ is an estimate) |", " | ".join(periods), "|")
    for name, (path, query) in queries.items():
        cells = []
        for length, days_back in periods.values():
            until, seconds = end - days_back * DAY, []
            for _ in range(RUNS):
                answer = client.get(
                    path, params=query | {"since": time_text(until - length), "until": time_text(until)}
                )
                seconds.append(answer.raise_for_status().elapsed.total_seconds())
            estimated = '"estimated": true' in answer.text or "≈" in "".join(re.findall(TOTAL, answer.text))
            cells.append(f"{statistics.median(seconds):.2f}{' ~' * estimated}")
        print(f"| {name} |", " | ".join(cells), "|")
    server.stop()
    cells = []
    for length, days_back in periods.values():
        until, began = end - days_back * DAY, time.perf_counter()
        command = [
            "top",
            "--state-dir",
            state,
            "--by",
            "dstIP",
            "--since",
            time_text(until - length),
            "--until",
            time_text(until),
        ]
        subprocess.run([sys.executable, "-m", "flowminer", *command], check=True, capture_output=True)
        cells.append(f"{time.perf_counter() - began:.2f}")
    print("| `top --by dstIP`, the whole command on every stored row |", " | ".join(cells), "|")
    for asking in (False, True):
        print("With queries:" if asking else "With no query:", beside_a_daemon(recorder.folder, end, asking))


if __name__ == "__main__":
    main()
