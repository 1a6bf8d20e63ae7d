from dataclasses import replace
from fractions import Fraction

import pytest

from flowminer.formats.frames import read_frame
from flowminer.formats.options import ReadOptions
from flowminer.mining.transactions import needed
from flowminer.projection.projector import Projector
from flowminer.schema.encoding import Encoding
from flowminer.synthetic.events import Flood, Outage
from flowminer.synthetic.network import Network
from flowminer.windows.panes import Pane
from flowminer.windows.window import Window


@pytest.mark.slow
@pytest.mark.parametrize("support", [Fraction(1, 10), Fraction(1, 100)])
def test_what_a_projector_remembers_changes_no_result(support):
    network = Network(1, swing=0.3)
    events = Flood(100, 160, "10.2.99.7"), Outage(200, 280, network.services[0])
    panes = []
    for end in range(10, 400, 10):
        (batch,) = read_frame(network.flows(end - 10, 10, 1000, events), ReadOptions())
        panes.append(replace(Pane.of(batch.flows), end=1000 * end, at=1000 * end))
    lasting, catalogs = Projector(Encoding(), support), []
    for first in range(len(panes) - 3):
        window = Window(40_000, 10_000, False, tuple(panes[first : first + 4]))
        least = needed(support, window.total("flows"))
        remembered, fresh = (each.project(window, least) for each in (lasting, Projector(Encoding(), support)))
        assert remembered.largest(remembered.mine(least), 10_000) == fresh.largest(fresh.mine(least), 10_000)
        catalogs.append(remembered.numbering)
    assert 1 < len(set(catalogs)) < len(catalogs), "catalogs were both reused and replaced"
