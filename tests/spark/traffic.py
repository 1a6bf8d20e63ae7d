import polars as pl

from flowminer.synthetic.events import Flood
from flowminer.synthetic.network import Network

START = 1_767_258_000
VICTIM = "10.2.9.7"
TENANT = "Отдел продаж, этаж {}"


def traffic(seconds, rate, flood=None, seed=1):
    """`flood` is when spoofed sources attack VICTIM, in seconds from the start."""
    events = [Flood(start=START + flood[0], end=START + flood[1], target=VICTIM)] if flood else []
    flows = Network(seed).flows(START, seconds, rate, events)
    return flows.with_columns((pl.col("time") * 1000).round().cast(pl.Int64))


def enriched(flows):
    """With a known field, a named column of long texts, and volumes of which one exporter samples."""
    row = pl.int_range(pl.len())
    return flows.with_columns(
        action=pl.when(pl.col("dstIP") == VICTIM).then(pl.lit("deny")).otherwise(pl.lit("allow")),
        tenant=pl.format(TENANT, pl.col("dstPort").fill_null(0) % 3),
        bytes=40 + row * 7919 % 1460,
        sampling_rate=pl.when(pl.col("erspanip") == pl.col("erspanip").min()).then(10).otherwise(1),
    )
