"""The HTTP listener, on a thread of its own."""

import asyncio
import errno
import logging
import os
import socket
import ssl
import threading
from collections.abc import Callable, Mapping

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from flowminer.config import Config
from flowminer.engine.view import Health, View
from flowminer.errors import ConfigError, FlowminerError
from flowminer.web.access import Access, is_loopback
from flowminer.web.actions import Submit, action_routes
from flowminer.web.explore.routes import explore_routes
from flowminer.web.page.render import POLICY
from flowminer.web.routes import routes

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 256
CONNECTION_SECONDS = 30.0
HEADERS = [
    ("Content-Security-Policy", f"{POLICY}; frame-ancestors 'none'"),
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _bind(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family, dualstack_ipv6=host == "::")
    except UnicodeError:
        reason = "that is not a host name"
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            reason = "the port is in use, perhaps by another flowminer"
        else:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error.strerror)
    raise FlowminerError(f"cannot listen on {_authority(host, port)}: {reason}. Choose another address with --listen")


class _Connection(H11Protocol):
    """uvicorn waits for a request for ever, so over months vanished clients would take every place."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expiry = self.loop.call_later(CONNECTION_SECONDS, self.shutdown)  # an answer under way is finished

    def connection_lost(self, exc: Exception | None) -> None:
        self._expiry.cancel()
        super().connection_lost(exc)


class Server:
    def __init__(
        self, config: Config, view: Callable[[], View], health: Callable[[], Health], submit: Submit | None = None
    ) -> None:
        self.address = config.listen  # once started, the address as bound
        self._access = Access(config.http)
        self._own_token: str | None = None
        self._config = config
        served = [*routes(view, health, self._opens_history), *explore_routes(view, health, lambda: self._config)]
        served += action_routes(view, health, submit) if submit else ()
        self._app = GZipMiddleware(Starlette(routes=served), compresslevel=3)
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

    @property
    def url(self) -> str:
        """Where a browser on this host finds the page."""
        host, port = self.address
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"{'https' if self._access.tls else 'http'}://{_authority(host, port)}/"

    @property
    def certificate(self) -> str | None:
        return self._access.certificate

    def start(self, own_token: str | None = None) -> None:
        """Requests are answered from the moment this returns."""
        self._access, self._own_token = Access(self._config.http, own_token), own_token
        listener = _bind(*self.address)
        self.address = listener.getsockname()[:2]
        settings = uvicorn.Config(
            self._guarded,
            interface="asgi3",
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,  # a client's mistakes are answered, and do not fill the log
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=HEADERS,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=1,
        )
        settings.load()
        if (tls := self._access.tls) is not None:
            tls.sni_callback = self._use_latest_certificate
            settings.ssl = tls
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        self._running = server, thread
        thread.start()
        self._warn_if_exposed()

    def alive(self) -> bool:
        return self._running is not None and self._running[1].is_alive()

    def reconfigure(self, config: Config) -> None:
        """Reads the secrets and the certificate again. On a ConfigError the old ones stay."""
        access = Access(config.http, self._own_token)
        if (access.tls is None) != (self._access.tls is None):
            raise ConfigError("http.tls_cert_file: turning TLS on or off needs a restart")
        self._access, self._config = access, config
        self._warn_if_exposed()

    def stop(self) -> None:
        if self._running is not None:
            server, thread = self._running
            server.should_exit = True
            thread.join(timeout=3)

    def _warn_if_exposed(self) -> None:
        if self._on_loopback:
            return
        where = _authority(*self.address)
        if not self._access.has_credentials:
            log.warning("anyone who can reach %s can read about your traffic; set http.bearer_token_file", where)
        elif self._access.tls is None:
            log.warning("credentials reach %s unencrypted; set http.tls_cert_file and tls_key_file", where)

    def _use_latest_certificate(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        """Called in each handshake, whether or not the client sends a server name."""
        if (tls := self._access.tls) is not None:
            connection.context = tls

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope["method"], scope["path"], Headers(scope=scope)) or self._app)(scope, receive, send)

    def _refusal(self, method: str, path: str, headers: Mapping[str, str]) -> Response | None:
        refusal = self._access.refusal(method, path, headers, self._on_loopback)
        return refusal.response() if refusal else None

    def _opens_history(self, headers: Mapping[str, str]) -> bool:
        return self._access.opens_history(headers, self._on_loopback)

    @property
    def _on_loopback(self) -> bool:
        return is_loopback(self.address[0])
