"""Compiling the kernels before they are needed, so that the first incident does not wait for a compiler."""

from flowminer.alerts.judge import contents
from flowminer.alerts.projection import Projector
from flowminer.config import Config
from flowminer.formats.layout import Layout
from flowminer.formats.reader import read_lines
from flowminer.items.columns import join
from flowminer.windows.panes import Pane

_LINES = (
    b'time,srcIP,srcPort,dstIP,dstPort,rtt,bytes\n1767225600.5,192.0.2.1,1,2001:db8::1,2,0.5,60\n"a",b\n',
    b'{"time":"2026-01-01T00:00:00Z","srcIP":"192.0.2.1","dstIP":"192.0.2.2","bytes":60}\n',
)


def warm_up() -> None:
    config = Config(weight="bytes")
    flows = join([read_lines(lines, Layout(), config.reading, 0.0).flows for lines in _LINES])
    projection = Projector(config.encoding, config.support).project([Pane(0, 0, flows, len(flows), flows.total, 1)], 1)
    projection.mine(1, "closed")
    projection.counts([items for items, _ in projection.largest(projection.mine(1), 1)])
    contents.look_into(flows, {}, config.encoding)
