import time
from email.utils import formatdate

import pytest

from flowminer.delivery.answers import Secrets, StatusError
from tests.delivery.driving import health, publish, settle
from tests.delivery.receivers import Hook, alert, until


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("120", 120), ("1.5", 1.5), ("9" * 400, 3600), ("-5", 0), ("nan", 0), ("soon", 0), (formatdate(0), 0)],
)
def test_retry_after_is_bounded(header, seconds):
    assert StatusError(429, {"Retry-After": header}, b"", Secrets([])).retry_after == seconds


def test_retry_after_may_be_a_date():
    headers = {"Retry-After": formatdate(time.time() + 1000, usegmt=True)}
    assert StatusError(503, headers, b"", Secrets([])).retry_after == pytest.approx(1000, abs=60)


def test_a_receiver_that_asks_for_a_pause_gets_no_post_while_another_gets_many(deliver, hook):
    hook.status, hook.headers = 429, {"Retry-After": "120"}
    with Hook() as other:
        other.status = 429
        delivery = deliver(webhooks=[{"url": hook.url}, {"url": other.url}])
        publish(delivery, alert("a"))
        until(lambda: health(delivery).error)
        publish(delivery, alert("b"))
        until(lambda: len(other.requests) > 5)
    assert len(hook.requests) == 1


def test_the_receivers_words_are_one_short_line_without_secrets_and_are_logged_once(deliver, hook, tmp_path, caplog):
    (tmp_path / "token").write_text("t0ken/value")
    hook.status = 503
    hook.text = lambda _: f"request {len(hook.requests)}:\n\x1bno /in/s3cret for t0ken\\/value" + " and so on" * 10**5
    delivery = deliver(webhooks=[{"url": f"{hook.url}/in/s3cret", "bearer_token_file": tmp_path / "token"}])
    publish(delivery, alert())
    until(lambda: health(delivery).failures > 2)
    assert ": no /*** for ***\\/*** and so on" in health(delivery).error and len(health(delivery).error) < 400
    assert caplog.text.count("answered 503") == 1


def test_a_refusal_stays_in_sight_until_an_alert_is_taken(deliver, hook):
    hook.status, hook.text = 400, "unknown team"
    delivery = deliver(webhooks=[{"url": hook.url}])
    publish(delivery, alert("a"))
    assert until(lambda: health(delivery).error) == "answered 400 Bad Request: unknown team"
    hook.status = 200
    publish(delivery, alert("b"))
    settle(delivery)
    assert health(delivery).error is None
