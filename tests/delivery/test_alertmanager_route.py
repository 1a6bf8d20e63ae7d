"""The real Alertmanager, with the shipped route and template or with its own defaults."""

import re
import shutil
import time

import pytest
import yaml

from flowminer.config import Config
from flowminer.delivery.delivery import send_test_alert
from flowminer.delivery.notice import Sender, seconds_of
from tests.conftest import ROOT
from tests.delivery.driving import publish, settle
from tests.delivery.receivers import alert, until
from tests.delivery.services import as_slack, slack_text
from tests.delivery.test_catchup import ENDED, FIRED, ONSET, RESOLVED
from tests.delivery.test_notify import HOSTILE, LINK

pytestmark = pytest.mark.slow


@pytest.fixture
def settings(real, hook):
    """The shipped files, with Slack on loopback and shorter waits."""
    real.config = yaml.safe_load((ROOT / "config/alertmanager.yml").read_text())
    shutil.copy(ROOT / "config/flowminer.tmpl", real.folder)
    (real.folder / "slack-url").write_text(as_slack(hook).url)
    real.config["global"]["slack_api_url_file"] = str(real.folder / "slack-url")
    real.config["route"]["routes"][0] |= {"group_wait": "1s", "group_interval": "200ms"}
    real.start()
    return {"alertmanagers": [{"urls": [real.url]}]}


def test_two_daemons_make_one_page_which_lasts_until_both_have_recovered(deliver, real, hook, settings):
    first, second = (deliver(sender=Sender("http://flows.example", name), **settings) for name in ("one:1", "two:1"))
    for daemon in (first, second):
        publish(daemon, FIRED)
    (page,) = map(slack_text, until(lambda: hook.accepted))
    assert page.startswith("Warning: FlowminerSurge, dstIP=10.2.9.0/24 srcPort=53\na surged\n")
    assert all(f"Since {ONSET}. Seen by {name}. {LINK}" in page for name in ("one:1", "two:1"))

    publish(first, RESOLVED)
    until(lambda: len(hook.accepted) == 2)
    assert [each["labels"]["instance"] for each in real.alerts()] == ["two:1"]
    assert slack_text(hook.accepted[1]).startswith("Warning") and "one:1" not in slack_text(hook.accepted[1])
    publish(second, RESOLVED)
    until(lambda: len(hook.accepted) == 3)
    assert re.match(f"(?s)Resolved: .*From {ONSET} to {ENDED}", slack_text(hook.accepted[2]))


def test_a_past_incident_is_told_as_past_and_its_text_is_no_markup(deliver, hook, settings):
    delivery = deliver(**settings)
    publish(delivery, FIRED | {"summary": HOSTILE, "pattern": {"app": HOSTILE}}, RESOLVED, resuming=True)
    publish(delivery)
    (text,) = map(slack_text, until(lambda: hook.accepted))
    assert text.startswith("Past: ") and f"from {ONSET} to {ENDED}" in text
    assert not re.search(r"[<>@*~`&]|\b_|://", text.replace(LINK, ""))


def test_brief_alerts_outlast_the_default_group_interval(deliver, real):
    real.start()
    settings = {"alertmanagers": [{"urls": [real.url]}]}
    send_test_alert(Config.model_validate(settings))
    delivery = deliver(**settings)
    publish(delivery, alert(), alert(status="resolved"))
    settle(delivery)
    assert [seconds_of(each["endsAt"]) - time.time() > 300 for each in real.alerts()] == [True, True]
