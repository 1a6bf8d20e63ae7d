"""Blocks: samples of the connections of some steps, as the baseline stores them.

A connection counts once, and keeps what each of the exporters said of it. It is sampled with a chance that grows with
its volume and with the rarity of its destination, and has the `stride` of connections that it stands for.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.detect.sources import Presence
from flowminer.records import Floats, Int64s, WrittenOnce
from flowminer.schema.columns import concatenate, join
from flowminer.schema.fields import DST_IP, EXPORTER, SRC_PORT
from flowminer.schema.flows import MEASURES, Flows
from flowminer.schema.table import mixed
from flowminer.schema.times import MINUTE
from flowminer.windows.copies import connections, ranks
from flowminer.windows.panes import Pane, Source, part_numbers
from flowminer.windows.skew import exporter_names

MOST_COPIES = 6
REACH = 5 * MINUTE  # of a longer flow, only the volume of its last so long counts
_PROBED_ROWS, _FEW_COPIES = 5000, 0.002  # a smaller share of copies is not worth finding in a large pane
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
        at, end, stride = (
            np.concatenate([getattr(block, name) for block in blocks]) for name in ("at", "end", "stride")
        )
        return Block(at, end, covered, replace(flows, numbers={**flows.numbers, "step": steps}), stride)

    @cached_property
    def length(self) -> int:
        """The milliseconds that it covers of its best covered source."""
        _, sources, milliseconds = self.covered.T
        return int(np.bincount(sources - sources.min(), milliseconds).max()) if len(sources) else 0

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
        flows, stride = _thinned(flows, self.stride, rows_a_step * np.clip(longest / length, 1, 10))
        return Block(at, end, covered, join([flows]), stride)


def sample_of(pane: Pane, step: int) -> tuple[Flows, Floats]:
    """For the baseline. `step` is the length of a slide."""
    by_length = min(max(_SAMPLED_A_SECOND * step // 1000, _LEAST_SAMPLED), _MOST_SAMPLED)
    return pane.derived(sampled, _MOST_SAMPLED if "stamp" in pane.clocks.values() else by_length)


def sampled(pane: Pane, wanted: int) -> tuple[Flows, Floats]:
    """The rows of some of its connections, and their strides. A row's `source` is a place in the pane's totals."""
    flows = concatenate([part.flows for part in pane.parts]).within(REACH)
    numbers = {name: flows.numbers[name] for name in (*MEASURES, "duration") if name in flows.numbers}
    stride = pane.strides().astype(np.float64)
    if (earlier := flows.numbers.get("stride")) is not None:  # such a row is no more evidence than any other
        numbers |= {name: numbers[name] // earlier for name in numbers.keys() & MEASURES}
        stride *= earlier
    numbers |= {"step": np.zeros(len(flows), np.int64), "part": part_numbers([pane])}
    flows = replace(flows, time=None, numbers=numbers)
    if len(flows) <= wanted:
        return _with_sources(pane, flows), stride
    if len(pane.totals) > 1 and _share_of_copies(pane, flows) >= _FEW_COPIES:
        return _thinned(_with_copies(_with_sources(pane, flows)), stride, np.array([wanted]))
    flows, stride = _thinned(flows, stride, np.array([wanted]))
    return _with_sources(pane, flows), stride


def block_of(panes: Sequence[Pane], presences: Sequence[Presence], samples: Sequence[tuple[Flows, Floats]]) -> Block:
    """A step for each pane."""
    sources = [
        np.array([presence.numbers[total.source] for total in pane.totals], np.int64)[flows.numbers["source"]]
        for pane, presence, (flows, _) in zip(panes, presences, samples, strict=True)
    ]
    flows, stride = concatenate([flows for flows, _ in samples]), np.concatenate([stride for _, stride in samples])
    steps = np.repeat(np.arange(len(panes)), list(map(len, sources)))
    flows = _with_copies(replace(flows, numbers={**flows.numbers, "step": steps, "source": np.concatenate(sources)}))
    numbers = dict(flows.numbers)
    connection = numbers.pop("connection")
    order = np.arange(len(flows))
    if numbers["copy"].any():
        order = np.lexsort((numbers["source"], connection))
        numbers["copy"][order] = ranks(connection[order], len(flows))
        order = order[numbers["copy"][order] < MOST_COPIES]
    at, end = np.array([(pane.at, pane.end) for pane in panes]).T.copy()
    covered = [(step, *entry) for step, presence in enumerate(presences) for entry in presence.covered.items()]
    flows = join([replace(flows, numbers=numbers).take(order)])
    return Block(at, end, np.array(covered, np.int64).reshape(-1, 3), flows, stride[order])


def _share_of_copies(pane: Pane, flows: Flows) -> float:
    """Estimated from the rows of some source ports, which is far quicker than finding every copy."""
    is_chosen = mixed(flows.values[:, 2].view(np.int64)) < _PROBED_ROWS / len(flows)
    some = flows.take(np.flatnonzero(is_chosen.take(flows.column(SRC_PORT))))
    if len(some) < _PROBED_ROWS / 4:  # its ports are too few to tell
        return 1.0
    return float(np.count_nonzero(_with_copies(_with_sources(pane, some)).numbers["copy"]) / len(some))


def _with_copies(flows: Flows) -> Flows:
    """With each row's `connection` and `copy`. Every copy gets the largest measures among them, so all fare alike."""
    numbers, count = dict(flows.numbers), len(flows)
    own = connections(flows, numbers["step"], numbers["source"])
    numbers |= {"connection": own, "copy": ranks(own, count)}
    for name in numbers.keys() & MEASURES if numbers["copy"].any() else ():
        largest = np.zeros(count, np.int64)
        np.maximum.at(largest, own, numbers[name])
        numbers[name] = largest[own]
    return replace(flows, numbers=numbers)


def _with_sources(pane: Pane, flows: Flows) -> Flows:
    """With each row's `source` in place of its `part`."""
    numbers, sources = dict(flows.numbers), np.zeros(len(flows), np.int64)
    parts = numbers.pop("part")
    if len(pane.totals) > 1:
        places = {total.source: place for place, total in enumerate(pane.totals)}
        codes, place_of = flows.column(EXPORTER), np.zeros(len(flows.values), np.int64)
        bounds = np.searchsorted(parts, np.arange(len(pane.parts) + 1)).tolist()
        for part, start, stop in zip(pane.parts, bounds, bounds[1:], strict=False):
            names, unnamed = exporter_names(flows, slice(start, stop)), places.get(Source(part.series, ""), 0)
            place_of[list(names)] = [places.get(Source(part.series, name), unnamed) for name in names.values()]
            sources[start:stop] = place_of[codes[start:stop]]
    return replace(flows, numbers=numbers | {"source": sources})


@njit(cache=True, nogil=True)
def _raise_chances(chances: Floats, weights: Floats, steps: Int64s, first: NDArray[np.bool_], room: Floats) -> Floats:
    """To those that share out each step's `room` by weight, where these are higher. Returns each step's weight."""
    sums = np.full(len(room), 1e-9)
    step, run = 0, 0.0  # a sum in a register need not wait for memory
    for row in range(len(steps)):
        if steps[row] != step:
            sums[step] += run
            step, run = steps[row], 0.0
        run += weights[row] * first[row]
    sums[step] += run
    scales = room / sums
    for row in range(len(steps)):
        chances[row] = max(chances[row], weights[row] * scales[steps[row]])
    return sums


def _thinned(flows: Flows, stride: Floats, wanted: Floats) -> tuple[Flows, Floats]:
    numbers, steps = flows.numbers, flows.numbers["step"]
    first = numbers["copy"] == 0 if "copy" in numbers else np.ones(len(flows), np.bool_)
    fits = (np.bincount(steps, first, len(wanted)) if len(wanted) > 1 else np.count_nonzero(first)) <= wanted
    if fits.all():
        return flows, stride
    weights, servers = stride * numbers["flows"] if "flows" in numbers else stride, flows.column(DST_IP)
    chances = fits.astype(np.float64)[steps] if fits.any() else np.zeros(len(flows))
    true = _raise_chances(chances, weights, steps, first, wanted / 1)
    volumes = (stride * numbers[name] for name in MEASURES[1:] if name in numbers)
    for other in (*volumes, stride * (1 / np.maximum(np.bincount(servers, stride), 1e-9)).take(servers)):
        _raise_chances(chances, other, steps, first, wanted / 4)
    connection = numbers["connection"] if "connection" in numbers else np.cumsum(first, dtype=np.int64)
    kept = np.flatnonzero(mixed(connection + len(flows)) < chances)
    chances = np.minimum(chances[kept], 1)
    # The sample's flows add up to the step's true total.
    estimate = np.bincount(steps[kept], weights[kept] * first[kept] / chances, len(wanted))
    scales = np.where(chances < 1, (true / np.maximum(estimate, 1e-9))[steps[kept]], 1)
    return join([flows.take(kept)]), stride[kept] / chances * scales
