"""Chat, mail and syslog, through Apprise."""

import base64
import logging
import re
import socket
import subprocess
import sys

import pytest

from flowminer.config import Config, load
from flowminer.delivery.delivery import send_test_alert
from flowminer.errors import ConfigError
from tests.delivery import services
from tests.delivery.driving import health, publish, receivers, settle
from tests.delivery.receivers import Hook, alert, free_port, until
from tests.delivery.services import DISCORD, SLACK, MailServer, as_slack, slack_text

SUMMARY = "dstIP=10.2.9.0/24 srcPort=53 surged to 24% of flows (usually 0%), from 2,017 sources"
ONSET, ENDED, LINK = "2026-01-01T00:00:03Z", "2026-01-01T00:02:07Z", "http://flows.example/incidents/a"
FIRED = alert(summary=SUMMARY, evidence={"onset": ONSET})
RESOLVED = alert(status="resolved", summary="It is back to normal", ended=ENDED)
HOSTILE = "<!channel> @everyone <@1> <at>Ann</at> *b* __u__ ~s~ `c` ||x|| [go](http://evil.example)\n# h \udc80 my_app"


@pytest.fixture(params=["slack", "discord", "teams"])
def chat(request, hook):
    """The receiver's settings, its server, and what people see of a post."""
    answer, shown = getattr(services, f"as_{request.param}"), getattr(services, f"{request.param}_text")
    if request.param != "teams":
        yield {"url": SLACK if request.param == "slack" else DISCORD}, answer(hook), shown
        return
    tls, certificate = request.getfixturevalue("certified")
    with Hook(tls) as teams:
        url = teams.url.replace("https", "workflow") + "/s3cretFlow/s3cretToken"
        yield {"url": url, "ca_file": certificate}, answer(teams), shown


def test_a_chat_is_told_what_to_whom_how_much_and_since_when(deliver, chat):
    settings, server, shown = chat
    delivery = deliver(notify=[settings])
    acknowledged = FIRED | {"acknowledged": {"time": ENDED, "note": "mine"}}
    for line in (FIRED, acknowledged, FIRED | {"severity": "critical"}, RESOLVED):
        publish(delivery, line)
        settle(delivery)
    fired, risen, resolved = (shown(body).replace("\\:", ":") for body in server.accepted)
    assert fired.startswith("Warning: surge, dstIP=10.2.9.0/24") and risen.startswith("Now critical: ")
    assert all(part in fired for part in (SUMMARY, f"Since {ONSET}", "probe1:10417", LINK))
    assert resolved.startswith("Resolved: ") and f"From {ONSET} to {ENDED}" in resolved and "normal" in resolved


def test_text_from_flows_mentions_nobody_adds_no_markup_and_leaves_room_for_the_link(deliver, chat):
    settings, server, shown = chat
    publish(deliver(notify=[settings]), alert(pattern={"app": HOSTILE}, summary=HOSTILE * 50))
    text = shown(until(lambda: server.accepted)[0])
    assert LINK in text and "my_app" in text and "everyone" in text
    assert not re.search(r"[<>@*~`|\[#&]|__|://|\n ", text.replace(f"[{LINK}]", "").replace(LINK, ""))


def test_a_chat_that_asks_for_a_pause_gets_it_and_no_secret_is_shown(deliver, chat, caplog):
    caplog.set_level(logging.DEBUG)
    settings, server, _ = chat
    server.status, server.headers, server.text = 429, {"Retry-After": "120"}, "rate_limited: %2Fs3cretToken"
    delivery = deliver(notify=[settings])
    publish(delivery, FIRED)
    error = until(lambda: health(delivery).error)
    assert "429 Too Many Requests: rate_limited" in error and "next attempt in 2 min" in error
    assert len(server.requests) == health(delivery).queued == 1 and error in caplog.text
    assert "s3cret" not in f"{caplog.text} {health(delivery)} {delivery.record()}".lower()


def test_what_ends_while_a_chat_is_down_is_one_message(deliver, hook):
    hook.status = 503
    delivery = deliver(notify=[{"url": SLACK}])
    publish(delivery, FIRED, FIRED | {"severity": "critical"})
    until(lambda: health(delivery).error)
    publish(delivery, RESOLVED)
    until(lambda: health(delivery).queued == 1)
    as_slack(hook)
    settle(delivery)
    (text,) = map(slack_text, hook.accepted)
    assert text.startswith("Past, was critical") and SUMMARY in text and f"From {ONSET} to {ENDED}" in text


def test_a_mute_is_not_told_as_a_recovery(deliver, hook):
    delivery = deliver(notify=[{"url": SLACK}])
    as_slack(hook)
    publish(delivery, FIRED, FIRED | {"muted": "backup"})
    settle(delivery)
    assert [slack_text(body).partition(":")[0] for body in hook.accepted] == ["Warning", "Muted"]


@pytest.mark.parametrize(("status", "queued"), [(400, 0), (404, 1), (302, 1)])
def test_a_refusal_is_shown_and_only_a_fault_of_the_route_is_retried(deliver, hook, status, queued):
    hook.status, hook.text = status, "no_service"
    delivery = deliver(notify=[{"url": SLACK}])
    publish(delivery, FIRED)
    assert re.search(f"{status}.*no_service", until(lambda: health(delivery).error))
    assert (health(delivery).queued, health(delivery).delivered) == (queued, 0)


def test_mail_is_plain_text_and_logs_in_with_the_password_file(deliver, tmp_path):
    (tmp_path / "password").write_text("s3cret/@:%41\n")
    with MailServer() as server:
        login = {"username": "me@example.net", "password_file": tmp_path / "password"}
        delivery = deliver(notify=[{"url": server.url + "noc@example.net"} | login])
        publish(delivery, FIRED | {"pattern": {"app": "<b>\nBcc: x"}, "summary": "<b>café</b> surged"})
        (mail,) = until(lambda: server.mails)
    assert base64.b64decode(server.logins[0]) == b"\0me@example.net\0s3cret/@:%41"
    assert mail["Subject"].startswith('Warning: surge, app="<b>') and mail["Bcc"] is None
    assert mail.get_content_type() == "text/plain"
    assert mail.get_content().splitlines() == ["<b>café</b> surged.", f"Since {ONSET}, seen by probe1:10417.", LINK]


def test_one_dead_address_does_not_repeat_a_mail_to_the_others(deliver):
    with MailServer() as server:
        delivery = deliver(notify=[{"url": server.url + "noc@example.net,gone@example.net"}])
        for line in (FIRED, RESOLVED):
            publish(delivery, line)
            settle(delivery)
    assert [mail["Subject"].partition(":")[0] for mail in server.mails] == ["Warning", "Resolved"]
    assert "only some" in health(delivery).error and "no such user" in health(delivery).error


def test_syslog_gets_one_line_with_the_severity(deliver):
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(20)
        delivery = deliver(notify=[{"url": f"rsyslog://127.0.0.1:{collector.getsockname()[1]}/local0"}])
        publish(delivery, FIRED | {"severity": "critical", "summary": "two\nlines"})
        line = collector.recv(4096).decode()
    assert line.startswith(f"<{16 * 8 + 2}>") and "two\\nlines" in line and line.endswith(LINK) and "\n" not in line


def test_the_test_alert_is_one_message_or_says_why_not(hook):
    as_slack(hook)
    closed = f"json://me:s3cret@127.0.0.1:{free_port()}/s3cret"
    sent, (name, error) = send_test_alert(Config.model_validate({"notify": [{"url": SLACK}, {"url": closed}]}))
    assert sent == ("notify slack", None) and ["This is a test" in slack_text(body) for body in hook.accepted] == [True]
    assert name == "notify json" and error.endswith("Connection refused") and "s3cret" not in error


@pytest.mark.parametrize("url", ["slak://s3cret", "slack://s3cret", "https://127.0.0.1/s3cret", "s3cret", "json://[s3"])
def test_a_url_that_apprise_cannot_use_is_refused_and_not_quoted(url, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(ConfigError, match=r"notify\[0\]: Apprise does not know") as caught:
        receivers(notify=[{"url": url}])
    assert "s3" not in f"{caught.value} {caplog.text}"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        (SLACK, "notify"),
        (DISCORD, "notify"),
        ("slack://T0S3CRET/B0S3CRET/s3cretToken", "notify"),
        ("https://prod-1.westus.logic.azure.com:443/workflows/a1/triggers/manual/paths/invoke?sig=s3cret", "notify"),
        ("https://a1.b2.environment.api.powerplatform.com/powerautomate/automations/direct/s3cret", "notify"),
        ("https://contoso.webhook.office.com/webhookb2/s3cret", "notify"),
        ("https://events.pagerduty.com/v2/enqueue", "pagerduty"),
    ],
)
def test_a_service_under_webhooks_is_an_error_that_names_the_fix(tmp_path, url, key):
    (tmp_path / "url").write_text(url)
    (tmp_path / "config.yaml").write_text(f"webhooks: [{{url: '{url}'}}]")
    for read in (lambda: load(tmp_path / "config.yaml"), lambda: receivers(webhooks=[{"url_file": tmp_path / "url"}])):
        with pytest.raises(ConfigError, match=f"under `{key}`") as caught:
            read()
        assert "s3cret" not in str(caught.value).replace(str(tmp_path), "").lower()


def test_apprise_is_not_imported_unless_it_is_used():
    script = """
import sys
import flowminer.cli.main, flowminer.daemon.lifecycle as daemon
daemon.endpoints(daemon.Config(webhooks=[{"url": "http://127.0.0.1/"}]))
print(sorted({"apprise", "requests"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
