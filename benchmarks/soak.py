"""Kills the daemon again and again amid torn writes and rotations, then compares its feed with replay's.

python -m benchmarks.soak --kills 200
"""

import argparse
import gzip
import io
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from flowminer.synthetic.events import Event, Flood, Outage, SlowService
from flowminer.synthetic.network import Network

FLOWMINER = [sys.executable, "-m", "flowminer"]
SETTINGS = ["--min-support", "5%"]
START = 1_767_225_600
RATE = 100
LEARNING_SECONDS = 900
SECONDS_PER_KILL = 180
CALM_SECONDS = 420
PIECES_PER_KILL = 20
AIM_SECONDS = 0.00005  # between looks; a commit is brief


@dataclass
class Outcome:
    rows: int
    counted: int
    feed: bytes
    replayed: bytes
    happened: Counter[str]


def traffic(seconds: int, seed: int) -> bytes:
    """Ends calmly: replay closes the last pane and a daemon waits for more, so that pane must change nothing."""
    network = Network(seed, swing=0.3)
    events: list[Event] = []
    for number, start in enumerate(range(START + LEARNING_SECONDS, START + seconds - 120, 360)):
        service = network.services[number % 5]
        kinds = (
            Flood(start, start + 120, target=f"10.99.{number % 250}.1"),
            SlowService(start, start + 120, service=service),
            Outage(start, start + 120, service=service),
        )
        events.append(kinds[number % 3])
    text = io.BytesIO()
    network.flows(START, seconds, RATE, events).write_csv(text, float_precision=3)
    block = network.flows(START + seconds - 10, 10, RATE)
    for shift in range(10, CALM_SECONDS, 10):
        block.with_columns(block["time"] + shift).write_csv(text, include_header=False, float_precision=3)
    return text.getvalue()


class Probe:
    """Writes the text in pieces that end anywhere, and rotates its file in the usual ways."""

    def __init__(self, file: Path, text: bytes, rng: random.Random, happened: Counter[str]) -> None:
        self.file, self.text, self.rng, self.happened = file, text, rng, happened
        self.header = text[: text.index(b"\n") + 1]
        self.written = self.rotations = 0

    def write(self, size: int) -> None:
        piece = self.text[self.written : self.written + size]
        with self.file.open("ab") as file:
            file.write(piece)
        self.written += len(piece)

    def rotate(self) -> None:
        if self.written == len(self.text):
            return
        self.write(self.text.index(b"\n", self.written) + 1 - self.written)
        way = self.rng.choice(["renames", "copytruncates", "compressions"])
        self.happened[way] += 1
        self.rotations += 1
        copy = self.file.with_name(f"{self.file.name}-{20260101_0000 + self.rotations}")
        if way == "copytruncates":
            shutil.copy(self.file, copy)
        else:
            self.file.rename(copy)
        self.file.write_bytes(self.header)
        if way == "compressions":
            copy.with_name(f"{copy.name}.gz").write_bytes(gzip.compress(copy.read_bytes(), 1))
            copy.unlink()


class Victim:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.log = folder / "log"
        flags = ["--state-dir", folder / "state", "--feed", folder / "feed.jsonl", "--listen", f"127.0.0.1:{self.port}"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*FLOWMINER, "run", folder / "flows", *flags, *SETTINGS], stderr=log)

    def check(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"the daemon exited with {self.process.returncode}:\n{self.log.read_text()[-3000:]}")

    def metric(self, name: str) -> float | None:
        self.check()
        with suppress(OSError, HTTPException):
            connection = HTTPConnection("127.0.0.1", self.port, timeout=10)
            connection.request("GET", "/metrics", headers={"Connection": "close"})
            found = re.search(rf"^flowminer_{name} (\S+)", connection.getresponse().read().decode(), re.M)
            return float(found[1]) if found else None
        return None

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def wait(condition: Callable[[], object], seconds: float, pause: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := bool(condition())) and time.monotonic() < deadline:
        time.sleep(pause)
    return met


def size_of(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def live_and_die(folder: Path, probe: Probe, piece: int, rng: random.Random) -> None:
    """Kills come at any moment, and more often than chance would have it in a commit or just after a line."""
    journal, feed = folder / "state" / "state.db-journal", folder / "feed.jsonl"
    victim = Victim(folder)
    try:
        if rng.random() < 0.1:
            time.sleep(rng.uniform(0, 2))
            probe.happened["kills while starting"] += 1
            return
        wait(lambda: victim.metric("ready"), 300, 0.1)
        wait(lambda: size_of(feed), 60, 0.01)  # until the first commit, a kill leaves no state to resume from
        if rng.random() < 0.5:  # or it falls ever further behind, and every kill finds it in the same backlog
            rows = probe.text.count(b"\n", 0, probe.written) - 1
            wait(lambda: (victim.metric("flows_total") or 0) >= rows, 30, 0.1)
        lines = size_of(feed)
        aims = [(lambda: False, 0), (lambda: size_of(journal), 2), (lambda: size_of(feed) > lines, 0.3)]
        aim, patience = rng.choice(aims)
        for _ in range(rng.randrange(1, 2 * PIECES_PER_KILL)):
            probe.write(rng.randrange(2 * piece))
            if rng.random() < 0.03:
                probe.rotate()
            if wait(aim, rng.uniform(0, 0.1), AIM_SECONDS):
                break
        else:
            wait(aim, patience, AIM_SECONDS)
        victim.check()
    finally:
        victim.kill()
    probe.happened["kills inside a commit"] += size_of(journal) > 0


def soak(folder: Path, kills: int, seed: int = 0) -> Outcome:
    rng = random.Random(seed)
    text = traffic(LEARNING_SECONDS + SECONDS_PER_KILL * kills, seed)
    rows = text.count(b"\n") - 1
    (folder / "flows").mkdir(parents=True)
    file = folder / "flows" / "flows.csv"
    # Replay gets the rows as one file, under the same PATH, which an incident's evidence names.
    file.write_bytes(text)
    replayed = subprocess.check_output([*FLOWMINER, "replay", file.parent, "--json", *SETTINGS])
    file.unlink()

    probe = Probe(file, text, rng, Counter())
    # Several panes, or a pause would fire the first window's patterns early, which replay never does.
    probe.write(len(text) * 300 // (LEARNING_SECONDS + SECONDS_PER_KILL * kills + CALM_SECONDS))
    for left in range(kills, 0, -1):
        piece = (len(text) - probe.written) // (left + 1) // PIECES_PER_KILL + 1
        live_and_die(folder, probe, piece, rng)
        probe.write(rng.randrange(4 * piece))
        if rng.random() < 0.3:
            probe.rotate()

    probe.write(len(text))
    victim = Victim(folder)
    try:
        wait(lambda: victim.metric("ready"), 300, 0.1)
        wait(lambda: (victim.metric("flows_total") or 0) >= rows, 60 + kills, 0.1)
        wait(lambda: size_of(folder / "feed.jsonl") >= len(replayed), 10, 0.1)
        counted = int(victim.metric("flows_total") or 0)
        victim.process.terminate()
        victim.process.wait(30)
    finally:
        victim.kill()
    probe.happened["resumes from state"] = victim.log.read_text().count("Resuming")
    return Outcome(rows, counted, (folder / "feed.jsonl").read_bytes(), replayed, probe.happened)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="flowminer-soak-"))
    outcome = soak(folder, options.kills, options.seed)
    print(f"{options.kills} kills; " + ", ".join(f"{count} {what}" for what, count in sorted(outcome.happened.items())))
    print(f"rows: {outcome.rows:,} written, {outcome.counted:,} counted")
    print(f"feed: {len(outcome.feed.splitlines()):,} lines, replay: {len(outcome.replayed.splitlines()):,}")
    if outcome.feed != outcome.replayed or outcome.counted != outcome.rows:
        (folder / "replayed.jsonl").write_bytes(outcome.replayed)
        print(f"They differ. The files are in {folder}")
        return 1
    print("They are identical.")
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
