from itertools import pairwise

import numpy as np
import pytest

from flowminer.schema.flows import Flows
from flowminer.windows.panes import OPEN_PANES_AT_CAP, OpenPanes
from tests.engine.driving import Live, rows, steady


def numbered(first, last):
    """Rows whose time is their number."""
    return Flows(np.zeros((7, last - first), np.int32), np.zeros((1, 3), np.uint64), np.arange(first, last))


def kept(cuts, cap):
    panes = OpenPanes(cap)
    for first, last in pairwise(cuts):
        panes.add(0, numbered(first, last), "flows")
    return panes.peek([0], 0, 0)


def test_a_pane_is_exact_up_to_its_cap():
    assert (kept([0, 1000], 1000).stride, kept([0, 1001], 1000).stride) == (1, 2)


@pytest.mark.parametrize("seed", range(5))
def test_thinning_is_even_and_the_same_for_any_cuts(seed):
    cuts = np.unique([0, 16_000, *np.random.default_rng(seed).integers(0, 16_000, 3 * 8**seed)]).tolist()
    pane = kept(cuts, 1000)
    assert (pane.rows, pane.total, pane.stride) == (16_000, 16_000, 16)
    assert pane.flows.time.tolist() == kept([0, 16_000], 1000).flows.time.tolist()
    for groups in (pane.flows.time // 4000, pane.flows.time % 4):
        assert np.abs(np.bincount(groups) - 250).max() <= 5


def test_all_open_panes_together_are_bounded():
    panes = OpenPanes(1000)
    for key in range(50):
        panes.add(key, numbered(0, 900), "flows")
    held = [panes.peek([key], 0, 0) for key in panes]
    assert sum(pane.kept for pane in held) <= OPEN_PANES_AT_CAP * 1000
    assert {pane.rows for pane in held} == {900}


def test_a_trickle_of_reads_is_stored_in_few_pieces():
    panes, shelf = OpenPanes(10_000), {}
    for row in range(1000):
        panes.add(0, numbered(row, row + 1), "flows")
    panes.save(shelf)
    assert len(shelf) <= 10


@pytest.mark.parametrize("weight", ["flows", "bytes"])
def test_a_thinned_window_keeps_its_true_total_and_is_marked(weight):
    live = Live(max_pane_flows=500, weight=weight)
    live.read(rows(np.arange(8000) / 800, bytes=3).vstack(steady(10, 20, bytes=3)))
    live.wait(1.2)
    each = 3 if weight == "bytes" else 1
    (line,) = live.feed
    assert (line["window"]["flows"], line["window"]["estimated"]) == (8000, True)
    assert line["window"].get("total", 8000) == 8000 * each
    assert line["count"] == pytest.approx(8000 * each, rel=0.01)
    assert live.view.thinned == pytest.approx(7500, abs=5)
