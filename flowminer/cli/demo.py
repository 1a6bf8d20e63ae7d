"""`flowminer demo`: the real daemon, on synthetic files that are written faster than the clock runs."""

import signal
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console
from rich.text import Text

from flowminer import config
from flowminer.alerts.model import Alert
from flowminer.cli.terminal import one_line
from flowminer.daemon import service
from flowminer.errors import FlowminerError
from flowminer.formats.frames import read_frame
from flowminer.schema.columns import join
from flowminer.schema.patterns import pattern_text
from flowminer.schema.times import SECOND
from flowminer.store.contact import find_daemon
from flowminer.store.history import segments
from flowminer.store.history.rows import period_of, rows_of
from flowminer.synthetic.network import Network
from flowminer.synthetic.past import past
from flowminer.synthetic.recorder import ORIGIN, RATE, STEP_SECONDS, Recorder
from flowminer.synthetic.story import QUIET_SECONDS
from flowminer.windows.panes import Pane

SPEED = 12.0
SERVICE_NAMES = ("shop", "resolver", "api", "orders db", "search", "login", "cache", "intranet")


def _line(alert: Alert) -> Text:
    if alert["status"] == "firing" and ("muted" in alert or "acknowledged" in alert):
        label, style = "muted" if "muted" in alert else "acked", "blue"
        note = alert["muted"] if "muted" in alert else alert["acknowledged"]["note"]
        words = one_line(f"{alert['kind']} {pattern_text(alert['pattern'])}: {note}".removesuffix(": "))
    elif alert["status"] == "firing":
        label, style, words = (
            alert["kind"].upper(),
            "bold red" if alert["severity"] == "critical" else "bold yellow",
            alert["summary"],
        )
    else:
        label, style, words = (
            "resolved",
            "green",
            f"{alert['kind']} {pattern_text(alert['pattern'])}: {alert['reason']}",
        )
    return Text.assemble((alert["time"][11:19], "dim"), "  ", (f"{label:<8}", style), "  ", words)


def _write_past(network: Network, state: Path, settings: config.Config) -> None:
    panes = []
    for frame, stride in past(network, ORIGIN, RATE):
        flows = join([batch.flows for batch in read_frame(frame, settings.reading)])
        weights = np.full(len(flows), stride)
        panes.append(Pane.of(replace(flows, numbers={"flows": weights, "stride": weights}), "past"))
    rows, notes = rows_of(panes, ORIGIN * SECOND)
    state.mkdir(mode=0o700)
    (folder := state / segments.FOLDER_NAME).mkdir()
    notes = replace(notes, thinned=(period_of(panes, ORIGIN * SECOND),))
    segments.publish(segments.Segment.write(folder / str(segments.Name(0, 0)), rows, notes).path)


class _Demo:
    def __init__(self, folder: Path, speed: float) -> None:
        self._network = Network()
        self._flows, self._state = folder / "flows", folder / "state"
        self._recorder = Recorder(self._network, self._flows)
        self._speed = speed
        self._console = Console(highlight=False, markup=False, soft_wrap=True)
        self._over = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="demo")
        self._failure: OSError | None = None

    def run(self, listen: str) -> int:
        names = {known.address: name for known, name in zip(self._network.services, SERVICE_NAMES, strict=False)}
        names |= {probe: f"switch {number}" for number, probe in enumerate(self._network.probes, 1)}
        flags = {"paths": [str(self._flows)], "state_dir": self._state, "listen": listen, "names": names}
        # The feed takes nothing, since the terminal gets sentences in place of JSON.
        settings = config.load(
            None, flags | {"feed": {"kinds": []}, "rtt_unit": "ms", "history": {"in_commands": True}}
        )
        _write_past(self._network, self._state, settings)
        self._flows.mkdir()
        while self._recorder.time < ORIGIN + QUIET_SECONDS:
            self._recorder.step()
        try:
            code = service.run(lambda: settings, self._tell, self._begin)
        finally:
            self._over.set()
            if self._writer.is_alive():
                self._writer.join()
        if self._failure is not None:
            raise self._failure
        return code

    def _begin(self, url: str) -> None:
        self._console.print(Text.assemble("\nOpen ", (url, "bold"), " to watch. Ctrl-C ends the demo."))
        self._console.print(
            f"Synthetic flows are being written to {self._flows}, {self._speed:g} times as fast as real time.\n"
            f"The first {QUIET_SECONDS // 60} minutes were quiet. Next come a flood, a slow switch and an outage.\n"
            f"The week before can be explored at {url}explore\n"
            f"To acknowledge and mute on the page, open {url}#token={find_daemon(self._state)[1]}\n"
            f"Or run: flowminer mute 'dstPort=443' --for 5m --state-dir {self._state}\n"
        )
        self._writer.start()

    def _tell(self, alert: Alert) -> None:
        if alert["kind"] != "frequent":
            self._console.print(_line(alert))

    def _keep_writing(self) -> None:
        try:
            while not self._over.wait(STEP_SECONDS / self._speed):
                self._recorder.step()
        except OSError as error:
            self._failure = error
            signal.raise_signal(signal.SIGINT)


def run_demo(listen: str, speed: float = SPEED) -> int:
    """Runs until Ctrl-C or SIGTERM, then removes its files."""
    with ExitStack() as cleanup:
        # Until the daemon handles it, SIGTERM must still leave by way of the clean-up.
        cleanup.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        try:
            folder = cleanup.enter_context(TemporaryDirectory(prefix="flowminer-demo-"))
            return _Demo(Path(folder), speed).run(listen)
        except KeyboardInterrupt:
            return 0
        except OSError as error:
            raise FlowminerError(f"the demo cannot write: {error}") from None
