"""Where rows came from. Format 1 kept neither a closed row's series, nor which rows were copies of one connection.

Both are estimated from rows that are alike: the series from the few rows whose series is known, and the copies from
the window, whose panes are whole.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flowminer.detect.blocks import block_of, sampled
from flowminer.detect.sources import Presence
from flowminer.records import Floats
from flowminer.schema.columns import concatenate, evenly, hashes, join
from flowminer.schema.fields import DST_IP, EXPORTER
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import Items, as_pattern
from flowminer.schema.table import mixed
from flowminer.store.format1.rows import Load, Old, pane_rows
from flowminer.windows.panes import Pane, Source

_ALIKE = ((EXPORTER, DST_IP), (EXPORTER,), ())  # the fields that rows share, the most telling first
# Enough to show the paths to all but rare servers.
_PANES_LOOKED_AT, _PIECES_LOOKED_AT, _CONNECTIONS_LOOKED_AT = 3, 10, 5000


def _alike(flows: Flows, known: Flows, weights: Floats) -> NDArray[np.intp]:
    """For each row, one of the `known` rows that are most like it, drawn by weight."""
    chosen, draws = np.full(len(flows), -1), mixed(np.arange(len(flows)) + len(flows))
    for fields in _ALIKE:
        keys, wanted = hashes(known, fields), hashes(flows, fields)
        order = np.argsort(keys, kind="stable")
        before = np.append(0, np.cumsum(weights[order]))
        low, high = (before[np.searchsorted(keys[order], wanted, side)] for side in ("left", "right"))
        found = (chosen < 0) & (high > low)
        chosen[found] = order[np.searchsorted(before, (low + draws * (high - low))[found], "right") - 1]
    return chosen


def _known_rows(old: Old, load: Load, series: str) -> Flows:
    """The sample that was kept of a series, and some of what it has in open panes."""
    panes = old["clock"]["open"] if old["clock"] else []
    pieces = [piece[0] for pane in panes for piece in pane["pieces"].get(series, ())][-_PIECES_LOOKED_AT:]
    parts = (pane_rows(load(name), old["weight"], 0) for name in (old["stale"][series][0], *pieces))
    return join([part.take(evenly(len(part), _CONNECTIONS_LOOKED_AT)) for part in parts])


class SeriesOfRows:
    def __init__(self, old: Old, load: Load, reached: dict[str, int]) -> None:
        """`reached` is the time up to which each series has delivered."""
        roster = [each for each in old["roster"] if each["name"] in old["stale"]]
        roster = [each for each in roster if not each["succeeded"]] or roster
        is_by_rows = old["extents"][1]["rows"]  # such panes have one series, with no name
        self.names: list[str] = [each["name"] for each in roster] if roster and not is_by_rows else [""]
        self._reached = np.array([reached.get(name, np.inf) for name in self.names])
        if len(self.names) > 1:
            samples = [_known_rows(old, load, name) for name in self.names]
            sizes = np.array(list(map(len, samples)))
            self._known, self._series = concatenate(samples), np.repeat(np.arange(len(samples)), sizes)
            self._weights = (np.array([max(each["flows"], 1) for each in roster]) / sizes)[self._series]

    def delivering(self, time: int) -> NDArray[np.bool_]:
        """Which of `names` had not stopped by then."""
        delivering: NDArray[np.bool_] = self._reached >= min(time, self._reached.max())
        return delivering

    def of(self, flows: Flows, time: int) -> NDArray[np.intp]:
        """For each row of that time, a place in `names`."""
        if len(self.names) == 1:
            return np.zeros(len(flows), np.intp)
        return self._series[_alike(flows, self._known, self._weights * self.delivering(time)[self._series])]


class Copies:
    """The copies that connections have in the window, which the baseline's thin samples have lost."""

    def __init__(self, panes: Sequence[Pane]) -> None:
        blocks = []
        numbers: dict[Source, int] = {}
        for pane in [pane for pane in panes if not pane.thresholds and len(pane.totals) > 1][-_PANES_LOOKED_AT:]:
            presence = Presence({t.source: numbers.setdefault(t.source, len(numbers)) for t in pane.totals}, {})
            blocks.append(block_of([pane], [presence], [sampled(pane, _CONNECTIONS_LOOKED_AT)]))
        self._sources = list(numbers)
        self._known = concatenate([block.flows for block in blocks] or [Flows.empty()])
        is_first = self._known.number("copy") == 0
        connection = np.cumsum(is_first) - 1
        # Of each known row: where its connection's rows start, and how many they are.
        self._first, self._count = np.flatnonzero(is_first)[connection], np.bincount(connection)[connection]

    def connections_a_row(self, items: Items) -> float:
        """Of a pattern. An exporter sees each connection once."""
        pattern = as_pattern(items)
        if EXPORTER.name in pattern or not len(self._known):
            return 1.0
        own = Filter.of(pattern).mask(self._known) if pattern else np.ones(len(self._known), np.bool_)
        return float((1 / self._count[own if own.any() else ~own]).mean())

    def restored(self, flows: Flows, sources: NDArray[np.int64], numbers: dict[Source, int]) -> tuple[Flows, Floats]:
        """Each row as a connection with its `source` and `copy`, and the part of a connection that the row was.

        `numbers` has the number of each source, and gains those that are new.
        """
        if not (self._count > 1).any():
            own = {"source": sources, "copy": np.zeros(len(flows), np.int64)}
            return replace(flows, numbers={**flows.numbers, **own}), np.ones(len(flows))
        donors = _alike(flows, self._known, np.ones(len(self._known)))
        # The rows of an exporter that the window lacks stay single.
        is_known = hashes(flows, [EXPORTER]) == hashes(self._known, [EXPORTER])[donors]
        counts = np.where(is_known, self._count[donors], 1)
        rows = np.repeat(np.arange(len(flows)), counts)
        copy = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        copied, theirs = counts[rows] > 1, self._first[donors][rows] + copy
        renumbered = np.array([numbers.setdefault(source, len(numbers)) for source in self._sources])
        source = np.where(copied, renumbered[self._known.numbers["source"][theirs]], sources[rows])
        both = concatenate([flows, replace(self._known.take(theirs[copied]), numbers={})])
        result = both.take(rows)
        if EXPORTER in result.fields:
            result.column(EXPORTER)[copied] = both.column(EXPORTER)[len(flows) :]
        order = np.lexsort((source, rows))
        result = replace(result, numbers={**result.numbers, "source": source}).take(order)
        return join([replace(result, numbers={**result.numbers, "copy": copy})]), 1 / counts[rows]
