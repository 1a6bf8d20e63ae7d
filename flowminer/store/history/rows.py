"""Panes as rows of the history."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from flowminer.schema.columns import join
from flowminer.schema.flows import Flows
from flowminer.store.history.columns import SERIES, TIME, Rows, coded
from flowminer.store.history.ordering import COPY
from flowminer.store.history.segments import Notes, Period, joined
from flowminer.windows.copies import connections, ranks, source_numbers
from flowminer.windows.panes import Pane, part_numbers


def _weighted(pane: Pane) -> list[Flows]:
    if not pane.thresholds:
        return [part.flows for part in pane.parts]
    flows = pane.flows()
    return [replace(flows, numbers={**flows.numbers, "stride": pane.strides()})]


def _timed(flows: Flows, now: int) -> Flows:
    return flows if flows.time is not None else replace(flows, time=np.full(len(flows), now))


def period_of(panes: Sequence[Pane], now: int) -> Period:
    times = np.concatenate(
        [[now] if (own := part.flows.time) is None else own for pane in panes for part in pane.parts]
    )
    return int(times.min()), int(times.max())


def rows_of(panes: Sequence[Pane], now: int, after: int | None = None) -> tuple[Rows, Notes]:
    """The copies of a connection are adjacent, with the one of most bytes first. Rows with no time get `now`.

    With `after`, only the rows of later times.
    """
    flows, parts = join([_timed(some, now) for pane in panes for some in _weighted(pane)]), part_numbers(panes)
    pane_of = np.repeat(np.arange(len(panes)), [len(pane.parts) for pane in panes])
    own = connections(flows, pane_of[parts], source_numbers(panes, flows))
    names = [part.series.encode(errors="backslashreplace").decode() for pane in panes for part in pane.parts]
    frame, tables = coded(flows)
    frame, tables = (
        frame.with_columns(pl.Series(SERIES, parts, pl.UInt32)),
        {**tables, SERIES: [pl.Series(SERIES, names)]},
    )
    if own.max(initial=-1) + 1 < len(own):
        order = np.lexsort((-flows.number("bytes"), own))
        frame, own = frame[order], own[order]
    if after is not None:
        is_later = (frame[TIME].to_physical() > after).to_numpy()
        frame, own = frame.filter(is_later), own[is_later]
    thinned = joined(period_of([pane], now) for pane in panes if pane.thresholds)
    notes = Notes(tuple(field.name for field in flows.fields), thinned)
    return Rows(frame.with_columns(pl.Series(COPY, ranks(own, len(flows)), pl.UInt32)), tables), notes


def divided(rows: Rows, most: int) -> Iterator[Rows]:
    """Into equal pieces of up to about so many, each with whole connections."""
    firsts, count = np.flatnonzero((rows.frame[COPY] == 0).to_numpy()), -(-len(rows.frame) // most)
    starts = np.unique(firsts[np.arange(count) * len(firsts) // max(count, 1)]).tolist() if len(firsts) else []
    for start, stop in pairwise([*starts, len(rows.frame)]):
        yield rows._replace(frame=rows.frame[start:stop])
