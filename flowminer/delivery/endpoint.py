"""Where a receiver is, and one POST to it. No error from here holds a secret, or a URL's path or query."""

from __future__ import annotations

import base64
import hashlib
import json
import logging
import ssl
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from flowminer.config import Config, Notify, Receiver, Webhook
from flowminer.config.outputs import webhook_url
from flowminer.delivery.answers import READ_BYTES, Secrets, StatusError
from flowminer.delivery.secret_files import read_secret
from flowminer.delivery.worker import LOOPBACK, TIMEOUT_SECONDS, SendError
from flowminer.errors import ConfigError

if TYPE_CHECKING:
    import httpx

    from flowminer.delivery.services import Service

_API_PATH = "/api/v2/alerts"
_HEADERS = {"Content-Type": "application/json", "User-Agent": "flowminer", "Accept-Encoding": "identity"}


@dataclass(frozen=True)
class Endpoint:
    key: str  # the same across reloads and restarts for as long as the address is
    name: str
    settings: Receiver = field(repr=False)
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext
    secrets: Secrets = field(repr=False)
    routing_key: str = field(repr=False)  # PagerDuty's
    service: Service | None = field(repr=False)  # for an entry of `notify`, which is sent through Apprise

    def post(self, body: Any) -> None:
        import httpx

        for library in ("httpx", "httpcore"):
            logging.getLogger(library).setLevel(logging.WARNING)  # they log whole URLs and headers
        use_proxy = urlsplit(self.url).hostname not in LOOPBACK
        try:
            with (
                httpx.Client(verify=self.tls, timeout=TIMEOUT_SECONDS, trust_env=use_proxy) as client,
                client.stream("POST", self.url, content=json.dumps(body), headers=self.headers) as response,
            ):
                if not response.is_success:
                    raise StatusError(response.status_code, response.headers, _start_of(response), self.secrets)
        except httpx.ConnectError as error:
            raise SendError(f"cannot connect: {error}") from None
        except httpx.TimeoutException:
            raise SendError(f"no answer within {TIMEOUT_SECONDS:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise SendError(f"the request failed ({type(error).__name__})") from None  # its text may quote a header


def _start_of(response: httpx.Response) -> bytes:
    """The status stands even if the body breaks off, drips or has no end."""
    import httpx

    body, deadline = b"", time.monotonic() + TIMEOUT_SECONDS
    with suppress(httpx.HTTPError):
        for chunk in response.iter_raw():
            body += chunk
            if len(body) >= READ_BYTES or time.monotonic() > deadline:
                break
    return body


class _Address(NamedTuple):
    name: str
    identity: str
    url: str
    settings: Receiver
    secrets: tuple[str, ...]
    routing_key: str = ""
    service: Service | None = None


def endpoints(config: Config) -> list[Endpoint]:
    """One for each receiver and each Alertmanager instance, with secrets read afresh. Raises ConfigError."""
    found = []
    names: Counter[str] = Counter()
    identities: Counter[str] = Counter()
    for name, identity, url, settings, secrets, routing_key, service in _addresses(config):
        names[name] += 1
        identities[identity] += 1
        key = hashlib.sha256(f"{identity} {identities[identity]}".encode(errors="replace")).hexdigest()[:16]
        unique_name = name if names[name] == 1 else f"{name} #{names[name]}"
        authorization, credentials = _authorization(settings)
        hidden = Secrets([*secrets, *credentials])
        headers = _HEADERS | authorization
        found.append(Endpoint(key, unique_name, settings, url, headers, _tls(settings), hidden, routing_key, service))
    return found


def _addresses(config: Config) -> Iterator[_Address]:
    for alertmanager in config.alertmanagers:
        for base in map(urlsplit, alertmanager.urls):
            prefix = base.path.rstrip("/").removesuffix(_API_PATH)
            url = base._replace(path=prefix + _API_PATH).geturl()
            yield _Address(
                f"alertmanager {base.netloc}", f"alertmanager {url}", url, alertmanager, (prefix, base.query)
            )
    yield from map(_webhook, config.webhooks)
    for number, notify in enumerate(config.notify):
        yield _notify(notify, f"notify[{number}]")
    for pagerduty in config.pagerduty:
        key, url = read_secret("routing_key_file", pagerduty.routing_key_file), pagerduty.url
        name = f"pagerduty {pagerduty.routing_key_file.name}"
        yield _Address(name, f"pagerduty {url} {key}", url, pagerduty, (key, *_private_parts(url)), routing_key=key)


def _webhook(settings: Webhook) -> _Address:
    url = settings.url or ""
    if settings.url_file is not None:
        url = read_secret("url_file", settings.url_file)
        try:
            webhook_url(url, may_hold_credentials=True)
        except ValueError as error:
            raise ConfigError(f"{settings.url_file}: its URL {error}") from None
    name = settings.url_file.name if settings.url_file else urlsplit(url).netloc
    return _Address(f"webhook {name}", f"webhook {settings.url_file or url}", url, settings, _private_parts(url))


def _notify(settings: Notify, place: str) -> _Address:
    from flowminer.delivery.services import Service  # Apprise is slow to import

    url = read_secret("url_file", settings.url_file) if settings.url_file else settings.url or ""
    try:
        service = Service(url, settings)
    except ValueError as error:
        raise ConfigError(f"{settings.url_file or place}: {error}") from None
    name = settings.url_file.name if settings.url_file else service.scheme
    # In many of Apprise's URLs a token stands where the host would.
    secrets = (url.partition("://")[2],)
    return _Address(f"notify {name}", f"notify {settings.url_file or url}", url, settings, secrets, service=service)


def _private_parts(url: str) -> tuple[str, ...]:
    parts = urlsplit(url)
    return parts.path.strip("/"), parts.query, parts.netloc.rpartition("@")[0]


def _authorization(settings: Receiver) -> tuple[dict[str, str], list[str]]:
    """The header, and the secrets in it."""
    if settings.bearer_token_file is not None:
        token = read_secret("bearer_token_file", settings.bearer_token_file)
        if not (token.isascii() and token.isprintable()):
            raise ConfigError(f"{settings.bearer_token_file}: a token must be one line of ASCII")
        return {"Authorization": f"Bearer {token}"}, [token]
    if settings.password_file is not None:
        password = read_secret("password_file", settings.password_file)
        pair = base64.b64encode(f"{settings.username}:{password}".encode()).decode()
        return {"Authorization": f"Basic {pair}"}, [password, pair]
    return {}, []


def _tls(settings: Receiver) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except ssl.SSLError:
        raise ConfigError(f"{settings.ca_file}: holds no certificate in PEM format") from None
    except OSError as error:
        raise ConfigError(f"{settings.ca_file}: {error.strerror}") from None
