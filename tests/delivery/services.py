"""Stand-ins on loopback that refuse what each service's documentation says it refuses."""

import email
import email.policy
import json
import socket
import socketserver
import sys
import threading
from datetime import datetime

SLACK = "https://hooks.slack.com/services/T0S3CRET/B0S3CRET/s3cretToken"
DISCORD = "https://discord.com/api/webhooks/1234567890/s3cretToken"
ROUTING_KEY = "s3cret" + "0" * 26


def confine(url, assign=setattr):
    """Points Apprise's fixed hosts at `url`, and lets no name but loopback's resolve."""
    from apprise import NotifyBase
    from apprise.plugins.discord import NotifyDiscord
    from apprise.plugins.slack import NotifySlack

    def on_loopback(host, *more, resolve=socket.getaddrinfo, **options):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return resolve(host, *more, **options)

    assign(socket, "getaddrinfo", on_loopback)
    assign(NotifySlack, "webhook_url", f"{url}/services")
    assign(NotifyDiscord, "notify_url", f"{url}/api/webhooks")
    assign(NotifyBase, "throttle", lambda *_, **__: None)


def confined_flowminer(url):
    script = f"from tests.delivery.services import confine; confine({url!r}); import flowminer.__main__"
    return [sys.executable, "-c", script]


def slack_text(body):
    parts = [part.get(key, "") for part in body.get("attachments", []) for key in ("title", "text")]
    return "\n".join(filter(None, [body.get("text"), *parts]))


def discord_text(body):
    return body.get("content", "")


def teams_text(body):
    """A workflow answers 202 to anything, and posts only the adaptive cards in it."""
    attachments = body.get("attachments", []) if body.get("type") == "message" else []
    cards = [
        each["content"] for each in attachments if each["contentType"] == "application/vnd.microsoft.card.adaptive"
    ]
    return "\n".join(block["text"] for card in cards for block in card["body"] if block["type"] == "TextBlock")


def as_slack(hook):
    hook.status = lambda body: 200 if slack_text(body) else 400
    hook.text = lambda body: "ok" if slack_text(body) else "no_text"
    return hook


def as_discord(hook):
    hook.status = lambda body: 204 if 0 < len(discord_text(body)) <= 2000 else 400
    return hook


def as_teams(hook):
    hook.status = lambda body: 202 if len(json.dumps(body)) <= 28_000 else 413
    return hook


def as_pagerduty(hook):
    def mistake(event):
        payload = event.get("payload", {})
        if event.get("routing_key") != ROUTING_KEY:
            return f"Invalid routing key {event.get('routing_key')}"
        if not 0 < len(event.get("dedup_key", "")) <= 255:
            return "'dedup_key' is invalid"
        if event.get("event_action") in ("acknowledge", "resolve"):
            return None
        whole = event.get("event_action") == "trigger" and payload.get("source")
        if not (whole and 0 < len(payload["summary"].encode().decode()) <= 1024):
            return "Event object is invalid"
        datetime.fromisoformat(payload["timestamp"])
        return None if payload["severity"] in ("critical", "error", "warning", "info") else "'severity' is invalid"

    hook.status = lambda event: 400 if mistake(event) else 202
    hook.text = lambda event: json.dumps({"errors": [mistake(event)]} if mistake(event) else {"status": "success"})
    return hook


class MailServer(socketserver.TCPServer):
    """Takes mail for anyone but `gone`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _MailSession)
        self.mails, self.logins = [], []
        self.url = f"mailto://127.0.0.1:{self.server_address[1]}?smtp=127.0.0.1&from=flows@example.net&to="

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _MailSession(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            self.wfile.write(self._answer(line[:4].upper(), line) + b"\r\n")

    def _answer(self, verb, line):
        if verb == b"DATA":
            self.wfile.write(b"354 go on\r\n")
            data = b"".join(iter(self.rfile.readline, b".\r\n"))
            self.server.mails.append(email.message_from_bytes(data, policy=email.policy.default))
        elif verb == b"AUTH":
            self.server.logins.append(line.split()[-1])
        elif verb == b"RCPT" and b"gone" in line:
            return b"550 no such user"
        return {b"EHLO": b"250-hello\r\n250 AUTH PLAIN", b"AUTH": b"235 welcome"}.get(verb, b"250 ok")
