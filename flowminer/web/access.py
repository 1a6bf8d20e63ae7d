"""Who may ask: the Host check, credentials and the TLS certificate."""

import base64
import hashlib
import hmac
import ipaddress
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from flowminer.config import Http
from flowminer.delivery.secret_files import read_secret
from flowminer.errors import ConfigError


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


class Access:
    """The `http` settings with their files read. Raises ConfigError if one is unusable."""

    def __init__(self, http: Http) -> None:
        self.tls = _tls(http.tls_cert_file, http.tls_key_file) if http.tls_cert_file else None
        self._proxy_host = urlsplit(http.external_url).hostname if http.external_url else None
        self._token = _secret("bearer_token_file", http.bearer_token_file)
        password = _secret("password_file", http.password_file)
        self._login = f"{http.username}:".encode() + password if password else None

    @property
    def challenges(self) -> list[str]:
        """The WWW-Authenticate headers; none when no credentials are asked for."""
        basic = ['Basic realm="flowminer", charset="UTF-8"']
        return [*basic, 'Bearer realm="flowminer"'] if self._token else basic if self._login else []

    def knows_host(self, header: str) -> bool:
        """A web site can point its own name at 127.0.0.1, but its visitors then send that name."""
        try:
            host = urlsplit(f"//{header}").hostname
        except ValueError:
            return False
        return host is not None and (is_loopback(host) or host == self._proxy_host)

    def admits(self, authorization: str) -> bool:
        if not self.challenges:
            return True
        scheme, _, value = authorization.partition(" ")
        given = value.strip().encode("latin-1")
        if scheme.lower() == "bearer":
            return self._token is not None and _same(given, self._token)
        if scheme.lower() != "basic":
            return False
        try:
            login = base64.b64decode(given, validate=True)
        except ValueError:
            return False
        if self._token is not None:  # a browser cannot send a token, so it gives it as the password
            return _same(login.partition(b":")[2], self._token)
        return self._login is not None and _same(login, self._login)
