from itertools import pairwise

import numpy as np
import pytest

from flowminer.schema.flows import Flows
from flowminer.schema.values import no_values
from flowminer.windows.open_panes import OPEN_PANES_AT_CAP, OpenPanes
from tests.engine.driving import Live, rows, steady


def numbered(first, last):
    """Rows whose time is their number."""
    return Flows((), np.zeros((0, last - first), np.int32), no_values(), time=np.arange(first, last))


def kept(cuts, cap):
    panes = OpenPanes()
    for first, last in pairwise(cuts):
        panes.add(0, numbered(first, last), "flows", "event", cap)
    return panes.peek(0, cap)


def test_a_pane_is_exact_up_to_its_cap():
    assert (set(kept([0, 1000], 1000).strides()), set(kept([0, 1001], 1000).strides())) == ({1}, {2})


@pytest.mark.parametrize("seed", range(5))
def test_thinning_is_even_and_the_same_for_any_cuts(seed):
    cuts = np.unique([0, 16_000, *np.random.default_rng(seed).integers(0, 16_000, 3 * 8**seed)]).tolist()
    pane = kept(cuts, 1000)
    assert (pane.rows, pane.total("flows"), set(pane.strides())) == (16_000, 16_000, {16})
    times = pane.flows().time
    assert times.tolist() == kept([0, 16_000], 1000).flows().time.tolist()
    for groups in (times // 4000, times % 4):
        assert np.abs(np.bincount(groups) - 250).max() <= 5


def test_all_open_panes_together_are_bounded():
    panes = OpenPanes()
    for key in range(50):
        panes.add(key, numbered(0, 900), "flows", "event", 1000)
    held = [panes.peek(key, 1000) for key in range(50)]
    assert sum(pane.kept for pane in held) <= OPEN_PANES_AT_CAP * 1000
    assert {pane.rows for pane in held} == {900}


def test_a_trickle_of_reads_is_stored_in_few_pieces():
    assert len(kept(range(1001), 10_000).parts) <= 10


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
    assert 7500 - 5 <= live.view.thinned <= 8000 - 500 / 4
