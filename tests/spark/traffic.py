import polars as pl

from flowminer.synthetic.events import Flood
from flowminer.synthetic.network import Network

START = 1_767_258_000
VICTIM = "10.2.9.7"


def traffic(seconds, rate, flood=None, seed=1):
    """`flood` is when spoofed sources attack VICTIM, in seconds from the start."""
    events = [Flood(start=START + flood[0], end=START + flood[1], target=VICTIM)] if flood else []
    flows = Network(seed).flows(START, seconds, rate, events)
    return flows.with_columns((pl.col("time") * 1000).round().cast(pl.Int64))
