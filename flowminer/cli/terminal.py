"""Standard error: messages, logs and progress. Text from files reaches a terminal only as text."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PROGRESS_AFTER = 0.5  # seconds; quick work needs no bar


def harmless(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def complain(message: str) -> None:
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


def announce_compiling() -> None:
    """Say once why the first run is slow, when numba first finds no compiled kernel."""
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, happening: object) -> None:
            if not self.said:
                self.said = True
                complain("compiling for this machine, which happens once and takes up to half a minute")

        def on_end(self, happening: object) -> None:
            pass

    event.register("numba:compile", Notice())


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    announce_compiling()
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, began = bar.add_task(""), time.monotonic()
    with ExitStack() as shown:

        def update(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total or None)
            if not bar.live.is_started and time.monotonic() - began > _PROGRESS_AFTER:
                shown.enter_context(bar)

        yield update
