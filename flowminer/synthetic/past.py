"""The days before the demo begins, as a thinned history has them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from flowminer.synthetic.network import Network

_HOUR, _DAY = 3600, 86400
# From so many seconds before the start, one row for so many flows.
_STRETCHES = ((8 * _DAY, 4096), (7 * _DAY + _HOUR, 64), (7 * _DAY - 2 * _HOUR, 4096), (3 * _HOUR, 64))
_NIGHT = 0.3  # of the day's traffic
_BUSIEST_HOUR = 11


def past(network: Network, origin: int, rate: float) -> Iterator[tuple[pl.DataFrame, int]]:
    """Frames of flows, oldest first, each with the number of flows that one of its rows stands for."""
    ends = [*(before for before, _ in _STRETCHES[1:]), 0]
    for (before, stride), end in zip(_STRETCHES, ends, strict=True):
        start = origin - before
        flows = network.flows(start, (before - end) / stride, rate)
        times = np.linspace(start, origin - end, len(flows), endpoint=False)
        daylight = (1 + np.cos(2 * np.pi * (times - _BUSIEST_HOUR * _HOUR) / _DAY)) / 2
        busy = np.clip(1.3 * daylight, _NIGHT, 1)
        # Carrying the remainder over keeps the curve smooth, where a draw for each row would make it noisy.
        kept = np.diff(np.floor(np.cumsum(busy)), prepend=0) > 0
        yield flows.with_columns(time=times.round(3)).filter(kept), stride
