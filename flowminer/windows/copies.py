"""Rows with the same addresses, ports and protocol from different sources in one pane are copies of one connection."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.columns import hashes
from flowminer.schema.fields import CONNECTION, DST_IP, DST_PORT, SRC_IP, SRC_PORT
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable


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
    table = KeyTable(count)
    keys[:, 2] = ranks(table.add(keys).astype(np.int64), len(table)) + 1
    return KeyTable(count).add(keys).astype(np.int64) - 1
