"""flowminer on a standalone Spark cluster of a master and two workers, all on loopback.

    python benchmarks/spark.py [--flows 10000000] [--runs 3]

Times it beside MLlib's FPGrowth and beside one machine, counts the bytes that reach the driver, and checks that the
results are identical, also when a worker is killed in mid-job. Prints the tables of docs/spark.md. Exits with 1 if any
result differs.
"""

import argparse
import os
import pickle
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import polars as pl
import pyspark
from pyspark.ml.fpm import FPGrowth
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

import flowminer
from flowminer.batch.replay import LocalReplay
from flowminer.batch.spark import spark_replay
from flowminer.config import load
from flowminer.synthetic.events import Flood
from flowminer.synthetic.network import Network

HOST = "127.0.0.1"
START = 1_767_258_000
RATE = 5000  # flows a second
SUPPORT = 0.01
FIELDS = ("srcIP", "srcPort", "dstIP", "dstPort", "rtt", "erspanip")


def write_flows(path: Path, rows: int) -> None:
    """Synthetic traffic, with a minute's flood of spoofed sources once the baseline is learned."""
    network, flood = Network(), Flood(START + 1200, START + 1260, "10.2.9.7")
    with path.open("wb") as file:
        second = START
        while rows:
            flows = network.flows(second, 100, RATE, [flood]).head(rows)
            flows = flows.select((pl.col("time") * 1000).round().cast(pl.Int64), *FIELDS)
            flows.write_csv(file, include_header=second == START)
            rows, second = rows - len(flows), second + 100


def wait_for(condition: Callable[[], Any], what: str) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.02)


class Cluster:
    """Each worker has one core, and a process group of its own, which holds its executor."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        os.environ.update(SPARK_LOCAL_IP=HOST, PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_DIRS=str(folder))
        with socket.create_server((HOST, 0)) as free:
            port = free.getsockname()[1]
        self.master = f"spark://{HOST}:{port}"
        os.environ["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
        self._start("master.Master", "--port", str(port))
        wait_for(lambda: self._listens(port), "the master")
        self._workers = [self._worker(), self._worker()]
        settings = {"spark.driver.host": HOST, "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
        settings |= {"spark.executor.memory": "4g", "spark.log.level": "OFF"}
        settings["spark.hadoop.fs.viewfs.mounttable.default.link./data"] = folder.as_uri()
        self.session = SparkSession.builder.master(self.master).config(map=settings).getOrCreate()
        stack.callback(self.session.stop)
        self._await_executors()

    def kill_a_worker_during(self, job: Callable[[], Any], stages_before: int) -> Any:
        """The kill comes while both workers run a task, after so many of the job's stages have been seen."""
        tracker, seen = self.session.sparkContext.statusTracker(), set()

        def is_time() -> bool:
            if running.done():
                raise SystemExit(f"the job ended before a worker was killed: {running.exception() or 'use more flows'}")
            stages = [info for info in map(tracker.getStageInfo, tracker.getActiveStageIds()) if info]
            seen.update(stage.stageId for stage in stages)
            return len(seen) > stages_before and any(stage.numActiveTasks >= 2 for stage in stages)

        self._await_executors()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(job)
            wait_for(is_time, "tasks on both workers")
            self._kill(self._workers.pop(0))
            result = running.result()
        self._workers.append(self._worker())
        return result

    def _await_executors(self) -> None:
        wait_for(lambda: self.session.sparkContext._jsc.sc().getExecutorIds().size() == 2, "two executors")

    def _worker(self) -> subprocess.Popen[bytes]:
        work = tempfile.mkdtemp(dir=self._folder)
        return self._start("worker.Worker", "--cores", "1", "--memory", "4g", "--work-dir", work, self.master)

    def _start(self, role: str, *arguments: str) -> subprocess.Popen[bytes]:
        home = Path(pyspark.__file__).parent
        command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", HOST, "--webui-port", "0"]
        with (self._folder / "cluster.log").open("ab") as log:
            environment = os.environ | {"SPARK_HOME": str(home)}
            process = subprocess.Popen(
                [*command, *arguments], env=environment, stdout=log, stderr=log, start_new_session=True
            )
        self._stack.callback(self._kill, process)
        return process

    @staticmethod
    def _kill(process: subprocess.Popen[bytes]) -> None:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @staticmethod
    def _listens(port: int) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0


@contextmanager
def results_received() -> Iterator[list[Any]]:
    """All that jobs return to the driver."""
    received: list[Any] = []

    def noting(real: Callable[..., Any]) -> Callable[..., Any]:
        def noted(*arguments: Any) -> Any:
            received.append(real(*arguments))
            return received[-1]

        return noted

    with (
        mock.patch.object(pyspark.RDD, "collect", noting(pyspark.RDD.collect)),
        mock.patch.object(pyspark.SparkContext, "runJob", noting(pyspark.SparkContext.runJob)),
    ):
        yield received


def timed(job: Callable[[], Any], runs: int) -> tuple[Any, float, float, int]:
    """The result, the median seconds of the clock and of this process's CPU, and the bytes that the driver got."""
    clocks, cpus = [], []
    for _ in range(runs):
        with results_received() as received:
            clock, cpu = time.perf_counter(), time.process_time()
            result = job()
            clocks.append(time.perf_counter() - clock)
            cpus.append(time.process_time() - cpu)
    return result, statistics.median(clocks), statistics.median(cpus), len(pickle.dumps(received))


def mllib(session: SparkSession, path: Path) -> dict[frozenset[str], int]:
    flows = session.read.csv(str(path), header=True)
    items = sql.array_compact(sql.array(*(sql.concat(sql.lit(f"{field}="), field) for field in FIELDS)))
    model = FPGrowth(minSupport=SUPPORT).fit(flows.select(items.alias("items")))
    return {frozenset(row["items"]): row["freq"] for row in model.freqItemsets.collect()}


def like_mllib(path: Path, master: str | None) -> dict[frozenset[str], int]:
    found = flowminer.mine(path, SUPPORT, "frequent", exact=True, spark=master)
    return {frozenset(map("=".join, row.pattern.items())): row.count for row in found}


def mine(path: Path, master: str | None) -> list[flowminer.Pattern]:
    return list(flowminer.mine(path, SUPPORT, spark=master))


def mine_by_count(path: Path, master: str | None) -> list[flowminer.Pattern]:
    return list(flowminer.mine(path, min_count=10_000, spark=master))


def mine_through_hadoop(path: Path, master: str | None) -> list[flowminer.Pattern]:
    """The same file, under a name that only Spark's readers know."""
    return list(flowminer.mine(f"viewfs:///data/{path.name}" if master else path, SUPPORT, spark=master))


def replay(path: Path, master: str | None) -> list[Any]:
    config = load(None, {"paths": [str(path)]})
    return list((LocalReplay(config) if master is None else spark_replay(config, master)).alerts())


JOBS = {
    "`mine --min-support 1% --exact --kind frequent`": like_mllib,
    "`mine --min-support 1%`": mine,
    "The same, by a Hadoop URI": mine_through_hadoop,
    "`mine --min-count 10000`": mine_by_count,
    "`replay`": replay,
}


def measure(folder: Path, rows: int, runs: int, stack: ExitStack) -> bool:
    small, large = folder / "small.csv", folder / "large.csv"
    write_flows(small, rows // 10)
    write_flows(large, rows)
    began = time.perf_counter()
    cluster = Cluster(folder, stack)
    print(f"{large.stat().st_size / 1e6:.0f} MB; {os.cpu_count()} cores; Spark {pyspark.__version__}; ", end="")
    print(f"the cluster started in {time.perf_counter() - began:.0f} s\n")
    mllib(cluster.session, small)  # warms the JVMs, as the next loop does the kernels
    for job in JOBS.values():
        job(small, None)
        job(small, cluster.master)

    same, alone, seconds = [], {}, {}
    print(
        "| Job | Flows | One machine | Cluster | Driver's CPU | Sent to the driver | Identical |\n" + "|---" * 7 + "|"
    )
    for name, job in JOBS.items():
        for path, count in ((small, rows // 10), (large, rows)):
            alone[job], one_machine, _, _ = timed(partial(job, path, None), runs)
            result, seconds[job], cpu, sent = timed(partial(job, path, cluster.master), runs)
            same.append(result == alone[job])
            cells = f"{one_machine:.2f} s | {seconds[job]:.2f} s | {cpu:.2f} s | {sent / 1e3:,.0f} kB"
            print(f"| {name} | {count:,} | {cells} | {'yes' if same[-1] else 'NO'} |", flush=True)

    theirs, their_seconds, _, _ = timed(partial(mllib, cluster.session, large), 1)  # it takes minutes
    same.append(theirs == alone[like_mllib])
    print(
        f"\n| Miner | File to patterns | Patterns |\n|---|---|---|\n| MLlib FPGrowth | {their_seconds:.1f} s | ", end=""
    )
    print(f"{len(theirs)} |\n| flowminer | {seconds[like_mllib]:.1f} s | {len(alone[like_mllib])} |")
    print(f"\n{their_seconds / seconds[like_mllib]:.1f} times faster; the same patterns and counts: {same[-1]}\n")

    # The later kills lose finished shuffle files as well as a running task.
    for job, stages_before in ((mine, 0), (mine_by_count, 1), (replay, 2)):
        same.append(cluster.kill_a_worker_during(partial(job, large, cluster.master), stages_before) == alone[job])
        print(f"{job.__name__}, with a worker killed in stage {stages_before + 1}: identical: {same[-1]}", flush=True)
    return all(same)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--flows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the cluster is stopped
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        identical = measure(Path(folder), arguments.flows, arguments.runs, stack)
    sys.exit(0 if identical else 1)


if __name__ == "__main__":
    main()
