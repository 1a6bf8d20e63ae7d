import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile

import httpx
import pytest

from flowminer.cli.demo import SPEED, run_demo
from flowminer.errors import FlowminerError
from flowminer.synthetic.network import Network
from flowminer.synthetic.recorder import FILE_SECONDS, KEPT_FILES, ORIGIN, Recorder
from flowminer.synthetic.story import QUIET_SECONDS, round_of
from tests.delivery.receivers import until

HURRIED = "from flowminer.cli.demo import run_demo; raise SystemExit(run_demo('127.0.0.1:0', speed=150))"


@pytest.mark.slow
def test_three_incidents_are_named_and_resolved_within_a_minute_and_nothing_is_left(tmp_path):
    terminal, temporary = tmp_path / "terminal", tmp_path / "temporary"
    temporary.mkdir()
    with terminal.open("w") as output:
        demo = subprocess.Popen(
            [sys.executable, "-c", HURRIED], stdout=output, env=os.environ | {"TMPDIR": str(temporary)}
        )
    try:
        until(lambda: terminal.read_text().count("resolved") >= 3 or demo.poll() is not None, 180)
        told = terminal.read_text()
        url = re.search(r"http://\S+", told)[0]
        page, alerts, last_week = (
            httpx.get(url + path, trust_env=False, timeout=60)
            for path in ("", "api/v1/alerts", "api/v1/query?by=dstIP&until=-7d")
        )
        for file in temporary.glob("*/flows/*"):  # as the demo does after a few minutes
            file.unlink(missing_ok=True)
        command = next(line for line in alerts.json()["history"] if line["kind"] == "surge")["evidence"]["command"]
        mined = subprocess.check_output([sys.executable, "-m", *shlex.split(command)], text=True)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    finally:
        demo.kill()
    assert list(temporary.iterdir()) == []
    assert "dstIP=10.2.9.0/24 srcPort=53" in mined and last_week.json()["total"] > 0

    lines = re.findall(r"^09:(\d\d):(\d\d)  (\w+) +(.*)", told, re.M)[:6]
    assert [label for _, _, label, _ in lines] == ["SURGE", "SLOW", "DROP", *["resolved"] * 3]
    for event, (*_, sentence) in zip(round_of(Network(), 0, ORIGIN), lines, strict=False):
        field, value = next(iter(event.cause.items()))
        assert f"{field}={value}" in sentence and f"{field}={value}" in page.text
    minutes, seconds, *_ = lines[-1]
    assert (int(minutes) * 60 + int(seconds) - QUIET_SECONDS) / SPEED < 55


@pytest.mark.slow
def test_a_taken_port_is_an_error_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(FlowminerError, match="port is in use"):
        run_demo(f"127.0.0.1:{taken.getsockname()[1]}")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_old_files_are_removed(tmp_path):
    recorder = Recorder(Network(), tmp_path)
    while recorder.time < ORIGIN + (KEPT_FILES + 1) * FILE_SECONDS:
        recorder.step()
    files = sorted(tmp_path.iterdir())
    assert len(files) == KEPT_FILES and files[0].name == "flowevent202601010905_demo.csv"
    assert files[0].read_text().count("srcIP") == 1
