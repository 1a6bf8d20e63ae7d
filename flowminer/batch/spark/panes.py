"""Panes that stay on the executors. The driver gets a summary of each, and more only when it asks."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from flowminer.batch.spark import building
from flowminer.batch.spark.session import Rdd, plain_failures
from flowminer.projection.catalog import Catalog
from flowminer.projection.projection import Items, as_values
from flowminer.schema.flows import Flows
from flowminer.windows.panes import SAMPLE_ROWS, Pane

SHARD_PANES, SHARD_ROWS = 128, 4_000_000  # a shard is consecutive panes, which one task makes
ROUND_PANES = 1024  # summarised in one job
_AHEAD_ROWS = 2_000_000
_LEAST_AHEAD = 8  # panes


def shard_starts(rows: Sequence[int], cores: int) -> list[int]:
    starts, held, most = [0], 0, min(SHARD_ROWS, sum(rows) // cores + 1)
    for number, count in enumerate(rows):
        if held >= most or number - starts[-1] >= SHARD_PANES:
            starts.append(number)
            held = 0
        held += count
    return starts


class Shards:
    """`pieces` has a partition for each shard. A window's panes lie within `reach` of each other."""

    def __init__(
        self, pieces: Rdd, starts: Sequence[int], rows: Sequence[int], cap: int, reach: int, bar: building.Bar
    ) -> None:
        self._pieces, self._starts, self._rows, self._cap, self._reach = pieces, starts, rows, cap, reach
        self._encoding = bar.encoding
        with plain_failures():
            self._candidates = pieces.mapPartitions(lambda some: [bar.cleared(building.panes(None, some))]).collect()
        self._summaries: dict[int, building.Summary] = {}
        self._size = SAMPLE_ROWS  # of the last sample that had to be asked for
        self._ahead: dict[int | None, tuple[int, dict[int, Flows]]] = {}

    def summary(self, number: int, followed: Iterable[Items]) -> building.Summary:
        """Panes are asked for in order. `followed` are the patterns that are counted though they may have faded."""
        if number not in self._summaries:
            wanted = range(number, min(number + ROUND_PANES, len(self._rows)))
            near = self._shards(range(number - self._reach, wanted.stop + self._reach))
            items = [as_values(item for items in followed for item in items), *(self._candidates[n] for n in near)]
            catalog = Catalog(np.concatenate(items), self._encoding)
            self._summaries = self._ask(partial(building.Summary.of, catalog, (SAMPLE_ROWS, self._size)), wanted)
        return self._summaries.pop(number)

    def fetch(self, number: int, size: int | None) -> Flows:
        """A sample, or with no size all the rows. A job takes long, so while the need lasts, it brings ever more."""
        count, held = self._ahead.get(size, (0, {}))
        if number not in held:
            count = 2 * count if number - 1 in held else _LEAST_AHEAD
            rows = np.cumsum(np.minimum(self._rows[number : number + min(count, SHARD_PANES)], size or self._cap))
            wanted = range(number, number + max(1, int(np.searchsorted(rows, _AHEAD_ROWS))))
            held = self._ask(building.whole if size is None else partial(building.sampled, size), wanted)
            self._size = size or self._size
            self._ahead = {kind: ahead for kind, ahead in self._ahead.items() if kind in (None, self._size)}
            self._ahead[size] = len(wanted), held
        return held[number]

    def _shards(self, panes: range) -> range:
        return range(bisect_right(self._starts, max(0, panes[0])) - 1, bisect_right(self._starts, panes[-1]))

    def _ask(self, work: Callable[[Pane], Any], panes: range) -> dict[int, Any]:
        task = partial(building.each, work, panes)
        with plain_failures():
            return dict(self._pieces.context.runJob(self._pieces, task, list(self._shards(panes))))


class RemotePane(Pane):
    def __init__(self, outline: Pane, end: int, summary: building.Summary, shards: Shards) -> None:
        vars(self).update(end=end, at=outline.at, rows=outline.rows, name=outline.name)  # a pane is frozen
        vars(self).update(total=summary.total, stride=outline.stride)
        self._summary, self._fetch = summary, partial(shards.fetch, int(outline.name))

    @cached_property
    def flows(self) -> Flows:
        return self._fetch(None)

    @property
    def kept(self) -> int:
        return self._summary.kept

    @property
    def minable(self) -> Flows:
        return self._summary.minable

    def sample(self, wanted: int) -> Flows:
        samples, size = self._summary.samples, min(wanted, self.kept)
        if size not in samples:
            samples[size] = self._fetch(wanted)
        return samples[size]

    def settled(self) -> Pane:
        return self
