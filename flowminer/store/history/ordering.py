"""The order of a file's rows, in which each beginning is a fair sample. So thinning a file, and reading a part of it
for a quick answer, both take its first rows.

At a `resolution` of r a sample has about 2^r rows for each ten minutes, and as many again for each measure with heavy
rows. A connection that has 2^-c of its ten minutes, in the measure in which it is largest, has the `rarity` c. It is in
the sample with a chance of 2^(r-c), and then stands for 2^(c-r) like it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowminer.schema.fields import DST_IP, SRC_IP
from flowminer.schema.flows import DEFAULTS, MEASURES
from flowminer.schema.times import MINUTE
from flowminer.store.history.columns import TIME, column_names
from flowminer.windows.panes import draws_from

COPY, RARITY = "copy", "rarity"
SLOT = 10 * MINUTE
WHOLE = 40  # a resolution at which every row is kept
_SERVER, _CLIENT = column_names(DST_IP), column_names(SRC_IP)


class Ordered(NamedTuple):
    frame: pl.DataFrame  # as it was given, with each row's rarity
    order: NDArray[np.intp]
    kept: list[int]  # rows at each resolution, up to the first that has them all
    totals: list[int]  # of each measure
    slots: int  # that have rows


def ordered(frame: pl.DataFrame, seed: int) -> Ordered:
    """The copies of a connection are adjacent, before and after, and fare as the first does."""
    is_first = (frame[COPY] == 0).to_numpy()
    firsts = frame.select(name for name in (TIME, *MEASURES, *_SERVER, *_CLIENT) if name in frame.columns).filter(
        is_first
    )
    slots = (firsts[TIME].to_physical() // SLOT).rank("dense").to_numpy().astype(np.intp) - 1
    shares, totals = np.full(len(firsts), 2.0**-WHOLE), []
    for name in MEASURES:
        weights = _measure(firsts, name)
        of_slot = np.bincount(slots, weights)
        # The ten minutes of a flood get rows for its size, and a quiet night still gets as many as the usual day.
        np.maximum(shares, weights / np.clip(of_slot, 1, max(of_slot.mean(), 1))[slots], out=shares)
        totals.append(int(of_slot.sum()))
    rarity = np.maximum(-np.frexp(shares)[1], 0)
    # Draws spread evenly over any run of rows. So a destination, its rows side by side, keeps almost exactly its share.
    keys = slots << 48 | rarity.astype(np.int64) << 42 | _bits(firsts, _SERVER, 26) << 16 | _bits(firsts, _CLIENT, 16)
    luck = np.empty(len(firsts), np.int64)  # at least k, with a chance of 2^-k
    luck[np.argsort(keys, kind="stable")] = -np.frexp(draws_from(seed, len(firsts)) / 2.0**63)[1]
    connection = np.cumsum(is_first) - 1
    rank = np.clip(rarity - luck, 0, WHOLE).astype(np.uint8)[connection]
    frame = frame.with_columns(pl.Series(RARITY, rarity.astype(np.uint8)[connection]))
    kept = np.cumsum(np.bincount(rank)).tolist()
    return Ordered(frame, np.argsort(rank, kind="stable"), kept, totals, int(slots.max()) + 1)


def scaled(frame: pl.DataFrame, resolution: pl.Expr) -> pl.DataFrame:
    """The first rows of a file, each weighing as much as the rows that it stands for."""
    exponents = frame.select((pl.col(RARITY).cast(pl.Int64) - resolution).clip(0).fill_null(0)).to_series().to_numpy()
    names = (name for name in (*MEASURES, "stride") if name in frame.columns or name in DEFAULTS)
    return frame.with_columns(pl.Series(name, _measure(frame, name) << exponents) for name in names)


def _bits(frame: pl.DataFrame, names: list[str], count: int) -> NDArray[np.int64]:
    """The last bits of each row's address, of whatever form."""
    columns = [frame[name].fill_null(0).to_numpy().astype(np.int64) for name in names if name in frame.columns]
    bits: NDArray[np.int64] = np.bitwise_xor.reduce([np.zeros(len(frame), np.int64), *columns]) & (1 << count) - 1
    return bits


def _measure(frame: pl.DataFrame, name: str) -> NDArray[np.int64]:
    default = DEFAULTS.get(name, 0)
    return frame[name].fill_null(default).to_numpy() if name in frame.columns else np.full(len(frame), default)
