"""Actions on their way from the HTTP server's thread to the main loop, which alone may change the state."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from flowminer.alerts.actions import Action
from flowminer.errors import FlowminerError
from flowminer.web.actions import Unavailable

Answer = Future[dict[str, Any]]


class Inbox:
    def __init__(self, wake: Callable[[], None] = lambda: None) -> None:
        self._wake = wake
        self._waiting: deque[tuple[Action, Answer]] = deque()

    def submit(self, action: Action) -> Answer:
        """From any thread. An answer that is cancelled in time withdraws its action."""
        answer = Answer()
        self._waiting.append((action, answer))
        self._wake()
        return answer

    @contextmanager
    def applied(self, apply: Callable[[Action], dict[str, Any]], unsaved: Callable[[], str | None]) -> Iterator[bool]:
        """Applies what is waiting, and gives whether that changed anything.

        The caller commits, and then the answers go. `unsaved` tells why that commit failed.
        """
        done = []
        for _ in range(len(self._waiting)):
            action, answer = self._waiting.popleft()
            if answer.set_running_or_notify_cancel():
                try:
                    done.append((answer, apply(action)))
                except FlowminerError as error:
                    answer.set_exception(error)
        yield bool(done)
        for answer, result in done:
            if why := unsaved():
                answer.set_exception(Unavailable(f"this is in force, but a restart may undo it: {why}"))
            else:
                answer.set_result(result)
