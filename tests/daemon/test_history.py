import json
import signal
import subprocess
import sys

import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.daemon.process import HEADER, RATE, START, VICTIM, flows

pytestmark = pytest.mark.slow


@pytest.fixture
def asked(cli):  # noqa: F811
    def ask(daemon, *words):
        code, out, err = cli(*words, "--state-dir", daemon.state, "--json")
        assert code == 0, err
        return [json.loads(line) for line in out.splitlines()]

    return ask


def total(daemon):
    return daemon.get("/api/v1/query?by=dstIP").json().get("total")


def test_it_outlives_kills_and_its_input_with_every_row_once(daemon, asked):
    flood = range(600, 720)
    daemon.write(HEADER + flows(0, 500))
    daemon.start()
    daemon.until(lambda: daemon.metric("flows_total") == 500 * RATE)
    daemon.write(flows(500, 800, flood))
    daemon.until(lambda: daemon.feed(kind="surge"))
    daemon.stop(signal.SIGKILL)
    late = flows(100, 101).splitlines(keepends=True)[0]
    daemon.write(flows(800, 900) + late + flows(900, 1000))
    daemon.start()
    daemon.until(lambda: total(daemon) == (1000 + len(flood)) * RATE + 1)
    assert daemon.metric("history_size_bytes") > 0 and daemon.metric("history_trouble") == 0
    daemon.stop(signal.SIGKILL)
    daemon.file.unlink()

    assert [(line["pattern"]["dstIP"], line["count"]) for line in asked(daemon, "top", "--by", "dstIP")] == [
        ("10.1.0.1", 10_001),
        ("10.2.0.2", 10_000),
        (VICTIM, 2400),
    ]
    (why,) = asked(daemon, "explain", "--where", f"host={VICTIM}", "--at", "00:11")
    assert (why["paged"], why["incidents"]) == (True, [daemon.feed(kind="surge")[0]["id"]])
    assert (why["level"]["flows"], why["usual"]["flows"]) == (RATE, [0, 0])
    changes = asked(daemon, "diff", "--before", f"..{START + 600}", "--after", f"{START + 600}..{START + 720}")
    assert [(line["kind"], line["pattern"]["dstIP"]) for line in changes] == [("surge", VICTIM)]


STUCK_IN_LARGE_WRITES = """
import runpy, time
from flowminer.store.history.recorder import Recorder
write = Recorder.write
Recorder.write = lambda self, *more: time.sleep(600) if self.waiting_rows > 10_000 else write(self, *more)
runpy.run_module("flowminer", run_name="__main__")
"""


def test_an_alert_does_not_wait_for_it_and_a_kill_before_its_write_loses_no_row(daemon):
    daemon.write(HEADER + flows(0, 10, flood=range(10)) * 30 + flows(10, 30))
    daemon.start(command=[sys.executable, "-c", STUCK_IN_LARGE_WRITES])
    daemon.until(lambda: daemon.feed(kind="frequent"))
    daemon.stop(signal.SIGKILL)
    assert not list((daemon.state / "history").iterdir())
    daemon.file.unlink()
    daemon.start()
    daemon.until(lambda: total(daemon) == (600 + 20) * RATE)


INTERRUPTED_IN_POLARS = """
import os, runpy, signal
import flowminer.daemon.signals as signals
def wait(self, seconds):
    import polars as pl
    pl.LazyFrame({"a": [1]}).map_batches(lambda frame: os.kill(os.getpid(), signal.SIGINT) or frame).sort("a").collect()
signals.Signals.wait = wait
runpy.run_module("flowminer", run_name="__main__")
"""


def test_ctrl_c_stops_it_cleanly_while_polars_is_at_work(daemon):
    daemon.write(HEADER + flows(0, 30))
    daemon.launch(command=[sys.executable, "-c", INTERRUPTED_IN_POLARS])
    assert daemon.process.wait(300) == 0, daemon.log()


def test_what_has_closed_is_kept_when_it_is_turned_off(daemon, asked):
    daemon.write(HEADER + flows(0, 10) * 60 + flows(10, 30))
    daemon.start()
    daemon.until(lambda: daemon.metric("slides_total"))
    daemon.configure(history="off")
    daemon.reload()
    daemon.stop()
    lines = asked(daemon, "top", "--by", "dstIP", "--until", str(START + 10))
    assert sum(line["count"] for line in lines) == 600 * RATE


def test_with_no_state_folder_it_is_temporary_even_after_a_kill(daemon, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    daemon.config.write_text(json.dumps({"paths": [str(daemon.file)], "listen": daemon.address}))
    daemon.write(HEADER + flows(0, 30))
    for number in (signal.SIGKILL, signal.SIGTERM):
        daemon.start(stdout=subprocess.DEVNULL, TMPDIR=str(temporary))
        daemon.until(lambda: total(daemon) == 30 * RATE)
        assert len(list(temporary.iterdir())) == 1
        daemon.stop(number)
    assert list(temporary.iterdir()) == []


def test_pages_go_on_while_it_cannot_be_written_and_it_can_be_turned_off(daemon):
    daemon.state.mkdir()
    (daemon.state / "history").touch()
    daemon.write(HEADER + flows(0, 700, range(600, 700)))
    daemon.start()
    daemon.until(lambda: daemon.feed(kind="surge") and daemon.metric("history_lost_rows_total"))
    assert "has stopped" in daemon.get("/").text and "The history has stopped" in daemon.log()
    daemon.configure(history="off")
    daemon.reload()
    answer = daemon.get("/api/v1/query")
    assert (answer.status_code, answer.json()) == (503, {"error": "the history is off"})
