"""Panes as rows of the history."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from flowminer.schema.columns import join
from flowminer.schema.flows import Flows
from flowminer.store.history.columns import SERIES, TIME, frame_of
from flowminer.store.history.ordering import COPY
from flowminer.store.history.segments import Notes, Period, joined
from flowminer.windows.copies import connections, ranks, source_numbers
from flowminer.windows.panes import Pane, part_numbers


def _timed(pane: Pane, now: int) -> Flows:
    flows = pane.flows()
    if pane.thresholds:
        flows = replace(flows, numbers={**flows.numbers, "stride": pane.strides()})
    return flows if flows.time is not None else replace(flows, time=np.full(len(flows), now))


def period_of(panes: Sequence[Pane], now: int) -> Period:
    times = [np.array([now]) if part.flows.time is None else part.flows.time for pane in panes for part in pane.parts]
    return int(np.concatenate(times).min()), int(np.concatenate(times).max())


def rows_of(panes: Sequence[Pane], now: int, after: int | None = None) -> tuple[pl.DataFrame, Notes]:
    """The copies of a connection are adjacent, with the one of most bytes first. Rows with no time get `now`.

    With `after`, only the rows of later times.
    """
    flows, parts = join([_timed(pane, now) for pane in panes]), part_numbers(panes)
    pane_of = np.repeat(np.arange(len(panes)), [len(pane.parts) for pane in panes])
    own = connections(flows, pane_of[parts], source_numbers(panes, flows))
    names = [part.series.encode(errors="backslashreplace").decode() for pane in panes for part in pane.parts]
    frame = frame_of(flows).with_columns(pl.Series(SERIES, names).gather(parts))
    if own.max(initial=-1) + 1 < len(own):
        order = np.lexsort((-flows.number("bytes"), own))
        frame, own = frame[order], own[order]
    if after is not None:
        is_later = (frame[TIME].to_physical() > after).to_numpy()
        frame, own = frame.filter(is_later), own[is_later]
    thinned = joined(period_of([pane], now) for pane in panes if pane.thresholds)
    notes = Notes(tuple(field.name for field in flows.fields), thinned)
    return frame.with_columns(pl.Series(COPY, ranks(own, len(flows)), pl.UInt32)), notes
