"""Who may ask for what: the Host check, credentials, requests from other sites, and the TLS certificate."""

import base64
import hashlib
import hmac
import ipaddress
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.responses import PlainTextResponse, Response

from flowminer.config import Http
from flowminer.delivery.secret_files import read_secret
from flowminer.errors import ConfigError

ACTION_PATHS = ("/api/v1/acks", "/api/v1/mutes")
HISTORY_PATHS = ("/explore", "/api/v1/query")
TOKEN_HEADER = "flowminer-token"  # the page's, since a password or a proxy may need the Authorization header

_BASIC, _BEARER = 'Basic realm="flowminer", charset="UTF-8"', 'Bearer realm="flowminer"'
_WHICH_TOKEN = "that of http.bearer_token_file, or the one in the file `token` in the daemon's state folder"
_HISTORY_IS_CLOSED = (
    "Off loopback, the history of flows is served only with credentials, and the config has none. Give the token from "
    "the file `token` in the daemon's state folder, as the password (with any user name) or as a bearer token. "
    "Or set http.bearer_token_file, which guards /metrics too."
)


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.removesuffix(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _secret(key: str, path: Path | None) -> bytes | None:
    return read_secret(f"http.{key}", path).encode() if path else None


def _same(given: bytes, wanted: bytes) -> bool:
    """Digests are compared, so that the time taken does not tell the length either."""
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(wanted).digest())


def _tls(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password given, OpenSSL would wait for one at the terminal.
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise ConfigError(
            f"http.tls_cert_file and tls_key_file: {certificate} and {key} must be a PEM certificate and its own key,"
            " with no passphrase"
        ) from None
    except OSError as error:
        raise ConfigError(
            f"http.tls_cert_file and tls_key_file: cannot read {certificate} or {key}: {error.strerror}"
        ) from None
    return context


def _first_certificate(file: Path) -> str | None:
    """As PEM. The file may hold a chain and the key too."""
    with suppress(OSError):
        if found := re.search(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", file.read_text("ascii", "ignore"), re.DOTALL):
            return found[0]
    return None


def _credentials(authorization: str) -> tuple[bytes, bytes]:
    """The token and the `user:password` of a header. A browser cannot send a token, so it gives it as the password."""
    scheme, _, value = authorization.partition(" ")
    given = value.strip().encode("latin-1")
    if scheme.lower() == "bearer":
        return given, b""
    try:
        login = base64.b64decode(given, validate=True) if scheme.lower() == "basic" else b""
    except ValueError:
        login = b""
    return login.partition(b":")[2], login


def _is_from_another_site(headers: Mapping[str, str], external_url: str | None) -> bool:
    """Browsers say who asks, in `Sec-Fetch-Site` where the connection is secure and in `Origin` otherwise."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] != "same-origin"
    ours = (headers.get("host"), urlsplit(external_url).netloc if external_url else None)
    return "origin" in headers and headers["origin"].partition("://")[2] not in filter(None, ours)


class Refusal(NamedTuple):
    status: int
    message: str
    challenges: tuple[str, ...] = ()  # the WWW-Authenticate headers

    def response(self) -> Response:
        response = PlainTextResponse(self.message + "\n", self.status)
        for challenge in self.challenges:
            response.headers.append("WWW-Authenticate", challenge)
        return response


NO_RECENT_INCIDENT = Refusal(
    401, f"This incident is unknown, or older than those on the main page. {_HISTORY_IS_CLOSED}", (_BASIC, _BEARER)
)


class Access:
    """The `http` settings with their files read. Raises ConfigError if one is unusable.

    `own_token` is the one that the daemon keeps in its state folder. It is good wherever the configured one is.
    """

    def __init__(self, http: Http, own_token: str | None = None) -> None:
        self.tls = _tls(http.tls_cert_file, http.tls_key_file) if http.tls_cert_file else None
        self.certificate = _first_certificate(http.tls_cert_file) if http.tls_cert_file else None
        self._external_url = http.external_url
        token, password = (
            _secret("bearer_token_file", http.bearer_token_file),
            _secret("password_file", http.password_file),
        )
        self._tokens = [each for each in (token, own_token and own_token.encode()) if each]
        self._login = f"{http.username}:".encode() + password if password else None
        self._challenges = (_BASIC, _BEARER) if token else (_BASIC,) if password else ()

    @property
    def has_credentials(self) -> bool:
        """Whether the config has any, so that every path asks for them."""
        return bool(self._challenges)

    def refusal(self, method: str, path: str, headers: Mapping[str, str], on_loopback: bool) -> Refusal | None:
        """Why a request is not served. `on_loopback` is of the address that is listened on."""
        # Only HTTP/1.0 may leave the Host out, as some health checks do and no browser does.
        if on_loopback and not self._knows_host(headers.get("host", "localhost")):
            return Refusal(403, "unknown Host: use localhost, or name this host in http.external_url")
        has_token, (_, login) = self._has_token(headers), _credentials(headers.get("authorization", ""))
        if self.has_credentials and not (has_token or (self._login and _same(login, self._login))):
            return Refusal(401, "credentials are missing or wrong", self._challenges)
        if method not in ("GET", "HEAD") and path.startswith(ACTION_PATHS):
            if _is_from_another_site(headers, self._external_url):
                return Refusal(403, "another site may not acknowledge or mute")
            if not has_token:
                # With no Basic challenge a browser shows no prompt of its own, and the page asks for the token.
                return Refusal(401, f"acknowledging and muting need the token: {_WHICH_TOKEN}", (_BEARER,))
        if path.startswith(HISTORY_PATHS) and not self.opens_history(headers, on_loopback):
            return Refusal(401, _HISTORY_IS_CLOSED, (_BASIC, _BEARER))
        return None

    def opens_history(self, headers: Mapping[str, str], on_loopback: bool) -> bool:
        """Whether a request that is not refused may see more of the past than the main page shows."""
        return on_loopback or self.has_credentials or self._has_token(headers)

    def _has_token(self, headers: Mapping[str, str]) -> bool:
        given = (_credentials(headers.get("authorization", ""))[0], headers.get(TOKEN_HEADER, "").encode("latin-1"))
        return any(_same(each, wanted) for each in given for wanted in self._tokens)

    def _knows_host(self, header: str) -> bool:
        """A web site can point its own name at 127.0.0.1, but its visitors then send that name."""
        try:
            host = urlsplit(f"//{header}").hostname
        except ValueError:
            return False
        return host is not None and (is_loopback(host) or host == urlsplit(self._external_url or "").hostname)
