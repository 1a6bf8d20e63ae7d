"""Compiling the kernels before they are needed, so that the first incident does not wait for a compiler."""

from collections.abc import Callable
from dataclasses import replace

from numba.core import event

from flowminer.alerts import contents
from flowminer.config import Config
from flowminer.detect.blocks import sampled
from flowminer.engine.engine import Engine, EngineState
from flowminer.formats.layout import Layout
from flowminer.formats.reader import read_lines
from flowminer.schema.columns import join, sample
from flowminer.schema.times import MINUTE
from flowminer.windows.panes import Pane
from flowminer.windows.skew import Skew

_LINES = (
    b"time,srcIP,srcPort,dstIP,dstPort,rtt,erspanip,bytes\n"
    + b"".join(b"1767225600.5,192.0.2.1,%d,2001:db8::1,2,0.5,192.0.2.%d,60\n" % (port, port % 2) for port in range(99))
    + b'"a",b\n',
    b'{"time":"2026-01-01T00:00:00Z","srcIP":"192.0.2.1","dstIP":"192.0.2.2","proto":"tcp","bytes":60}\n',
)


class _BeforeEachCompile(event.Listener):
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_start(self, happening: object) -> None:
        self._call()

    def on_end(self, happening: object) -> None:
        pass


def warm_up(pause: Callable[[], None] = lambda: None) -> None:
    """`pause` is called between kernels, where it may raise. An exception in mid-compile can crash LLVM."""
    with event.install_listener("numba:compile", _BeforeEachCompile(pause)):
        _use_each_kernel()
    pause()


def _use_each_kernel() -> None:
    config = Config.model_validate({"weight": "bytes", "learning": "1m"})
    flows = Skew().corrected(join([read_lines(lines, Layout(), config.reading, 0.0).flows for lines in _LINES]), 0)
    engine = Engine(config, EngineState(), live=False)
    engine.set_extents(*config.extents(rows=False))
    for minute in range(1, 7):
        engine.slide(replace(Pane.of(flows, clock="stamp"), end=minute * MINUTE, at=minute * MINUTE))
    sampled(Pane.of(flows), len(flows) // 2)
    contents.look_into(sample(flows, len(flows) - 1), {}, config.encoding)
