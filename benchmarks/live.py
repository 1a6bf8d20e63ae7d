"""Feeds the real daemon in real time, with state and a scraper, and reads off its lag, CPU, memory and writes."""

import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.inputs import DATA, EPOCH, NETWORK
from benchmarks.measure import FLOWMINER, heading, row
from flowminer.synthetic.events import Flood

SECONDS = 120
LEARNING = 40
LONGEST_LAG = 10  # seconds


def with_twelve_fields(flows: pl.DataFrame) -> pl.DataFrame:
    """And bytes and packets."""
    rng, client, server = np.random.default_rng(len(flows)), pl.col("srcIP").hash(), pl.col("dstIP").hash()
    packets = 1 + rng.lognormal(2, 1.3, len(flows)).astype(np.int64)
    return flows.with_columns(
        proto=pl.when(pl.col("dstPort") == 53).then(pl.lit("UDP")).otherwise(pl.lit("TCP")),
        tcpFlags=pl.Series(["ACK"] * 7 + ["SYN", "SYN+ACK", "FIN+ACK"]).gather(rng.integers(0, 10, len(flows))),
        inIf=client % 48,
        outIf=server % 48,
        srcAS=64512 + client % 200,
        dstAS=64512 + server % 20,
        packets=packets,
        bytes=packets * rng.integers(60, 1500, len(flows)),
    )


def seconds_of_traffic(rate: int, flood_load: float = 0, length: int = SECONDS, wide: bool = False) -> list[bytes]:
    """The flood starts after the baseline is learned, and brings the rate up to `rate`."""
    flood = Flood(EPOCH + LEARNING + 10, EPOCH + length, NETWORK.services[50].address, load=flood_load)
    events = [flood] if flood_load else []
    stretches = (NETWORK.flows(EPOCH + at, 10, rate / (1 + flood_load), events) for at in range(0, length, 10))
    stretches = (with_twelve_fields(flows) if wide else flows for flows in stretches)
    seconds = (part for flows in stretches for _, part in flows.group_by(flows["time"] // 1, maintain_order=True))
    return [part.write_csv(include_header=number == 0).encode() for number, part in enumerate(seconds)]


class Daemon:
    def __init__(self, folder: Path, flows: str = "flows.csv", settings: str = "") -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        (folder / "flowminer.yaml").write_text(f"learning: {LEARNING}s\nstate_dir: state\nfeed: feed.jsonl\n{settings}")
        command = [*FLOWMINER, "run", folder / flows, "--config", folder / "flowminer.yaml", "--listen", address]
        began = time.perf_counter()
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        # The server ends a connection that has grown old, which may cross a request.
        self.http = httpx.Client(base_url=f"http://{address}", headers={"Connection": "close"}, trust_env=False)
        while not self._ready():
            assert self.process.poll() is None, "the daemon did not start"
            time.sleep(0.02)
        self.start_seconds = time.perf_counter() - began

    def _ready(self) -> bool:
        try:
            return self.http.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def metrics(self) -> dict[str, float]:
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return {sample.name: sample.value for family in families for sample in family.samples}

    def usage(self) -> tuple[float, float]:
        """Processor seconds, and peak megabytes."""
        proc = Path(f"/proc/{self.process.pid}")
        ticks = sum(map(int, (proc / "stat").read_text().rpartition(")")[2].split()[11:13]))
        peak = (proc / "status").read_text().partition("VmHWM:")[2].split()[0]
        return ticks / os.sysconf("SC_CLK_TCK"), int(peak) / 1024

    def written(self) -> int:
        """Bytes that it has sent to the disk."""
        return int(Path(f"/proc/{self.process.pid}/io").read_text().partition("write_bytes:")[2].split()[0])

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait() == 0


@contextmanager
def started(folder: Path, settings: str = "") -> Iterator[Daemon]:
    (folder / "flows.csv").touch()
    daemon = Daemon(folder, settings=settings)
    try:
        yield daemon
    finally:
        daemon.stop()


def feed(daemon: Daemon, folder: Path, traffic: list[bytes]) -> Iterator[int]:
    """Writes a piece each second, and yields the number of each tenth of a second. All of it must get read."""
    with open(folder / "flows.csv", "ab", 0) as file:
        began = time.monotonic()
        for tenth in range(10 * len(traffic)):
            if tenth % 10 == 0:
                file.write(traffic[tenth // 10])
            yield tenth
            time.sleep(max(0.0, began + (tenth + 1) / 10 - time.monotonic()))
    rows, deadline = sum(part.count(b"\n") for part in traffic) - 1, time.monotonic() + LONGEST_LAG
    while daemon.metrics()["flowminer_flows_total"] != rows:
        assert time.monotonic() < deadline, "the daemon did not keep up"
        time.sleep(0.1)


def run(name: str, rate: int, flood_load: float) -> None:
    traffic = seconds_of_traffic(rate, flood_load)
    with tempfile.TemporaryDirectory() as temporary:
        with started(Path(temporary)) as daemon:
            before, readings, scrapes = daemon.usage()[0], [], []
            for _ in feed(daemon, Path(temporary), traffic):
                asked = time.perf_counter()
                readings.append(daemon.metrics())
                scrapes.append(time.perf_counter() - asked)
            processor, peak = daemon.usage()
        assert Path(temporary, "feed.jsonl").read_text().count('"kind": "surge"') == 1
        restarted = Daemon(Path(temporary))
        restarted.stop()
    lag, slide = (
        max(reading[f"flowminer_{name}_seconds"] for reading in readings) for name in ("lag", "slide_duration")
    )
    figures = (f"{(processor - before) / SECONDS:.2f}", f"{lag:.2f} s", f"{slide:.2f} s", f"{peak:,.0f} MB")
    scrape = f"{1000 * statistics.median(scrapes):.0f} and {1000 * max(scrapes):.0f} ms"
    row(name, *figures, scrape, f"{restarted.start_seconds:.1f} s")


def steady(name: str, traffic: list[bytes], settings: str = "") -> None:
    DATA.mkdir(exist_ok=True)  # the usual temporary folder may be in memory, where no write is counted
    with tempfile.TemporaryDirectory(dir=DATA) as temporary, started(Path(temporary), settings) as daemon:
        before = daemon.written()
        peaks = [daemon.usage()[1] for tenth in feed(daemon, Path(temporary), traffic) if tenth % 600 == 599]
        written = daemon.written() - before
    hourly = f"{written / len(traffic) * 3600 / 1e9:.2f} GB"
    row(name, f"{written / sum(map(len, traffic)):.2f}", hourly, ", ".join(f"{peak:,.0f}" for peak in peaks) + " MB")


def report() -> None:
    columns = ("Cores", "Worst lag", "Worst close to publish", "Peak", "Scrape: median and worst", "Restart")
    heading(f"run, {SECONDS} s with state, through a flood", "Flows a second", *columns)
    run("200,000, a sixth of them the flood", 200_000, 0.2)
    run("100,000, nine tenths of them the flood", 100_000, 9)
    columns = ("Bytes written for each byte read", "In an hour", "Peak, after each minute")
    heading("run, with state and history, in steady traffic", "Flows a second", *columns)
    steady("200", seconds_of_traffic(200))
    steady("20,000", usual := seconds_of_traffic(20_000))
    steady("20,000, and a history that is full at 10 MB", usual, "history: {max_size: 10MB}")
    wide = seconds_of_traffic(100_000, length=2 * SECONDS, wide=True)
    steady("100,000 with twelve fields, and a history that is full at 100 MB", wide, "history: {max_size: 100MB}")
