"""A thread that sends what is queued, so that a slow or dead output delays nothing else."""

import logging
import threading
import time
from abc import ABC, abstractmethod

from flowminer.engine.view import ReceiverHealth
from flowminer.schema.times import duration_text

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 10.0
LONGEST_ASKED_SECONDS = 3600.0  # a wrong `Retry-After` must not silence a receiver for days
TIMEOUT_SECONDS = 10.0
LOOPBACK = ("localhost", "127.0.0.1", "::1")  # never reached through a proxy


class SendError(Exception):
    """An attempt failed. The message holds no secret."""

    def __init__(self, cause: str, detail: str = "", retry_after: float = 0.0) -> None:
        """`detail` is in the receiver's own words, which may differ each time."""
        self.cause, self.detail, self.retry_after = cause, detail, min(retry_after, LONGEST_ASKED_SECONDS)
        pause = f" (next attempt in {duration_text(self.retry_after)}, as it asks)" if retry_after else ""
        super().__init__(cause + f": {detail}" * bool(detail) + pause)


class PartlySentError(SendError):
    def __init__(self, failure: SendError) -> None:
        super().__init__(f"only some of its recipients were reached; {failure.cause}", failure.detail)


class Worker(ABC):
    """Entries are queued, then committed with the state, then released; only released ones are sent."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.error: str | None = None
        self._guard = threading.Condition()  # never held during I/O
        self._delivered = self._failures = self._dropped = 0
        self._failures_in_a_row = 0
        self._logged_cause = ""
        self._retry_at = 0.0
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    @abstractmethod
    def _queued(self) -> int:
        """How many entries wait, released or not."""

    @abstractmethod
    def _is_due(self) -> bool:
        """Whether there is something to send now. Called under the guard, at least once a second."""

    @abstractmethod
    def _send(self) -> None:
        """Sends some of what is due, or raises SendError."""

    def start(self) -> None:
        self._thread.start()

    def alive(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        """Asks the thread to end once it has sent what it can without a retry."""
        with self._guard:
            self._stopping = True
            self._guard.notify()

    def join(self, deadline: float) -> None:
        if self.alive():
            self._thread.join(max(0.0, deadline - time.monotonic()))

    def health(self) -> ReceiverHealth:
        return ReceiverHealth(self.name, self._delivered, self._failures, self._dropped, self._queued(), self.error)

    def _count_overflow(self) -> None:
        if not self._dropped:
            log.warning("%s: too many alerts are waiting, so the oldest are being dropped", self.name)
        self._dropped += 1

    def _work(self) -> None:
        while self._wait_for_work():
            try:
                self._send()
            except SendError as failure:
                self._note_failure(failure)
                if self._stopping:
                    return
            else:
                if self.error is not None:
                    log.info("%s works again", self.name)
                self.error, self._failures_in_a_row = None, 0

    def _wait_for_work(self) -> bool:
        with self._guard:
            while True:
                pause = self._retry_at - time.monotonic()
                if pause <= 0 and self._is_due():
                    return True
                if self._stopping:
                    return False
                self._guard.wait(pause if pause > 0 else 1.0)

    def _note_failure(self, failure: SendError) -> None:
        if self.error is None or failure.cause != self._logged_cause:
            log.warning("%s: %s", self.name, failure)
        pause = FIRST_RETRY_SECONDS * 2 ** min(self._failures_in_a_row, 10)
        self._retry_at = time.monotonic() + max(min(pause, LONGEST_RETRY_SECONDS), failure.retry_after)
        self._failures_in_a_row += 1
        self._failures += 1
        self.error, self._logged_cause = str(failure), failure.cause
