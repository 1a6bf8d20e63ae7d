"""Standard error: messages, logs and progress. Text from files reaches a terminal only as text."""

import logging
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PROGRESS_AFTER = 0.5  # seconds; quick work needs no bar
_NOTICE_AFTER = 2.0  # seconds of compiling in all


def harmless(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n")


def complain(message: str) -> None:
    with suppress(OSError):
        for line in harmless(message).splitlines():
            print(f"flowminer: {line}", file=sys.stderr)


class _StandardError(logging.Handler):
    """Looks the stream up each time, since a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            print(harmless(self.format(record)), file=sys.stderr, flush=True)


def start_logging(command: str | None) -> None:
    layout = "%(asctime)s %(levelname)s %(message)s" if command in ("run", "demo") else "flowminer: %(message)s"
    logging.basicConfig(handlers=[_StandardError()], format=layout, level=logging.WARNING)
    logging.getLogger("flowminer").setLevel(logging.WARNING if command == "demo" else logging.INFO)


def _later(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer


class CompileNotice:
    """Says once why the first run is slow, when compiling has gone on long enough to be noticed."""

    def __init__(self, patience: float = _NOTICE_AFTER) -> None:
        self._patience, self._said = patience, False
        self._depth, self._began = 0, 0.0  # numba compiles on one thread at a time, and callees within their caller
        self._timer: threading.Timer | None = None

    def start(self) -> None:
        self._depth += 1
        if self._depth == 1 and not self._said:
            self._began, self._timer = time.monotonic(), _later(self._patience, self._say)

    def end(self) -> None:
        self._depth -= 1
        if self._depth == 0 and self._timer is not None:
            self._timer.cancel()
            self._patience -= time.monotonic() - self._began

    def _say(self) -> None:
        self._said = True
        complain("compiling for this machine, which happens once and takes up to half a minute")


@cache
def announce_compiling() -> None:
    from numba.core import event

    notice = CompileNotice()

    class Listener(event.Listener):
        def on_start(self, happening: object) -> None:
            notice.start()

        def on_end(self, happening: object) -> None:
            notice.end()

    event.register("numba:compile", Listener())  # type: ignore[no-untyped-call]


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Callable[[str, int, int], None] | None]:
    announce_compiling()
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=False)
    task, shown = bar.add_task("Reading", total=None), "Reading"

    def update(stage: str, done: int, total: int) -> None:
        nonlocal task, shown
        if stage != shown:  # a task cannot go back to having no total
            bar.remove_task(task)
            task, shown = bar.add_task(stage, total=None), stage
        bar.update(task, completed=done, total=total or None)

    timer = _later(_PROGRESS_AFTER, bar.start)
    try:
        yield update
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
