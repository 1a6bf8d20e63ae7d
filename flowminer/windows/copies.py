"""Rows with the same addresses, ports and protocol from different sources in one pane are copies of one connection."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.columns import hashes
from flowminer.schema.fields import CONNECTION, DST_IP, DST_PORT, EXPORTER, SRC_IP, SRC_PORT, Field
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable
from flowminer.windows.panes import Pane, part_numbers

CONNECTION_NUMBER = "connection"  # among the numbers of flows whose copies are known


@njit(cache=True, nogil=True)
def ranks(groups: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """How many earlier rows are in each row's group."""
    seen, earlier = np.zeros(count, np.int64), np.empty(len(groups), np.int64)
    for row in range(len(groups)):
        earlier[row] = seen[groups[row]]
        seen[groups[row]] += 1
    return earlier


def connections(flows: Flows, panes: NDArray[np.int64], sources: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each row's connection, numbered in order of appearance. `panes` and `sources` have a number for each row."""
    count = len(flows)
    if not ({SRC_IP, DST_IP, SRC_PORT, DST_PORT} <= set(flows.fields) and count and sources.min() < sources.max()):
        return np.arange(count)
    keys = np.column_stack([hashes(flows, CONNECTION), panes.view(np.uint64), sources.view(np.uint64)])
    # Where a source repeats a connection, its second row is a copy of the others' second rows.
    keys[:, 2] = ranks(KeyTable(count).add(keys).astype(np.int64), count + 1) + 1
    return KeyTable(count).add(keys).astype(np.int64) - 1


def source_numbers(panes: Sequence[Pane], flows: Flows) -> NDArray[np.int64]:
    """For the rows of these panes, a number that differs between sources."""
    _, series = np.unique([part.series for pane in panes for part in pane.parts], return_inverse=True)
    numbers: NDArray[np.int64] = hashes(flows, [EXPORTER]).view(np.int64) + series[part_numbers(panes)]
    return numbers


def counted_once(flows: Flows, fields: Sequence[Field] = ()) -> Flows:
    """The first row of each connection; or the first with each of its values in fields where copies differ."""
    if (own := flows.numbers.get(CONNECTION_NUMBER)) is None:
        return flows
    if not (differing := [field for field in fields if field.per_exporter]):
        return flows.where(np.diff(own, prepend=own[:1] - 1) != 0)
    keys = np.column_stack([hashes(flows, differing), own.view(np.uint64), np.ones(len(own), np.uint64)])
    return flows.where(ranks(KeyTable(len(own)).add(keys).astype(np.int64), len(own) + 1) == 0)
