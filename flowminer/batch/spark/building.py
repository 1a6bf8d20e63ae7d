"""What executors do for a replay: cut batches into pieces, make panes of them, and boil each pane down."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from flowminer.batch.spark.archive import Key, Receipts
from flowminer.batch.spark.outline import Sketch, Thinned, by_pane
from flowminer.errors import InputError
from flowminer.mining.transactions import needed
from flowminer.projection.catalog import Catalog
from flowminer.projection.tally import Counts, Tally
from flowminer.schema.columns import join
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.values import FIELDS, Values
from flowminer.windows.panes import Pane


class Cut(NamedTuple):
    """Where some rows of a batch go."""

    start: int
    stop: int
    shard: int
    pane: int
    turn: int  # among the pane's pieces
    stride: int
    key: int
    series: str


Cuts: TypeAlias = Mapping[Key, Sequence[tuple[int, Sequence[Cut]]]]  # for each batch of a part, its rows and cuts
Piece: TypeAlias = tuple[tuple[int, int, int], tuple[Cut, Flows]]


def sketch(slide: int | None, batches: Iterator[tuple[Key, Flows]], receipts: Receipts) -> Iterator[Any]:
    sketches: dict[Key, list[Sketch]] = {}
    for key, flows in batches:
        if len(flows):
            sketches.setdefault(key, []).append(Sketch.of(flows, slide))
    yield receipts, sketches


def pieces(cuts: Cuts, slide: int | None, batches: Iterator[tuple[Key, Flows]], receipts: Receipts) -> Iterator[Piece]:
    for key, of_part in groupby((batch for batch in batches if len(batch[1])), key=lambda batch: batch[0]):
        for (_, flows), (rows, of_batch) in zip(of_part, cuts[key], strict=False):
            if len(flows) != rows:
                break
            ordered = by_pane(flows, slide)
            for cut in of_batch:
                piece = join([ordered.take(slice(cut.start, cut.stop))])
                yield (cut.shard, cut.pane, cut.turn), (cut, piece)
    for key, receipt in receipts.items():
        if receipt.kept != sum(rows for rows, _ in cuts[key]):
            raise InputError(f"{key[0]}: changed while it was being read")


def panes(wanted: Container[int] | None, in_order: Iterator[Piece]) -> Iterator[tuple[int, Pane]]:
    """A pane's `end` is the time of its last row that has one, or else -1."""
    for (number, stride), of_pane in groupby(in_order, key=lambda piece: (piece[1][0].pane, piece[1][0].stride)):
        if wanted is None or number in wanted:
            unfinished, end = Thinned(stride), -1
            for _, (cut, flows) in of_pane:
                unfinished.add(cut.key, flows, cut.series)
                end = end if flows.time is None else int(flows.time[-1])
            yield number, unfinished.peek(list(unfinished), end, 0)


@dataclass(frozen=True)
class Bar:
    """What an item must reach somewhere, if it is frequent in a window: a whole is no denser than all its parts."""

    encoding: Encoding
    support: Fraction
    in_pane: int  # where there is a least count and no support
    in_shard: int

    def cleared(self, shard: Iterator[tuple[int, Pane]]) -> Values:
        found = []
        for _, pane in shard:
            items = Tally.merged([Tally.of(pane.flows, self.encoding, Fraction(0)).scaled(pane.stride)]).items
            found.append(items.above((needed(self.support, pane.total) if self.support else self.in_pane) - 1))
        # Every item clears a bar of one, so then the shard's panes are counted together.
        return Counts.merged(found).above(0 if self.support or self.in_pane > 1 else self.in_shard - 1).keys


@dataclass(frozen=True)
class Summary:
    """What the driver gets of every pane."""

    last_time: int
    total: int
    kept: int
    minable: Flows
    samples: dict[int, Flows]

    @staticmethod
    def of(catalog: Catalog, sizes: Sequence[int], pane: Pane) -> Summary:
        rows = catalog.project(pane.flows)
        codes = np.ascontiguousarray(catalog.matrix(rows)[:, : len(FIELDS)].T + 1)
        values = np.concatenate([np.zeros((1, 3), np.uint64), catalog.items])
        minable = join([Flows(codes, values, None, rows.counts)])
        samples = {size: sampled(size, pane) for size in {min(size, pane.kept) for size in sizes}}
        return Summary(pane.end, pane.total, pane.kept, minable, samples)


def sampled(size: int, pane: Pane) -> Flows:
    """With a table of its own, since the pane's holds every address."""
    return join([pane.sample(size)])


def whole(pane: Pane) -> Flows:
    return replace(pane.flows, time=None)


def each(work: Callable[[Pane], Any], wanted: range, in_order: Iterator[Piece]) -> list[tuple[int, Any]]:
    return [(number, work(pane)) for number, pane in panes(wanted, in_order)]
