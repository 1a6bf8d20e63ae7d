"""The settings of the feed, the receivers and the HTTP server."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from flowminer.config.values import File, Section, one_or_more

AlertKind = Literal["frequent", "surge", "slow", "drop", "stale", "input"]
Severity = Literal["info", "warning", "critical"]
KINDS: tuple[AlertKind, ...] = get_args(AlertKind)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


# Services that answer Alertmanager's webhook format with an error, or take it and show nothing, and the key for each.
_NO_WEBHOOKS = (
    (r"hooks\.slack(-gov)?\.com/|slack\.com/api/", "Slack", "notify"),
    (r"([\w-]+\.)?discord(app)?\.com/", "Discord", "notify"),
    (r"[\w.-]+\.(webhook\.office\.com|powerplatform\.com)/|outlook\.office(365)?\.com/", "Teams", "notify"),
    # A Logic App of one's own shares this host, and its trigger has another name.
    (r"[\w.-]+\.logic\.azure\.\w+/(?!.*/triggers/(?!manual/))", "Teams", "notify"),
    (r"chat\.googleapis\.com/", "Google Chat", "notify"),
    (r"api\.telegram\.org/", "Telegram", "notify"),
    (r"events(\.eu)?\.pagerduty\.com/(?!integration/)", "PagerDuty", "pagerduty"),
)


def _http_url(text: str, may_hold_credentials: bool = False) -> str:
    # A URL may be a secret, so no message quotes it, and those of `urlsplit` would.
    try:
        parts = urlsplit(text)
        _ = parts.port
    except ValueError:
        raise ValueError("is not a valid URL") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must start with http:// or https:// and name a host")
    if parts.username is not None and not may_hold_credentials:
        raise ValueError("must hold no credentials; use username and password_file")
    return text


def webhook_url(text: str, may_hold_credentials: bool = False) -> str:
    if re.match(r"(?i)(?!https?:)\w+://", text):
        raise ValueError("must start with http:// or https://; an Apprise URL goes under `notify`")
    parts = urlsplit(_http_url(text, may_hold_credentials))
    for address, service, key in _NO_WEBHOOKS:
        if re.match(address, f"{(parts.hostname or '').rstrip('.')}/{parts.path.lstrip('/')}"):
            raise ValueError(f"is of {service}, which cannot show what a webhook is sent; move it under `{key}`")
    return text


def _some(urls: tuple[str, ...]) -> tuple[str, ...]:
    if not urls:
        raise ValueError("needs at least one URL")
    return urls


Url = Annotated[str, AfterValidator(_http_url)]
Kinds = Annotated[tuple[AlertKind, ...], BeforeValidator(one_or_more)]


class Route(Section):
    """Which alerts an output takes."""

    kinds: Kinds = KINDS
    min_severity: Severity = "info"

    def takes(self, kind: AlertKind, severity: Severity) -> bool:
        return kind in self.kinds and SEVERITIES.index(severity) >= SEVERITIES.index(self.min_severity)


class Feed(Route):
    path: File | None = None  # standard output

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        given = {"path": given} if isinstance(given, str | Path) else given
        return given | {"path": None} if isinstance(given, dict) and given.get("path") in ("-", Path("-")) else given


class Credentials(Section):
    bearer_token_file: File | None = None
    username: str | None = None
    password_file: File | None = None

    @model_validator(mode="after")
    def _one_whole_scheme(self) -> Self:
        if (self.username is None) != (self.password_file is None):
            raise ValueError("username and password_file go together")
        if self.username is not None and self.bearer_token_file is not None:
            raise ValueError("give bearer_token_file or username, not both")
        return self


class Receiver(Route, Credentials):
    min_severity: Severity = "warning"
    ca_file: File | None = None
    labels: Mapping[Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")], str] = {}

    @model_validator(mode="before")
    @classmethod
    def _frequent_means_info(cls, given: Any) -> Any:
        # Frequent alerts are `info`, so the default severity would silently undo the choice of that kind.
        if isinstance(given, dict) and "frequent" in one_or_more(given.get("kinds")):
            return {"min_severity": "info"} | given
        return given


class Alertmanager(Receiver):
    urls: Annotated[tuple[Url, ...], BeforeValidator(one_or_more), AfterValidator(_some)]


class _AtOneUrl(Receiver):
    url: str | None = None
    url_file: File | None = None  # for a URL that is itself the secret

    @model_validator(mode="after")
    def _one_url(self) -> Self:
        if (self.url is None) == (self.url_file is None):
            raise ValueError("give either url or url_file")
        return self


class Webhook(_AtOneUrl):
    url: Annotated[str, AfterValidator(webhook_url)] | None = None


class Notify(_AtOneUrl):
    """Apprise checks the URL, when the receivers are set up."""


class PagerDuty(Receiver):
    routing_key_file: File
    url: Url = "https://events.pagerduty.com/v2/enqueue"


class Http(Credentials):
    tls_cert_file: File | None = None
    tls_key_file: File | None = None
    external_url: Url | None = None  # links in alerts; its host is also accepted on loopback, for a proxy

    @model_validator(mode="after")
    def _whole_key_pair(self) -> Self:
        if (self.tls_cert_file is None) != (self.tls_key_file is None):
            raise ValueError("tls_cert_file and tls_key_file go together")
        return self
