"""Blocks: samples of the connections of some steps, as the baseline stores them.

Rows with the same addresses, ports and protocol from different sources in one pane are copies of one connection. It
counts once, and keeps what each of the exporters said of it. A connection is sampled with a chance that grows with its
volume and with the rarity of its destination, and has the `stride` of connections that it stands for.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.detect.sources import Presence
from flowminer.records import Floats, Int64s, WrittenOnce
from flowminer.schema.columns import concatenate, hashes, join
from flowminer.schema.fields import CONNECTION, DST_IP, DST_PORT, EXPORTER, SRC_IP, SRC_PORT
from flowminer.schema.flows import MEASURES, Flows
from flowminer.schema.table import KeyTable, mixed
from flowminer.schema.times import MINUTE
from flowminer.schema.values import value_text
from flowminer.windows.panes import Pane, Source

MOST_COPIES = 6
REACH = 5 * MINUTE  # of a longer flow, only the volume of its last so long counts
_SAMPLED_A_SECOND, _LEAST_SAMPLED, _MOST_SAMPLED = 200, 2000, 20_000  # connections of a pane


@dataclass(frozen=True, eq=False)
class Block(WrittenOnce):
    at: Int64s  # of each step
    end: Int64s
    covered: Int64s  # lines of step, source and milliseconds
    # A connection's rows are adjacent. Their numbers are the measures, `duration`, `step`, `source`, and `copy`
    # from 0. The first copy has the connection's measures and its oldest source.
    flows: Flows
    stride: Floats  # of each row

    @staticmethod
    def joined(blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        firsts = np.cumsum([0, *(len(block.at) for block in blocks[:-1])])
        flows = concatenate([block.flows for block in blocks])
        steps = flows.numbers["step"] + np.repeat(firsts, [len(block.flows) for block in blocks])
        covered = np.concatenate([block.covered for block in blocks])
        covered[:, 0] += np.repeat(firsts, [len(block.covered) for block in blocks])
        at, end, stride = (np.concatenate([getattr(block, name) for block in blocks]) for name in ("at", "end", "stride"))
        return Block(at, end, covered, replace(flows, numbers={**flows.numbers, "step": steps}), stride)

    def coarsened(self, length: int, rows_a_step: float) -> Block:
        """With its steps merged into ones of `length`, and fewer connections."""
        slots, step_of = np.unique((self.at - 1) // length, return_inverse=True)
        at, end = np.zeros((2, len(slots)), np.int64)
        np.maximum.at(at, step_of, self.at)
        np.maximum.at(end, step_of, self.end)
        pairs, pair_of = np.unique(step_of[self.covered[:, 0]] << 32 | self.covered[:, 1], return_inverse=True)
        milliseconds = np.bincount(pair_of, self.covered[:, 2], len(pairs)).astype(np.int64)
        covered = np.column_stack([pairs >> 32, pairs & 0xFFFFFFFF, milliseconds])
        steps = step_of[self.flows.numbers["step"]]
        flows = replace(self.flows, numbers={**self.flows.numbers, "step": steps})
        # A step that stands for longer, as a stamped file does, keeps more.
        longest = np.zeros(len(slots))
        np.maximum.at(longest, covered[:, 0], milliseconds)
        return Block(at, end, covered, *_thinned(flows, self.stride, rows_a_step * np.clip(longest / length, 1, 10)))


@njit(cache=True, nogil=True)
def _ranks(groups: NDArray[np.int32], count: int) -> NDArray[np.int64]:
    """How many earlier rows are in each row's group."""
    seen, ranks = np.zeros(count, np.int64), np.empty(len(groups), np.int64)
    for row in range(len(groups)):
        ranks[row] = seen[groups[row]]
        seen[groups[row]] += 1
    return ranks


def block_of(panes: Sequence[Pane], presences: Sequence[Presence]) -> Block:
    """A step for each pane."""
    parts = [part for pane in panes for part in pane.parts]
    flows = concatenate([part.flows for part in parts]).within(REACH)
    steps = np.repeat(np.arange(len(panes)), [pane.kept for pane in panes])
    stride = np.concatenate([pane.strides() for pane in panes]).astype(np.float64)
    sources = _sources(flows, [(p.series, len(p.flows), presence) for pane, presence in zip(panes, presences, strict=True) for p in pane.parts])
    numbers = {name: flows.numbers[name] for name in (*MEASURES, "duration") if name in flows.numbers}
    flows = replace(flows, time=None, numbers=numbers | {"step": steps, "source": sources})
    at, end = np.array([(pane.at, pane.end) for pane in panes]).T
    seconds = np.array([max(presence.covered.values(), default=0) / 1000 for presence in presences])
    wanted = np.clip(_SAMPLED_A_SECOND * seconds, _LEAST_SAMPLED, _MOST_SAMPLED)
    covered = [(step, *entry) for step, presence in enumerate(presences) for entry in presence.covered.items()]
    return Block(at, end, np.array(covered, np.int64).reshape(-1, 3), *connections(flows, stride, wanted))


def connections(flows: Flows, stride: Floats, wanted: Floats) -> tuple[Flows, Floats]:
    """About so many connections of each step, from rows that have a `step` and a `source`."""
    steps, sources = flows.numbers["step"], flows.numbers["source"]
    own = np.arange(len(flows))
    if {SRC_IP, DST_IP, SRC_PORT, DST_PORT} <= set(flows.fields) and len(flows) and sources.min() < sources.max():
        keys = np.column_stack([hashes(flows, CONNECTION), steps.view(np.uint64), sources.view(np.uint64)])
        # Where a source repeats a connection, its second row is a copy of the others' second rows.
        table = KeyTable(len(flows))
        keys[:, 2] = _ranks(table.add(keys), len(table)) + 1
        table = KeyTable(len(flows))
        own = table.add(keys) - 1
    count = int(own.max(initial=-1)) + 1
    if count == len(flows):
        return _thinned(replace(flows, numbers={**flows.numbers, "copy": np.zeros(count, np.int64)}), stride, wanted)
    # Thinning first spares sorting all the rows. Every copy has the largest measures among them, so all fare alike.
    numbers = dict(flows.numbers)
    for name in numbers.keys() & MEASURES:
        largest = np.zeros(count, np.int64)
        np.maximum.at(largest, own, numbers[name])
        numbers[name] = largest[own]
    numbers |= {"copy": _ranks(own.astype(np.int32), count), "connection": own.astype(np.int64)}
    flows, stride = _thinned(replace(flows, numbers=numbers), stride, wanted)
    order = np.lexsort((flows.numbers["source"], flows.numbers["connection"]))
    flows, stride = flows.take(order), stride[order]
    numbers = dict(flows.numbers)
    numbers["copy"] = _ranks(numbers.pop("connection").astype(np.int32), count)
    kept = numbers["copy"] < MOST_COPIES
    return replace(flows, numbers=numbers).where(kept), stride[kept]


def _sources(flows: Flows, parts: Sequence[tuple[str, int, Presence]]) -> Int64s:
    codes, sources, start = flows.column(EXPORTER), np.empty(len(flows), np.int64), 0
    number_of = np.zeros(len(flows.values), np.int64)
    for series, rows, presence in parts:
        used = np.flatnonzero(np.bincount(codes[start : start + rows]))
        names = (value_text(value, {}) if value[0] else "" for value in flows.values[used].tolist())
        unnamed = presence.numbers.get(Source(series, ""), 0)
        number_of[used] = [presence.numbers.get(Source(series, name), unnamed) for name in names]
        sources[start : start + rows] = number_of[codes[start : start + rows]]
        start += rows
    return sources


def _thinned(flows: Flows, stride: Floats, wanted: Floats) -> tuple[Flows, Floats]:
    steps, first = flows.numbers["step"], flows.numbers["copy"] == 0
    if (np.bincount(steps, first, len(wanted)) <= wanted).all():
        return join([flows]), stride

    def chance(weights: Floats, room: float) -> Floats:
        sums = np.bincount(steps, weights * first, len(wanted))
        result: Floats = weights * (room * wanted / np.maximum(sums, 1e-9))[steps]
        return result

    weights = stride * flows.numbers["flows"] if "flows" in flows.numbers else stride
    chances = chance(weights, 1)
    for name in MEASURES[1:]:
        if name in flows.numbers:
            np.maximum(chances, chance(stride * flows.numbers[name], 1 / 4), out=chances)
    servers = flows.column(DST_IP)
    np.maximum(chances, chance(stride / np.bincount(servers, stride)[servers], 1 / 4), out=chances)
    chances[(np.bincount(steps, first, len(wanted)) <= wanted)[steps]] = 1
    connection = flows.numbers.get("connection")
    connection = np.cumsum(first) if connection is None else connection
    kept = np.flatnonzero(mixed(connection + len(flows)) < chances)
    new_stride = stride[kept] / np.minimum(chances[kept], 1)
    # The sample's flows add up to the step's true total.
    true, estimate = (np.bincount(s, w, len(wanted)) for s, w in ((steps, weights * first), (steps[kept], (weights * first)[kept] / np.minimum(chances[kept], 1))))
    new_stride[chances[kept] < 1] *= (true / np.maximum(estimate, 1e-9))[steps[kept][chances[kept] < 1]]
    return join([flows.take(kept)]), new_stride
