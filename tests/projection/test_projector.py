"""Whatever a projector remembers, a window's patterns are those of a recount that forgets nothing."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from flowminer.formats.frames import read_frame
from flowminer.formats.options import ReadOptions
from flowminer.mining.transactions import needed
from flowminer.projection.catalog import Catalog
from flowminer.projection.projection import Projection
from flowminer.projection.projector import Projector
from flowminer.projection.tally import Tally
from flowminer.schema.columns import concatenate
from flowminer.schema.encoding import Encoding
from flowminer.synthetic.events import Flood, Outage
from flowminer.synthetic.network import Network
from flowminer.windows.panes import Pane
from flowminer.windows.window import Window

SLIDE, SPAN = 10_000, 40_000
RATES = [1000] * 16 + [30] * 6 + [3000] * 2 + [600] * 6  # windows of few rows and of many, and leaps between them


def windows(cap):
    network, window = Network(1, swing=0.3), Window(SPAN, SLIDE, by_rows=False)
    events = Flood(50, 90, "10.2.99.7"), Outage(110, 150, network.services[0])
    for number, rate in enumerate(RATES):
        (batch,) = read_frame(network.flows(10 * number, 10, rate, events), ReadOptions())
        row = np.arange(len(batch.flows))
        flows = replace(batch.flows, numbers={"bytes": 40 + row * 7919 % 1460, "duration": row % 9 * SLIDE})
        pane = Pane.merged([Pane.of(flows)], cap)
        window = window.slid([replace(pane, end=number * SLIDE, at=number * SLIDE)])
        yield window


def patterns(projection, least):
    return projection.largest(projection.mine(least), 10_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("support", "count", "weight", "cap"),
    [("1/10", 1, "flows", 10**6), ("1/100", 1, "bytes", 10**6), ("1/50", 1, "flows", 9000), ("0", 400, "flows", 10**6)],
)
def test_a_window_has_the_patterns_of_a_recount(support, count, weight, cap):
    encoding = Encoding(weight=weight)
    projector, followed, catalogs = Projector(encoding, Fraction(support)), [], []
    for window in windows(cap):
        flows = concatenate([pane.flows() for pane in window.panes]).within(SPAN)
        total = projector.total(window)
        assert total == (window.total("flows") if weight == "flows" else flows.total(weight))
        least = max(count, needed(Fraction(support), total))
        catalog = Catalog(Tally.of(flows, encoding, Fraction(0)).candidates(1), encoding)
        recount, projection = (
            Projection.onto(catalog, catalog.project(flows)),
            projector.project(window, least, followed),
        )
        assert patterns(projection, least) == patterns(recount, least)
        assert projection.counts(followed) == recount.counts(followed)
        followed += [items for items, _ in patterns(recount, least)[:3]]
        catalogs.append(projection.numbering)
    assert 1 < len(set(catalogs)) < len(catalogs), "catalogs were both reused and replaced"


@pytest.mark.slow
def test_thin_windows_keep_their_patterns_while_the_numbering_grows_and_starts_anew():
    network, encoding, window = Network(1), Encoding(), Window(SPAN, SLIDE, by_rows=False)
    projector, projections = Projector(encoding, Fraction(1, 10)), []
    for number in range(60):
        (batch,) = read_frame(network.flows(10 * number, 10, 5, [Flood(100, 400, "10.2.99.7")]), ReadOptions())
        window = window.slid([replace(Pane.of(batch.flows), end=number * SLIDE, at=number * SLIDE)])
        flows = concatenate([pane.flows() for pane in window.panes])
        least = needed(Fraction(1, 10), len(flows))
        projections.append((projector.project(window, least), least, Projection.of(flows, encoding, least)))
    for projection, least, recount in projections:  # afterwards, as a view looks at past windows
        found = patterns(recount, least)
        assert patterns(projection, least) == found
        assert projection.counts([items for items, _ in found]) == [count for _, count in found]
    assert 1 < len({projection.numbering for projection, _, _ in projections}) < len(projections) / 5
