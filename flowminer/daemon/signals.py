"""What wakes the main loop: signals and changed files."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from types import FrameType


class Interrupted(BaseException):
    """A stop was asked for during work that holds nothing worth saving."""


class Signals:
    def __init__(self) -> None:
        self.stop = False
        self.reload = False
        self._wakes: SimpleQueue[None] = SimpleQueue()  # unlike an Event, safe to use in a signal handler

    def wake(self) -> None:
        if self._wakes.empty():
            self._wakes.put(None)

    def wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._wakes.get(timeout=max(0.0, seconds))

    @contextmanager
    def handled(self) -> Iterator[None]:
        numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        before = {number: signal.signal(number, self._handle) for number in numbers}
        # A reader or receiver that goes away must be an error in its own thread, whatever the caller has set.
        before[signal.SIGPIPE] = signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def reclaim_interrupt(self) -> None:
        """Importing polars adds a handler of its own, which would raise KeyboardInterrupt inside a history's write."""
        signal.signal(signal.SIGINT, self._handle)

    def leave_if_stopped(self) -> None:
        if self.stop:
            raise Interrupted

    def _handle(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGHUP:
            self.reload = True
        else:
            self.stop = True
        self.wake()
