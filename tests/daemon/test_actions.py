"""Acknowledging and muting on the real process."""

import re
import signal
from pathlib import Path

import pytest

from flowminer.cli.actions import Client
from flowminer.cli.evidence import note_lines
from flowminer.store.incidents import read_incidents
from tests.daemon.process import HEADER, VICTIM, flows

pytestmark = pytest.mark.slow


def test_what_was_answered_survives_a_kill_and_pages_nobody_again(daemon, hook):
    daemon.configure(webhooks=[{"url": hook.url}])
    daemon.write(HEADER + flows(0, 480, flood=range(400, 480)))
    daemon.start()
    [(surge, _)] = daemon.until(hook.told)
    client = Client(None, daemon.state, as_json=False)
    client.acknowledge(surge, "on it")
    client.mute(f"dstIP={VICTIM}", None, "2h", "a load test")
    daemon.stop(signal.SIGKILL)

    [incident] = read_incidents(daemon.state)
    assert (incident.firing["acknowledged"]["note"], incident.firing["muted"]) == ("on it", "a load test")
    assert [line.split("  ")[-1].strip() for line in note_lines(incident.alert)] == ["a load test", "on it"]
    daemon.start()
    [alert] = [alert for alert in daemon.get("/api/v1/alerts").json()["alerts"] if alert["id"] == surge]
    assert (alert["acknowledged"]["note"], alert["muted"]) == ("on it", "a load test")
    client.unmute(None)  # with the token of the first run
    daemon.until(lambda: len(daemon.feed(id=surge)) == 4)
    assert [line.get("muted") for line in daemon.feed(id=surge)] == [
        None,
        "acknowledged",
        "a load test",
        "acknowledged",
    ]
    assert (daemon.state / "token").read_text().strip() not in daemon.log()


def test_with_no_state_folder_the_log_names_a_private_one(daemon):
    daemon.configure(state_dir=None)
    daemon.start(TMPDIR=str(daemon.folder))
    folder = Path(re.search(r"with --state-dir (\S+)", daemon.log())[1])
    Client(None, folder, as_json=False).mute("dstPort=443", None, "2h", "")
    assert folder.stat().st_mode & 0o777 == 0o700 and daemon.metrics("mutes")["timed",] == 1
    assert daemon.stop() == 0 and not folder.exists()
