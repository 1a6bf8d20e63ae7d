"""What a receiver's refusal means, in words that hold no secret."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from urllib.parse import quote, unquote

from flowminer.delivery.worker import SendError

READ_BYTES = 8192  # of a refusal's body, which may be endless
_SHOWN_CHARACTERS = 300
_SHORTEST_PART = 4  # characters; a shorter part of a secret gives nothing away, and is in many ordinary words
# These speak of the route or the moment, not of the alert: it is kept until someone mends the route.
_PASSING = {401, 403, 404, 405, 407, 408, 429}


class Secrets:
    """A receiver may quote what it was sent, whole or in parts, and escaped in its own way."""

    def __init__(self, secrets: Iterable[str]) -> None:
        whole = {form for text in secrets for form in (text, unquote(text), quote(text, errors="replace"))}
        parts = {part for text in whole for part in re.findall(rf"[^\W_]{{{_SHORTEST_PART},}}", text)}
        longest_first = sorted((whole | parts) - {""}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)", re.IGNORECASE)

    def excerpt(self, text: str) -> str:
        """One short line of it, with the secrets masked."""
        masked = self._pattern.sub("***", text)
        line = " ".join("".join(sign if sign.isprintable() else " " for sign in masked).split())
        return shortened(line, _SHOWN_CHARACTERS)


class StatusError(SendError):
    def __init__(self, status: int, headers: Mapping[str, str], body: bytes, secrets: Secrets) -> None:
        phrase = HTTPStatus(status).phrase if status in list(HTTPStatus) else ""
        hint = "; redirects are not followed, so configure the final URL" if 300 <= status < 400 else ""
        text = secrets.excerpt(body[:READ_BYTES].decode(errors="replace"))
        super().__init__(f"answered {status} {phrase}".rstrip() + hint, text, _seconds(headers.get("Retry-After", "")))
        self.status = status
        self.is_final = 400 <= status < 500 and status not in _PASSING


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _seconds(retry_after: str) -> float:
    """The header is a number of seconds or a date. Anything else asks for nothing."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after.strip()):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(0.0, mktime_tz(date) - time.time())
    return 0.0
