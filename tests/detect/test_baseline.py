"""Blocks and samples against the rows that they were made of."""

from dataclasses import replace

import polars as pl
import pytest

from flowminer.config import Config
from flowminer.detect.baseline import Baseline
from flowminer.detect.blocks import block_of, sampled
from flowminer.detect.sample import Sample
from flowminer.detect.sources import Sources
from flowminer.formats.layout import Layout
from flowminer.formats.reader import read_lines
from flowminer.schema.fields import field_named
from flowminer.schema.filters import Filter
from flowminer.schema.times import DAY, HOUR, MINUTE, WEEK
from flowminer.synthetic.network import Network
from flowminer.windows.panes import Pane

NETWORK = Network(4)


def pane_of(frame, at=MINUTE):
    flows = read_lines(frame.write_csv().encode(), Layout(), Config().reading, 0).flows
    return replace(Pane.of(flows, "flows"), end=at, at=at)


def block(pane, wanted=10**9, sources=None):
    return block_of([pane], [(sources or Sources()).present(pane, MINUTE)], [sampled(pane, wanted)])


def pattern(sample, **values):
    """The sample's own items of these texts."""
    items = sample.named(range(1, len(sample.table)))
    return tuple(item for item in items if values.get(item.field) == item.text)


def test_every_item_matches_the_rows_that_a_filter_selects():
    pane = pane_of(NETWORK.flows(0, 10, 30))
    sample = Sample([block(pane)])
    for item in sample.named(range(1, len(sample.table)))[::7]:
        assert len(sample.matching((item,))) == len(Filter.of({item.field: item.text}).select(pane.flows()))


def test_copies_are_one_connection_that_holds_every_exporter():
    rows = NETWORK.flows(0, 10, 30).with_columns(erspanip=pl.lit("192.0.2.1"))
    twice = pl.concat([rows, rows.head(10)])  # one exporter's repeats are flows of their own
    copies = rows.head(100).with_columns(erspanip=pl.lit("192.0.2.2"), rtt=pl.lit(9999.0))
    sample = Sample([block(pane_of(pl.concat([twice, copies])))])
    assert sample["flows"].sum() == len(twice)
    assert len(sample.matching(pattern(sample, erspanip="192.0.2.1"))) == len(twice)
    assert (sample["rtt"][sample.matching(pattern(sample, erspanip="192.0.2.2"))] == [9999] * 100).all()


def test_a_sample_keeps_totals_heavy_rows_and_rare_servers():
    rows = NETWORK.flows(0, 10, 5000).with_columns(bytes=pl.lit(100))
    heavy, rare = (
        rows.head(3).with_columns(bytes=10**7),
        rows.head(20).with_columns(dstIP=pl.lit("192.0.2.9"), srcPort=pl.col("srcPort") - 1),
    )
    sample = Sample([block(pane_of(pl.concat([rows, heavy, rare], how="vertical_relaxed")), wanted=1000)])
    assert sample.rows < 2000
    assert sample["flows"].sum() == pytest.approx(len(rows) + 23, rel=0.01)
    assert sample["bytes"].sum() == pytest.approx(100 * len(rows) + 3 * 10**7, rel=0.01)
    assert len(sample.matching(pattern(sample, dstIP="192.0.2.9"))) >= 3
    busiest = sample.matching(pattern(sample, dstIP=NETWORK.services[0].address))
    assert sample["flows"][busiest].sum() == pytest.approx(
        (rows["dstIP"] == NETWORK.services[0].address).sum(), rel=0.15
    )


@pytest.mark.slow
def test_the_baseline_reaches_back_five_weeks_in_bounded_room():
    baseline, sources, pane = Baseline(), Sources(), pane_of(NETWORK.flows(0, 10, 40))
    for at in range(2 * HOUR, 6 * WEEK, 2 * HOUR):
        baseline.add(block(replace(pane, end=at, at=at), sources=sources), 2 * HOUR)
    assert 5 * WEEK <= at - baseline.days.at[0] <= 5 * WEEK + 2 * DAY
    assert len(baseline.sample.at) < 10
    assert baseline.days["flows"].sum() == pytest.approx(pane.rows * len(baseline.days.at), rel=0.01)
    assert field_named("dstIP") in baseline.days.fields
