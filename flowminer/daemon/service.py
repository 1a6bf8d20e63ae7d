"""The entry point of `flowminer run`."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

from flowminer.alerts.model import Alert
from flowminer.config import Config
from flowminer.daemon.signals import Interrupted, Signals


def run(
    load_config: Callable[[], Config],
    on_alert: Callable[[Alert], None] | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> int:
    """Runs on the main thread until SIGTERM or SIGINT, and returns the exit code.

    `on_alert` gets each line after its commit, and `on_ready` the page's URL. A start that fails raises FlowminerError.
    """
    signals = Signals()
    with signals.handled(), suppress(Interrupted), ExitStack() as cleanup:
        # The import is slow, and a signal that comes meanwhile must find its handler.
        from flowminer.daemon.lifecycle import Daemon

        signals.reclaim_interrupt()
        daemon = Daemon(load_config, signals)
        loop = daemon.start(cleanup, on_alert)
        if on_ready is not None:
            on_ready(daemon.url)
        return daemon.serve(loop)
    return 0
