"""Compiling the kernels before they are needed, so that the first incident does not wait for a compiler."""

from collections.abc import Callable

from numba.core import event

from flowminer.alerts.judge import contents
from flowminer.config import Config
from flowminer.formats.layout import Layout
from flowminer.formats.reader import read_lines
from flowminer.projection.projection import Projector
from flowminer.schema.columns import join
from flowminer.windows.panes import Pane

_LINES = (
    b'time,srcIP,srcPort,dstIP,dstPort,rtt,bytes\n1767225600.5,192.0.2.1,1,2001:db8::1,2,0.5,60\n"a",b\n',
    b'{"time":"2026-01-01T00:00:00Z","srcIP":"192.0.2.1","dstIP":"192.0.2.2","bytes":60}\n',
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
    config = Config(weight="bytes")
    flows = join([read_lines(lines, Layout(), config.reading, 0.0).flows for lines in _LINES])
    projection = Projector(config.encoding, config.support).project([Pane(0, 0, flows, len(flows), flows.total, 1)], 1)
    projection.mine(1, "closed")
    projection.counts([items for items, _ in projection.largest(projection.mine(1), 1)])
    contents.look_into(flows, {}, config.encoding)
