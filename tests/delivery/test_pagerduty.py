import pytest

from flowminer.delivery.notice import Sender
from tests.delivery.driving import align, health, publish, settle, stop
from tests.delivery.receivers import alert, until
from tests.delivery.services import ROUTING_KEY, as_pagerduty

ACKNOWLEDGED = {"time": "2026-01-01T00:01:00Z", "note": "mine"}


@pytest.fixture
def settings(hook, tmp_path):
    (tmp_path / "key").write_text(f"{ROUTING_KEY}\n")
    return {"pagerduty": [{"routing_key_file": tmp_path / "key", "url": f"{as_pagerduty(hook).url}/v2/enqueue"}]}


def actions(hook):
    return [event["event_action"] for event in hook.accepted]


def test_one_key_lasts_through_a_rise_an_acknowledgement_and_a_restart(deliver, hook, settings):
    first = deliver(**settings)
    acknowledged = alert(severity="critical", acknowledged=ACKNOWLEDGED)
    publish(first, alert(summary="\udc80 long " * 500), alert(severity="critical"), acknowledged)
    settle(first)
    stop(first)
    second = deliver(first.record(), Sender("", "renamed:1"), **settings)
    align(second, acknowledged)
    publish(second, acknowledged | {"status": "resolved"})
    settle(second)
    assert actions(hook) == ["trigger", "trigger", "acknowledge", "resolve"]
    assert len({event["dedup_key"] for event in hook.accepted}) == 1
    assert [event["payload"]["severity"] for event in hook.accepted[:2]] == ["warning", "critical"]
    assert hook.accepted[0]["links"][0]["href"] == "http://flows.example/incidents/a"


def test_an_acknowledgement_pages_no_webhook_again(deliver, hook):
    delivery = deliver(webhooks=[{"url": hook.url}])
    publish(delivery, alert(), alert(acknowledged=ACKNOWLEDGED), alert("untold", acknowledged=ACKNOWLEDGED))
    settle(delivery)
    assert hook.told() == [("a", "firing")]


def test_each_daemon_has_its_own_key(deliver, hook, settings):
    for instance in ("probe1:10417", "probe2:10417"):
        publish(deliver(sender=Sender("", instance), **settings), alert())
    until(lambda: len({event["dedup_key"] for event in hook.accepted}) == 2)


def test_a_past_incident_is_of_low_urgency_and_resolved_at_once(deliver, hook, settings):
    delivery = deliver(**settings)
    publish(delivery, alert(severity="critical"), alert(status="resolved"), resuming=True)
    publish(delivery)
    settle(delivery)
    payload = hook.accepted[0]["payload"]
    assert actions(hook) == ["trigger", "resolve"] and payload["summary"].startswith("Past, from 2026-01-01")
    assert (payload["severity"], payload["timestamp"]) == ("info", alert()["time"])


def test_a_wrong_key_is_shown_in_pagerdutys_words_and_not_quoted(deliver, settings, tmp_path, caplog):
    (tmp_path / "key").write_text("wr0ng" * 6)
    delivery = deliver(**settings)
    publish(delivery, alert())
    assert "Invalid routing key ***" in until(lambda: health(delivery).error)
    assert "wr0ng" not in f"{caplog.text} {health(delivery)} {delivery.record()}"
