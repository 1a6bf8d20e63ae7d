"""The JSON-lines feed: its one encoding, and the thread that writes it to a file, a pipe or standard output."""

import errno
import json
import os
import select
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from flowminer.alerts.model import Alert
from flowminer.config import Feed
from flowminer.delivery.feed_file import FeedFile, Mark
from flowminer.delivery.worker import SendError, Worker
from flowminer.errors import FlowminerError

MAX_WAITING_BYTES = 32 << 20
BLOCKED_SECONDS = 10.0
STANDARD_OUTPUT = Path("/dev/stdout")
_BATCH_LINES = 1000


@dataclass(frozen=True)
class FeedRecord:
    mark: Mark | None
    lines: dict[int, str]  # those that belong after the mark, by their place in the queue


def feed_line(alert: Alert) -> str:
    """ASCII, with no newline."""
    return json.dumps(alert)


def _as_fed(alert: Alert) -> Alert:
    """A program that knows nothing of acknowledgements pages on any `firing` line that is not `muted`."""
    is_quiet = alert["status"] == "firing" and "acknowledged" in alert and "muted" not in alert
    return alert | {"muted": "acknowledged"} if is_quiet else alert


class FeedWriter(Worker):
    def __init__(self, settings: Feed, record: FeedRecord | None = None) -> None:
        super().__init__("feed")
        self.settings = settings
        self.path = settings.path or STANDARD_OUTPUT
        self._lines = dict(sorted(record.lines.items())) if record else {}
        self._bytes = sum(map(len, self._lines.values()))
        self._released = self._last = max(self._lines, default=0)
        self._mark = record.mark if record else None
        self._file: FeedFile | None = None
        self._stream: int | None = None
        self._writing_since: float | None = None

    def start(self) -> None:
        if not self._is_stream():
            try:
                self._open_file()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise FlowminerError(f"cannot write the feed to {self.path}: {error.strerror}") from None
        super().start()

    def queue(self, alerts: Iterable[Alert]) -> None:
        lines = [feed_line(_as_fed(alert)) for alert in alerts if self.settings.takes(alert["kind"], alert["severity"])]
        with self._guard:
            while self._bytes > MAX_WAITING_BYTES:
                self._remove(next(iter(self._lines)))
                self._count_overflow()
            for line in lines:
                self._last += 1
                self._lines[self._last] = line
                self._bytes += len(line)

    def release(self) -> None:
        with self._guard:
            self._released = self._last
            self._guard.notify()

    def record(self, only_released: bool = False) -> FeedRecord:
        with self._guard:
            last = self._released if only_released else self._last
            return FeedRecord(self._mark, {number: line for number, line in self._lines.items() if number <= last})

    def trouble(self) -> str | None:
        since = self._writing_since
        if since is not None and time.monotonic() - since > BLOCKED_SECONDS:
            return f"the feed is blocked: nothing reads {self.path}"
        return self.error

    def _queued(self) -> int:
        return len(self._lines)

    def _is_due(self) -> bool:
        return bool(self._lines) and next(iter(self._lines)) <= self._released

    def _send(self) -> None:
        self._writing_since = time.monotonic()
        try:
            file = None if self._is_stream() else self._open_file()
            with self._guard:
                released = takewhile(lambda number: number <= self._released, self._lines)
                numbers = list(islice(released, _BATCH_LINES if file else 1))
                lines = [f"{self._lines[number]}\n".encode() for number in numbers]
            if lines and file:
                file.append(lines)
            elif lines:
                self._write_stream(lines[0])
        except OSError as error:
            raise SendError(f"cannot write the feed to {self.path}: {error.strerror}") from None
        finally:
            self._writing_since = None
        with self._guard:
            self._mark = file.mark if file else None
            self._delivered += len(numbers)
            for number in numbers:
                self._remove(number)

    def _remove(self, number: int) -> None:
        self._bytes -= len(self._lines.pop(number, ""))

    def _is_stream(self) -> bool:
        is_special = os.path.exists(self.path) and not (os.path.isfile(self.path) or os.path.isdir(self.path))
        return self.path == STANDARD_OUTPUT or is_special

    def _open_file(self) -> FeedFile:
        if self._file is None:
            self._file = FeedFile(self.path, self._mark)
            self._mark = self._file.mark
        return self._file

    def _write_stream(self, line: bytes) -> None:
        """Unbuffered, so that a write that blocks holds no lock that the interpreter needs in order to exit."""
        if self.path != STANDARD_OUTPUT:
            if self._stream is None:
                self._stream = os.open(self.path, os.O_WRONLY)  # a named pipe waits here for its reader
            stream = self._stream
        elif sys.stdout is None:
            raise OSError(errno.EBADF, "it is closed")  # and its descriptor may by now be another file's
        else:
            stream = sys.stdout.fileno()
        try:
            while line:
                try:
                    line = line[os.write(stream, line) :]
                except BlockingIOError:  # whoever shares standard output has made it non-blocking
                    select.select([], [stream], [])
        except OSError:
            if self._stream is not None:
                self._stream = None
                os.close(stream)
            raise
