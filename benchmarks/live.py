"""Feeds the real daemon in real time, with state and a scraper, and reads off its lag, processor time and memory."""

import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.inputs import EPOCH, NETWORK
from benchmarks.measure import FLOWMINER, heading, row
from flowminer.synthetic.events import Flood

SECONDS = 120
LEARNING = 40


def seconds_of_traffic(rate: int, flood_load: float) -> list[bytes]:
    """The flood starts after the baseline is learned, and brings the rate up to `rate`."""
    flood = Flood(EPOCH + LEARNING + 10, EPOCH + SECONDS, NETWORK.services[50].address, load=flood_load)
    stretches = (NETWORK.flows(EPOCH + at, 10, rate / (1 + flood_load), [flood]) for at in range(0, SECONDS, 10))
    seconds = (part for flows in stretches for _, part in flows.group_by(flows["time"] // 1, maintain_order=True))
    return [part.write_csv(include_header=number == 0).encode() for number, part in enumerate(seconds)]


class Daemon:
    def __init__(self, folder: Path, flows: str = "flows.csv") -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        (folder / "flowminer.yaml").write_text(f"learning: {LEARNING}s\nstate_dir: state\nfeed: feed.jsonl\n")
        command = [*FLOWMINER, "run", folder / flows, "--config", folder / "flowminer.yaml", "--listen", address]
        began = time.perf_counter()
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        self.http = httpx.Client(base_url=f"http://{address}", trust_env=False)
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

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait() == 0


def run(name: str, rate: int, flood_load: float) -> None:
    traffic = seconds_of_traffic(rate, flood_load)
    with tempfile.TemporaryDirectory() as temporary, open(Path(temporary, "flows.csv"), "wb", 0) as file:
        daemon = Daemon(Path(temporary))
        try:
            began, before, readings, scrapes = time.monotonic(), daemon.usage()[0], [], []
            for tenth in range(10 * SECONDS):
                if tenth % 10 == 0:
                    file.write(traffic[tenth // 10])
                asked = time.perf_counter()
                readings.append(daemon.metrics())
                scrapes.append(time.perf_counter() - asked)
                time.sleep(max(0.0, began + (tenth + 1) / 10 - time.monotonic()))
            processor, peak = daemon.usage()
        finally:
            daemon.stop()
        assert readings[-1]["flowminer_flows_total"] == sum(part.count(b"\n") for part in traffic) - 1
        assert Path(temporary, "feed.jsonl").read_text().count('"kind": "surge"') == 1
        restarted = Daemon(Path(temporary))
        restarted.stop()
    lag, slide = (
        max(reading[f"flowminer_{name}_seconds"] for reading in readings) for name in ("lag", "slide_duration")
    )
    figures = (f"{(processor - before) / SECONDS:.2f}", f"{lag:.2f} s", f"{slide:.2f} s", f"{peak:,.0f} MB")
    scrape = f"{1000 * statistics.median(scrapes):.0f} and {1000 * max(scrapes):.0f} ms"
    row(name, *figures, scrape, f"{restarted.start_seconds:.1f} s")


def report() -> None:
    columns = ("Cores", "Worst lag", "Worst close to publish", "Peak", "Scrape: median and worst", "Restart")
    heading(f"run, {SECONDS} s with state, through a flood", "Flows a second", *columns)
    run("200,000, a sixth of them the flood", 200_000, 0.2)
    run("100,000, nine tenths of them the flood", 100_000, 9)
