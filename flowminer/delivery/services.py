"""One message to one service, through Apprise. Only a config with `notify` imports this.

Apprise returns only whether a message was sent. The outbox also needs the answer's status, text and `Retry-After`,
so this module listens to Apprise's log and wraps the transport of `requests`, which nothing else here uses.
"""

import logging
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from requests.adapters import HTTPAdapter

from flowminer.config import Notify
from flowminer.delivery.answers import Secrets, StatusError
from flowminer.delivery.message import Message, Style
from flowminer.delivery.secret_files import read_secret
from flowminer.delivery.worker import LOOPBACK, TIMEOUT_SECONDS, PartlySentError, SendError

_MAIL = ("mailto", "mailtos")
_STYLES = dict.fromkeys(_MAIL, Style.MAIL) | dict.fromkeys(("syslog", "rsyslog"), Style.LOG)
_TYPES = {
    "info": NotifyType.INFO,
    "warning": NotifyType.WARNING,
    "critical": NotifyType.FAILURE,
    "over": NotifyType.SUCCESS,
}


@dataclass
class _Call:
    """One call into Apprise: how its requests are to be made, and what was heard of it."""

    headers: Mapping[str, str] = field(default_factory=dict)
    ca_file: str | None = None
    response: requests.Response | None = None  # the last refusal, or else the last answer
    complaints: list[str] = field(default_factory=list)
    sent: bool = False  # to at least one of the URL's recipients


class _RateLimitError(Exception):
    """Ends the call. Some plugins would sleep and post again, where the outbox should do the waiting."""


class Service:
    def __init__(self, url: str, settings: Notify) -> None:
        """Raises ValueError, which does not quote the URL."""
        self._settings = settings
        self._plugin = _plugin(_with_login(url, settings))
        self.scheme = str(self._plugin).partition("://")[0]
        if settings.ca_file and self.scheme in _MAIL:
            raise ValueError("mail does not take ca_file; name the certificates in SSL_CERT_FILE")
        markdown = self._plugin.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
        self.style = _STYLES.get(self.scheme, Style.MARKDOWN if markdown else Style.CHAT)

    def send(self, message: Message, headers: Mapping[str, str], secrets: Secrets) -> None:
        ca_file = str(self._settings.ca_file) if self._settings.ca_file else None
        token = {"Authorization": headers["Authorization"]} if self._settings.bearer_token_file else {}
        with _listening(_Call(token, ca_file)) as call:
            try:
                if self._plugin.notify(
                    body=message.body,
                    title=message.title,
                    notify_type=_TYPES[message.level],
                    body_format=NotifyFormat.MARKDOWN if self.style is Style.MARKDOWN else NotifyFormat.TEXT,
                ):
                    return
            except Exception as error:  # a plugin's fault must not stop the daemon
                call.complaints.append(f"{type(error).__name__}: {error}")
        failure = SendError("the message was not sent", secrets.excerpt(" ".join(call.complaints)))
        if (answer := call.response) is not None and (answer.status_code >= 300 or answer.content):
            failure = StatusError(answer.status_code, answer.headers, answer.content, secrets)
        raise PartlySentError(failure) if call.sent else failure


def _with_login(url: str, settings: Notify) -> str:
    if settings.username is None or settings.password_file is None:
        return url
    password = read_secret("password_file", settings.password_file)
    return url.replace("://", f"://{quote(settings.username, safe='')}:{quote(password, safe='')}@", 1)


def _plugin(url: str) -> NotifyBase:
    asset = AppriseAsset(
        app_id="flowminer",
        app_desc="flowminer",
        image_url_mask="",  # Apprise's icons would be fetched from its site
        image_url_logo="",
        interpret_emojis=False,  # an IPv6 address may hold :100: or :abcd:
        http_redirects=False,  # a redirect turns a POST into a GET, which would count as delivered
    )
    with _listening(_Call()):
        try:
            plugin = Apprise.instantiate(url, asset)
        except Exception:  # the parsers' errors quote the URL
            plugin = None
    if plugin is None:
        raise ValueError(
            "Apprise does not know this URL, or a part of it is missing. Give the webhook URL of Slack, Discord or a"
            " Teams workflow (not an Office 365 connector) as it is, or a URL such as mailtos://... or rsyslog://HOST"
        )
    plugin.socket_connect_timeout = max(plugin.socket_connect_timeout, TIMEOUT_SECONDS)
    plugin.socket_read_timeout = max(plugin.socket_read_timeout, TIMEOUT_SECONDS)
    return plugin


_current: ContextVar[_Call | None] = ContextVar("call", default=None)


@contextmanager
def _listening(call: _Call) -> Iterator[_Call]:
    token = _current.set(call)
    try:
        yield call
    finally:
        _current.reset(token)


def _hear(record: logging.LogRecord) -> bool:
    """A filter that lets nothing through to any log, since Apprise's lines quote URLs."""
    if call := _current.get():
        text = record.getMessage()
        call.sent |= record.levelno == logging.INFO and text.startswith("Sent ")
        # Plugins log the cause of a failure, such as a mail server's reply, at debug level.
        if record.levelno >= logging.WARNING or text.startswith("Socket Exception"):
            call.complaints.append(text.removeprefix("Socket Exception: "))
    return False


def _send(adapter: HTTPAdapter, request: requests.PreparedRequest, **options: Any) -> requests.Response:
    if (call := _current.get()) is None:
        return _plain_send(adapter, request, **options)
    request.headers.update(call.headers)
    if call.ca_file:
        options["verify"] = call.ca_file
    elif options.get("verify") is True:  # requests would trust its own bundle, and not the system's
        system = ssl.get_default_verify_paths()
        options["verify"] = system.cafile or system.capath or True
    if urlsplit(request.url or "").hostname in LOOPBACK:
        options["proxies"] = {}
    try:
        response = _plain_send(adapter, request, **options)
    except requests.RequestException as error:
        cause: BaseException = error
        while cause.__context__ is not None:  # the outer errors quote the URL, and say no more
            cause = cause.__context__
        raise type(error)(str(cause)) from None
    if call.response is None or call.response.status_code < 300 or response.status_code >= 300:
        call.response = response
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        raise _RateLimitError
    return response


_plain_send = HTTPAdapter.send
HTTPAdapter.send = _send  # type: ignore[assignment]

logging.getLogger("apprise").setLevel(logging.DEBUG)
logging.getLogger("apprise").addFilter(_hear)
logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # it too quotes URLs
