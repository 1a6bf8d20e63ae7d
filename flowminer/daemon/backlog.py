"""When the files found at a start have been judged, so that paging can begin."""

from flowminer.alerts.model import Span
from flowminer.delivery.catchup import Progress
from flowminer.engine.live import PAUSE_SECONDS

TIMEOUT_SECONDS = 300.0  # without gaining on the unread input
RESUME_SECONDS = 30.0  # the same after a restart, when a page must not wait long for a slow series


class Backlog:
    def __init__(self) -> None:
        self.is_over = False
        self._resumed = False
        self._read_at: float | None = None
        self._slid_since = False
        self._least_unread = float("inf")
        self._gained_at = 0.0

    def observe(self, now: float, flows: int, unread_bytes: int, waiting: bool, slid: bool) -> None:
        if unread_bytes < self._least_unread:
            self._least_unread, self._gained_at = unread_bytes, now
        # The alerts of the step that ends the backlog are still part of it, so this follows one step later.
        self._resumed |= self.is_over or now - self._gained_at > RESUME_SECONDS
        if self._read_at is None and not waiting:
            self._read_at = now
        if self._read_at is not None:
            # Read is not yet judged: input settles for a moment before its panes close.
            self._slid_since |= slid
            settled = not flows or self._slid_since or now - self._read_at >= PAUSE_SECONDS
            self.is_over |= settled and not waiting
        # A daemon that cannot catch up must page all the same.
        self.is_over |= now - self._gained_at > TIMEOUT_SECONDS

    def progress(self, unread: bool, window: Span | None) -> Progress:
        return Progress(not self._resumed, unread, window["end"] if window else None)
