import base64
import logging
import time
from datetime import datetime

import pytest

from flowminer.config import Config
from flowminer.delivery import alertmanager, endpoint
from flowminer.delivery.delivery import DeliveryRecord, send_test_alert
from flowminer.errors import ConfigError
from tests.delivery.driving import SENDER, align, health, publish, receivers, settle, stop
from tests.delivery.receivers import Hook, alert, free_port, until


def test_nothing_is_sent_before_its_commit(deliver, hook):
    delivery = deliver(webhooks=[{"url": hook.url}])
    publish(delivery, alert("a"))
    delivery.queue([alert("b")], time.time())
    stop(delivery)
    until(lambda: not delivery.couriers[0].alive())
    assert hook.told() == [("a", "firing")]


def test_each_receiver_has_its_own_route(deliver, hook):
    with Hook() as patterns:
        delivery = deliver(webhooks=[{"url": hook.url}, {"url": patterns.url, "kinds": ["frequent"]}])
        publish(delivery, alert("a"), alert("b", kind="frequent", severity="info"))
        settle(delivery)
        assert (hook.told(), patterns.told()) == ([("a", "firing")], [("b", "firing")])


def test_a_receiver_of_critical_alerts_hears_of_one_that_rises(deliver, hook):
    with Hook() as pager:
        delivery = deliver(webhooks=[{"url": hook.url}, {"url": pager.url, "min_severity": "critical"}])
        publish(delivery, alert(), alert(severity="critical"), alert(status="resolved", severity="critical"))
        settle(delivery)
        assert [status for _, status in pager.told()] == ["firing", "resolved"]
        assert [status for _, status in hook.told()] == ["firing", "resolved", "firing", "resolved"]


def test_alertmanager_takes_any_column_as_a_label(deliver, real):
    real.start()
    pattern = {"app name": "mail", "severity": "7", "зона": "юг", "__x": "1", "inIf": "505"}
    publish(deliver(alertmanagers=[{"urls": [real.url]}]), alert(pattern=pattern))
    until(real.alerts)
    labels = real.alerts()[0]["labels"]
    assert (labels["severity"], labels["field_severity"], labels["field_app_name"]) == ("warning", "7", "mail")
    assert labels["inIf"] == "505" and set(pattern.values()) <= set(labels.values())


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        ("muted end", ""),
        ("fire muted end", "firing resolved"),
        ("muted fire end", "firing resolved"),
        ("fire muted fire end", "firing resolved firing resolved"),
        ("fire fire muted-end", "firing resolved"),
        ("end", ""),
    ],
)
def test_mutes_leave_no_alert_open_and_no_lone_end(deliver, hook, lines, told):
    kinds = {
        "fire": alert(),
        "muted": alert(muted="backup"),
        "end": alert(status="resolved"),
        "muted-end": alert(status="resolved", muted="backup"),
    }
    delivery = deliver(webhooks=[{"url": hook.url}])
    publish(delivery, *(kinds[line] for line in lines.split()))
    settle(delivery)
    assert [status for _, status in hook.told()] == told.split()


def test_a_backlog_pages_only_for_what_is_still_firing_even_across_a_restart(deliver, hook):
    first = deliver(DeliveryRecord(False, {}), webhooks=[{"url": hook.url}])
    publish(first, alert("over"), alert("lasting"))
    second = deliver(first.record(), webhooks=[{"url": hook.url}])
    publish(second, alert("over", "resolved"))
    align(second, alert("lasting"), alert("quiet", muted="backup"))
    settle(second)
    assert hook.told() == [("lasting", "firing")]


@pytest.mark.parametrize("status", [307, 401, 404, 429, 503])
def test_a_failing_webhook_gets_what_it_missed_in_order_after_a_restart(deliver, hook, status):
    hook.status = status
    first = deliver(webhooks=[{"url": f"{hook.url}/in"}])
    publish(first, alert("a"), alert("b"), alert("a", "resolved"))
    until(lambda: health(first).failures > 1)
    assert str(status) in health(first).error
    stop(first)
    until(lambda: not first.couriers[0].alive())
    hook.status = 200
    settle(deliver(first.record(), webhooks=[{"url": f"{hook.url}/in"}]))
    assert hook.told() == [("a", "firing"), ("b", "firing"), ("a", "resolved")]
    assert {path for path, _, _ in hook.requests} == {"/in"}


@pytest.mark.parametrize(("status", "dropped"), [(400, 1), (500, 0)])
def test_one_alert_that_a_webhook_cannot_take_holds_up_no_other(deliver, hook, status, dropped):
    hook.status = lambda body: status if body["commonLabels"]["alert_id"] == "bad" else 200
    delivery = deliver(webhooks=[{"url": hook.url}])
    publish(delivery, alert("bad"), alert("bad", "resolved"), alert("good"))
    assert until(hook.told) == [("good", "firing")]
    assert health(delivery).dropped == dropped


def test_a_hanging_receiver_delays_no_other_and_times_out(deliver, hook, monkeypatch):
    monkeypatch.setattr(endpoint, "TIMEOUT_SECONDS", 0.5)
    with Hook() as hanging:
        hanging.answering.clear()
        delivery = deliver(webhooks=[{"url": hanging.url}, {"url": hook.url}])
        publish(delivery, alert())
        until(hook.told)
        assert "no answer" in until(lambda: health(delivery).error)
        hanging.answering.set()
        settle(delivery)
        assert set(hanging.told()) == {("a", "firing")}


def test_a_reload_tells_a_new_receiver_and_ends_what_a_route_no_longer_takes(deliver, hook):
    delivery = deliver(webhooks=[{"url": hook.url, "labels": {"site": "old"}}])
    publish(delivery, alert())
    with Hook() as added:
        changed = [{"url": added.url}, {"url": hook.url, "kinds": ["drop"], "labels": {"site": "new"}}]
        delivery.reconfigure(receivers(webhooks=changed), SENDER)
        align(delivery, alert())
        settle(delivery)
        assert added.told() == [("a", "firing")]
    assert hook.told() == [("a", "firing"), ("a", "resolved")]
    assert [body["commonLabels"]["site"] for body in hook.accepted] == ["old", "old"]


def test_secrets_are_sent_and_reach_no_log_name_or_state(deliver, hook, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    (tmp_path / "url").write_text(f"{hook.url}/s3cret?key=s3cret\r\n", "utf-8-sig")
    (tmp_path / "token").write_text("s3cret\n")
    hook.status = 503
    delivery = deliver(
        webhooks=[
            {"url_file": tmp_path / "url", "bearer_token_file": tmp_path / "token"},
            {"url": f"{hook.url}/s3cret/basic", "username": "me", "password_file": tmp_path / "token"},
            {"url": f"http://127.0.0.1:{free_port()}/s3cret"},
        ]
    )
    publish(delivery, alert())
    until(lambda: all(courier.error for courier in delivery.couriers))
    assert {(path, headers["Authorization"]) for path, headers, _ in hook.requests} == {
        ("/s3cret?key=s3cret", "Bearer s3cret"),
        ("/s3cret/basic", f"Basic {base64.b64encode(b'me:s3cret').decode()}"),
    }
    assert "503" in caplog.text
    assert "s3cret" not in f"{caplog.text} {[courier.health() for courier in delivery.couriers]} {delivery.record()}"


@pytest.mark.parametrize("content", [None, "", "s3cret\nmore", "s3cret\xe9"])
@pytest.mark.parametrize("key", ["url_file", "bearer_token_file", "ca_file"])
def test_a_bad_secret_file_is_named_and_not_quoted(tmp_path, key, content):
    file = tmp_path / "file"
    if content is not None:
        file.write_text(content)
    # A secret that was pasted in place of its file's name is a file that does not exist.
    named = key if content is None and key != "ca_file" else str(file)
    with pytest.raises(ConfigError, match=named) as caught:
        receivers(webhooks=[{key: file} | ({} if key == "url_file" else {"url": "http://127.0.0.1/"})])
    assert "s3cret" not in str(caught.value).replace(str(file), "")


def test_tls_is_verified(certified):
    tls, certificate = certified
    with Hook(tls) as hook:
        config = Config.model_validate({"webhooks": [{"url": hook.url}, {"url": hook.url, "ca_file": certificate}]})
        (name, untrusted), (other_name, trusted) = send_test_alert(config)
    assert "certificate verify failed" in untrusted and trusted is None and name != other_name
    assert [status for _, status in hook.told()] == ["firing", "resolved"]


def test_alertmanager_is_renewed_after_a_restart_and_told_again_of_an_end(deliver, hook, monkeypatch):
    settings = {"alertmanagers": [{"urls": [f"{hook.url}/prefix/"]}]}
    first = deliver(**settings)
    publish(first, alert())
    settle(first)
    stop(first)
    until(lambda: not first.couriers[0].alive())
    ((before,), *_) = hook.accepted
    hook.accepted.clear()

    monkeypatch.setattr(alertmanager, "RESEND_SECONDS", 0)
    second = deliver(first.record(), **settings)
    publish(second)
    (renewed,) = until(lambda: hook.accepted)[0]
    assert (renewed["labels"], renewed["startsAt"]) == (before["labels"], before["startsAt"])
    assert datetime.fromisoformat(renewed["endsAt"]).timestamp() == pytest.approx(time.time() + 240, abs=30)
    publish(second, alert(status="resolved"))
    until(lambda: sum("reason" in body[0]["annotations"] for body in hook.accepted) > 1)
    assert {path for path, _, _ in hook.requests} == {"/prefix/api/v2/alerts"}


def test_a_batch_that_alertmanager_refuses_is_counted_and_not_retried(deliver, hook):
    hook.status = 400
    delivery = deliver(alertmanagers=[{"urls": [hook.url]}])
    publish(delivery, alert())
    settle(delivery)
    assert (health(delivery).dropped, health(delivery).delivered) == (1, 0)


def test_webhooks_get_the_keys_that_alertmanager_itself_sends(deliver, real, hook):
    real.start()
    with Hook() as direct:
        delivery = deliver(alertmanagers=[{"urls": [real.url]}], webhooks=[{"url": direct.url}])
        publish(delivery, alert())
        theirs, ours = until(lambda: hook.accepted)[0], until(lambda: direct.accepted)[0]
    assert ours.keys() == theirs.keys()
    for key in ("version", "status", "commonLabels", "commonAnnotations"):
        assert ours[key] == theirs[key]
    assert ours["alerts"][0].keys() == theirs["alerts"][0].keys()
    for key in ("status", "labels", "endsAt", "generatorURL"):
        assert ours["alerts"][0][key] == theirs["alerts"][0][key]


@pytest.mark.slow
def test_an_alert_that_came_and_went_while_alertmanager_was_down_still_pages(deliver, real, hook, monkeypatch):
    monkeypatch.setattr(alertmanager, "BRIEF_SECONDS", 2)
    with Hook() as other_instance:
        delivery = deliver(alertmanagers=[{"urls": [real.url, other_instance.url]}])
        publish(delivery, alert(summary="caf\xe9 \udc80"))
        until(lambda: health(delivery).error and other_instance.accepted)
        publish(delivery, alert(status="resolved"))
        real.start()
        until(lambda: len(hook.told()) == 2)
    assert hook.told() == [("a", "firing"), ("a", "resolved")]
    assert "could not be reached" in hook.accepted[0]["commonAnnotations"]["missed"]


def test_the_test_alert_goes_through_alertmanager(real, hook):
    config = Config.model_validate({"alertmanagers": [{"urls": [real.url]}]})
    ((name, error),) = send_test_alert(config)
    assert "cannot connect" in error
    real.start()
    assert send_test_alert(config) == [(name, None)]
    assert until(lambda: hook.accepted)[0]["commonLabels"]["alertname"] == "FlowminerTest"
