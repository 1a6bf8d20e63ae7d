"""Alerts that are made from old input."""

import time

import pytest

from flowminer.delivery import alertmanager
from flowminer.delivery.catchup import CatchUp, Past, Progress
from flowminer.delivery.notice import seconds_of
from tests.delivery.driving import align, publish, settle, stop
from tests.delivery.receivers import Hook, alert, until

ONSET, ENDED = "2026-01-01T00:00:03Z", "2026-01-01T00:02:07Z"
FIRED = alert(evidence={"onset": ONSET})
RESOLVED = alert(status="resolved", time="2026-01-01T00:05:00Z", ended=ENDED)
HOUR_LATER = "2026-01-01T01:00:00Z"


def test_after_downtime_what_is_over_is_told_once_and_what_lasts_as_it_is_now(deliver, hook):
    settings = {"webhooks": [{"url": hook.url}]}
    first = deliver(**settings)
    publish(first, FIRED, alert("b"), alert("muted", muted="backup"), resuming=True)
    align(first, FIRED, alert("b"))
    second = deliver(first.record(), **settings)  # it was stopped again before it had caught up
    publish(second, RESOLVED, alert("b", severity="critical"), alert("muted", "resolved"), resuming=True)
    publish(second)
    settle(second)
    assert hook.told() == [("a", "resolved"), ("b", "firing")]
    past, lasting = (body["alerts"][0] for body in hook.accepted)
    assert [seconds_of(past[key]) for key in ("startsAt", "endsAt")] == [seconds_of(ONSET), seconds_of(ENDED)]
    assert past["annotations"]["summary"] == f"Past, from {ONSET} to {ENDED}: a surged"
    assert lasting["labels"]["severity"] == "critical"


def test_alertmanager_is_not_told_again_of_what_ended_during_the_downtime(deliver, hook, monkeypatch):
    with Hook() as other:
        settings = {"alertmanagers": [{"urls": [hook.url]}]}
        first = deliver(**settings)
        publish(first, FIRED)
        settle(first)
        stop(first)
        until(lambda: not first.couriers[0].alive())
        hook.accepted.clear()
        monkeypatch.setattr(alertmanager, "RESEND_SECONDS", 0)
        second = deliver(first.record(), **settings, webhooks=[{"url": other.url}])
        publish(second, alert("b", kind="stale"), resuming=True)
        settle(second)
        publish(second, RESOLVED)
        settle(second)
    sent = [each for body in hook.accepted for each in body if each["labels"]["alert_id"] == "a"]
    assert {each["annotations"].get("ended") for each in sent} == {ENDED}


@pytest.mark.parametrize(("reached", "due"), [(HOUR_LATER, [Past(FIRED, RESOLVED)]), (None, [FIRED, RESOLVED])])
def test_late_input_is_past_only_if_it_is_long_over(reached, due):
    catch_up, now = CatchUp([]), time.time()
    assert catch_up.due([FIRED], now, Progress(unread=True)) == []
    assert catch_up.due([RESOLVED], now + 1, Progress(reached=reached)) == due


def test_a_fresh_alert_never_waits_and_an_old_one_not_for_long():
    catch_up, now = CatchUp([]), seconds_of(HOUR_LATER)
    fresh = alert("b", time=HOUR_LATER)
    assert catch_up.due([FIRED, fresh], now, Progress(unread=True)) == [fresh]
    assert catch_up.due([], now + 31, Progress(unread=True)) == [FIRED]
