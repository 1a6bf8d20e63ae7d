"""`run` on many series and on many files. `--scale 0.1` takes a tenth of the files."""

import argparse
import os
import statistics
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.inputs import EPOCH, NETWORK
from benchmarks.live import Daemon
from benchmarks.measure import heading, row

SERIES, MINUTE_FILES, OLD_FILES = 500, 50_000, 100_000
SERIES_RATE = 10  # flows a second in each series
MINUTE_FLOWS = 60
WATCHED_SECONDS = 60
_POLL_SECONDS = 0.25
_HEADER, *_LINES = NETWORK.flows(EPOCH, 60, 1000).drop("time").write_csv().splitlines(keepends=True)


def append(path: Path, start: float, seconds: float, count: int, timed: bool = True) -> int:
    """So many flows, spread evenly over those seconds."""
    first = zlib.crc32(f"{path.name} {start}".encode())
    lines = (f"{start + n * seconds / count:.3f}," * timed + _LINES[(first + n) % len(_LINES)] for n in range(count))
    with path.open("a") as file:
        file.write(("time," * timed + _HEADER) * (not file.tell()) + "".join(lines))
    return count


def minute_file(folder: Path, start: int) -> Path:
    return folder / f"flows-{datetime.fromtimestamp(start, UTC):%Y%m%d%H%M}.csv"


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary, "flows")).mkdir()
        yield folder


@contextmanager
def following(folder: Path) -> Iterator[Daemon]:
    daemon = Daemon(folder.parent, folder.name)
    try:
        yield daemon
    finally:
        daemon.stop()


def seconds_until(condition: Callable[[], bool], poll: float = _POLL_SECONDS) -> float:
    began = time.monotonic()
    while not condition():
        time.sleep(poll)
    return time.monotonic() - began


def catch_up(daemon: Daemon, flows: int) -> float:
    def has_caught_up() -> bool:
        metrics = daemon.metrics()
        return metrics["flowminer_flows_total"] == flows and not metrics["flowminer_lag_seconds"]

    return seconds_until(has_caught_up, 1)


def cores_for_series(count: int) -> float:
    """Each series is a file that is written once a second."""
    with scratch() as folder, following(folder) as daemon:
        began, before, flows = time.time(), daemon.usage()[0], 0
        for second in range(WATCHED_SECONDS):
            for number in range(count):
                time.sleep(max(0.0, began + second + number / count - time.time()))
                flows += append(folder / f"probe{number}.csv", began + second - 1, 1, SERIES_RATE)
        catch_up(daemon, flows)
        return (daemon.usage()[0] - before) / WATCHED_SECONDS


def many_series(count: int) -> None:
    few, many = cores_for_series(count // 10), cores_for_series(count)
    row(f"{count} series against {count // 10}", f"{many:.2f} and {few:.2f} cores: {many / few:.1f} times")


def first_start(count: int, timed: bool) -> None:
    """Rows with times make six slides of each file. Those with none take its stamp, and make one."""
    with scratch() as folder:
        starts = range(EPOCH, EPOCH + 60 * count, 60)
        flows = sum(append(minute_file(folder, start), start, 60, MINUTE_FLOWS, timed) for start in starts)
        with following(folder) as daemon:
            before = daemon.usage()[0]
            seconds = catch_up(daemon, flows)
            (processor, peak), slides = daemon.usage(), daemon.metrics()["flowminer_slides_total"]
    result = f"{seconds:.0f} s, {processor - before:.0f} s of processor, {slides:,.0f} slides, {peak:,.0f} MB"
    row(f"A first start on {count:,} one-minute files, {'with' if timed else 'with no'} times", result)


def live_among_old(count: int) -> None:
    """The old files have a header and no flow, so that the time goes to following them and not to their windows."""
    with scratch() as folder:
        for start in range(EPOCH - 60 * count, EPOCH, 60):
            (old := minute_file(folder, start)).write_text(f"time,{_HEADER}")
            os.utime(old, (start, start))
        flows = append(live := folder / "live.csv", time.time(), 1, SERIES_RATE)
        with following(folder) as daemon:
            first = catch_up(daemon, flows)
            time.sleep(10)  # the first commits, and the last look at each new file
            before = daemon.usage()[0]
            time.sleep(WATCHED_SECONDS / 2)
            idle, delays = (daemon.usage()[0] - before) / (WATCHED_SECONDS / 2), []
            for number in range(20):  # every other write makes a new file
                flows += append(live if number % 2 else folder / f"new-{number:04}.csv", time.time(), 1, SERIES_RATE)
                delays.append(seconds_until(lambda n=flows: daemon.metrics()["flowminer_flows_total"] == n, 0.02))
                time.sleep(0.7)
            peak = daemon.usage()[1]
        with following(folder) as daemon:
            restart = daemon.start_seconds + catch_up(daemon, flows)
    read = f"read after {statistics.median(delays):.2f} s, at worst {max(delays):.2f} s"
    starts = f"first start {first:.0f} s; restart {restart:.0f} s"
    row(f"One live file among {count:,} old ones", f"{read}; idle at {idle:.1%} of a core; {starts}; {peak:,.0f} MB")


def main(words: list[str] | None = None) -> None:
    cases: dict[str, tuple[Callable[[int], None], int]] = {
        "series": (many_series, SERIES),
        "stamped": (partial(first_start, timed=False), MINUTE_FILES),
        "timed": (partial(first_start, timed=True), MINUTE_FILES),
        "old": (live_among_old, OLD_FILES),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", choices=cases, action="append")
    options = parser.parse_args(words)
    heading("run, with many series and many files", "Work", "Result")
    for measure, count in map(cases.__getitem__, options.only or cases):
        measure(max(10, round(count * options.scale)))


if __name__ == "__main__":
    main()
