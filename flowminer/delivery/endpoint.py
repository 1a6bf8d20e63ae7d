"""Where a receiver is, and one POST to it. No error from here holds a secret, or a URL's path or query."""

import base64
import hashlib
import json
import logging
import ssl
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from flowminer.config import Config, Receiver
from flowminer.delivery.secret_files import read_secret
from flowminer.delivery.worker import SendError
from flowminer.errors import ConfigError

TIMEOUT_SECONDS = 10.0
_API_PATH = "/api/v2/alerts"
# These speak of the route or the moment, not of the alert: it is kept until someone mends the route.
_PASSING = {401, 403, 404, 405, 407, 408, 429}


class StatusError(SendError):
    def __init__(self, status: int) -> None:
        phrase = HTTPStatus(status).phrase if status in list(HTTPStatus) else ""
        hint = "; redirects are not followed, so configure the final URL" if 300 <= status < 400 else ""
        super().__init__(f"answered {status} {phrase}".rstrip() + hint)
        self.status = status
        self.is_final = 400 <= status < 500 and status not in _PASSING


@dataclass(frozen=True)
class Endpoint:
    key: str  # the same across reloads and restarts for as long as the address is
    name: str
    settings: Receiver = field(repr=False)
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext

    def post(self, body: Any) -> None:
        import httpx

        for library in ("httpx", "httpcore"):
            logging.getLogger(library).setLevel(logging.WARNING)  # they log whole URLs and headers
        use_proxy = urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1")
        try:
            with (
                httpx.Client(verify=self.tls, timeout=TIMEOUT_SECONDS, trust_env=use_proxy) as client,
                client.stream("POST", self.url, content=json.dumps(body), headers=self.headers) as response,
            ):
                status = response.status_code  # the body is never read: it may be endless
        except httpx.ConnectError as error:
            raise SendError(f"cannot connect: {error}") from None
        except httpx.TimeoutException:
            raise SendError(f"no answer within {TIMEOUT_SECONDS:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise SendError(f"the request failed ({type(error).__name__})") from None  # its text may quote a header
        if not 200 <= status < 300:
            raise StatusError(status)


def endpoints(config: Config) -> list[Endpoint]:
    """One for each webhook and each Alertmanager instance, with secrets read afresh. Raises ConfigError."""
    found = []
    names: Counter[str] = Counter()
    identities: Counter[str] = Counter()
    for name, identity, url, settings in _addresses(config):
        names[name] += 1
        identities[identity] += 1
        key = hashlib.sha256(f"{identity} {identities[identity]}".encode(errors="replace")).hexdigest()[:16]
        unique_name = name if names[name] == 1 else f"{name} #{names[name]}"
        found.append(Endpoint(key, unique_name, settings, url, _headers(settings), _tls(settings)))
    return found


def _addresses(config: Config) -> Iterator[tuple[str, str, str, Receiver]]:
    for alertmanager in config.alertmanagers:
        for base in map(urlsplit, alertmanager.urls):
            url = base._replace(path=base.path.rstrip("/").removesuffix(_API_PATH) + _API_PATH).geturl()
            yield f"alertmanager {base.netloc}", f"alertmanager {url}", url, alertmanager
    for webhook in config.webhooks:
        if webhook.url_file is not None:
            url = read_secret("url_file", webhook.url_file)
            if not url.lower().startswith(("http://", "https://")) or not _has_host(url):
                raise ConfigError(f"{webhook.url_file}: must hold a URL that starts with http:// or https://")
            yield f"webhook {webhook.url_file.name}", f"webhook {webhook.url_file}", url, webhook
        elif webhook.url is not None:
            yield f"webhook {urlsplit(webhook.url).netloc}", f"webhook {webhook.url}", webhook.url, webhook


def _has_host(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname)
    except ValueError:
        return False


def _headers(settings: Receiver) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "User-Agent": "flowminer"}
    if settings.bearer_token_file is not None:
        token = read_secret("bearer_token_file", settings.bearer_token_file)
        if not (token.isascii() and token.isprintable()):
            raise ConfigError(f"{settings.bearer_token_file}: a token must be one line of ASCII")
        headers["Authorization"] = f"Bearer {token}"
    if settings.password_file is not None:
        pair = f"{settings.username}:{read_secret('password_file', settings.password_file)}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    return headers


def _tls(settings: Receiver) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except ssl.SSLError:
        raise ConfigError(f"{settings.ca_file}: holds no certificate in PEM format") from None
    except OSError as error:
        raise ConfigError(f"{settings.ca_file}: {error.strerror}") from None
