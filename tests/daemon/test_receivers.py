"""Slack and PagerDuty, from the real process."""

import json
import socket
import subprocess

import pytest

from tests.daemon.process import FLOWMINER, HEADER, VICTIM, flows
from tests.delivery.receivers import Hook
from tests.delivery.services import ROUTING_KEY, SLACK, as_pagerduty, as_slack, confined_flowminer, slack_text

pytestmark = pytest.mark.slow


def test_a_flood_pages_and_resolves_and_one_during_downtime_is_told_once_as_past(daemon, hook, tmp_path):
    def seen(count):
        daemon.until(lambda: len(hook.accepted) >= count and not any(daemon.metrics("queued_alerts").values()))
        return slack_text(hook.accepted[-1])

    (tmp_path / "key").write_text(ROUTING_KEY)
    (tmp_path / "slack").write_text(SLACK)
    command = confined_flowminer(as_slack(hook).url)
    with as_pagerduty(Hook()) as pager:
        daemon.configure(notify=[{"url_file": "slack"}], pagerduty=[{"routing_key_file": "key", "url": pager.url}])
        daemon.write(HEADER + flows(0, 700, flood=range(600, 700)))
        daemon.start(command=command)
        page, (fired,) = seen(1), daemon.feed(kind="surge")
        assert VICTIM in page and f"Since {fired['evidence']['onset']}, seen by {socket.gethostname()}:" in page
        assert page.endswith(f"http://{daemon.address}/incidents/{fired['id']}")
        subprocess.run([*FLOWMINER, "ack", fired["id"], "--state-dir", daemon.state], check=True)
        daemon.write(flows(700, 1000))
        assert seen(2).startswith("Resolved")
        assert daemon.stop() == 0

        daemon.write(flows(1000, 1900, flood=range(1100, 1220)).replace(f"{VICTIM},80", "10.8.8.8,25"))
        daemon.start(command=command)
        past, over = seen(3), daemon.feed(kind="surge")[-1]
        assert past.startswith("Past") and f"From {over['evidence']['onset']} to {over['ended']}" in past
        assert len(hook.accepted) == 3 and "10.8.8.8" in past
        actions = [event["event_action"] for event in pager.accepted]
        assert actions == ["trigger", "acknowledge", "resolve", "trigger", "resolve"]
        assert pager.accepted[3]["payload"]["severity"] == "info"
        shown = daemon.get("/").text + daemon.get("/metrics").text + daemon.log()
        assert daemon.stop() == 0
        stored = b"".join(file.read_bytes() for file in daemon.state.rglob("*") if file.is_file())
        assert b"s3cret" not in (shown.encode() + stored).lower()

        hook.status, hook.text = 404, "no_service"
        daemon.config.write_text(json.dumps(json.loads(daemon.config.read_text()) | {"paths": []}))
        check = subprocess.run([*command, "check", "--config", daemon.config, "--send-test-alert"], capture_output=True)
    assert check.returncode == 1 and b"notify slack: answered 404 Not Found: no_service" in check.stdout
    assert b"pagerduty key: test alert delivered" in check.stdout
