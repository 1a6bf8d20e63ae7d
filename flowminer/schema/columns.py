"""Counting, joining and sampling flows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable, row_hashes
from flowminer.schema.values import FIELDS, RTT

_UNWEIGHTED = np.empty(0, np.int64)


@njit(cache=True, nogil=True)
def _add_at(sums: NDArray[np.int64], codes: NDArray[np.int32], weights: NDArray[np.int64]) -> None:
    # Code 0 is kept in a register: a column of missing values would wait on one cell of memory.
    missing = 0
    for row in range(len(codes)):
        weight = weights[row] if len(weights) else 1
        if codes[row]:
            sums[np.uint32(codes[row])] += weight
        else:
            missing += weight
    sums[0] += missing


@njit(cache=True, nogil=True)
def _recode(codes: NDArray[np.int32], new_code: NDArray[np.int32], out: NDArray[np.int32], start: int) -> None:
    for field in range(len(codes)):
        old, new = codes[field], out[field, start:]
        for row in range(len(old)):
            new[row] = new_code[np.uint32(old[row])]


def sum_by_code(codes: NDArray[np.int32], weights: NDArray[np.int64] | None, size: int) -> NDArray[np.int64]:
    """Like `np.bincount`, but exact for any weights, and over every line of a matrix."""
    sums = np.zeros(size, np.int64)
    if weights is None:
        _add_at(sums, codes.reshape(-1), _UNWEIGHTED)
    else:
        for line in np.atleast_2d(codes):
            _add_at(sums, line, weights)
    return sums


def recode(codes: NDArray[np.int32], new_code: NDArray[np.int32]) -> NDArray[np.int32]:
    """`new_code[codes]` for a matrix, without numpy's widening of the indexes."""
    out = np.empty(codes.shape, np.int32)
    _recode(codes, new_code, out, 0)
    return out


def join(parts: Sequence[Flows]) -> Flows:
    """All the rows, with a table that holds each of their values once and no other."""
    used = [np.flatnonzero(sum_by_code(part.codes, None, len(part.values))) for part in parts]
    table = KeyTable(max(map(len, used), default=0))
    codes = np.empty((len(FIELDS), sum(map(len, parts))), np.int32)
    start = 0
    for part, in_use in zip(parts, used, strict=True):
        new_code = np.empty(len(part.values), np.int32)
        new_code[in_use] = table.add(part.values.take(in_use, axis=0))
        _recode(part.codes, new_code, codes, start)
        start += len(part)
    times, weights = [part.time for part in parts], [part.weight for part in parts]
    return Flows(codes, table.keys.copy(), _joined(times), _joined(weights))


def _joined(columns: Sequence[NDArray[np.int64] | None]) -> NDArray[np.int64] | None:
    present = [column for column in columns if column is not None]
    return np.concatenate(present) if present and len(present) == len(columns) else None


def evenly(rows: int, wanted: int) -> NDArray[np.intp]:
    """Positions of at most `wanted` of so many rows, evenly spread."""
    return np.arange(rows) if wanted >= rows else (np.arange(wanted) * rows + rows // 2) // max(wanted, 1)


def sample(flows: Flows, wanted: int) -> Flows:
    """A fair sample that depends on which rows there are and not on their order.

    It is in the order of the rows' hashes, so an even spread of it is a fair sample too.
    """
    seeds = np.zeros(len(flows), np.uint64) if flows.time is None else flows.time.view(np.uint64)
    by_hash = np.argsort(row_hashes(flows.codes, flows.values, seeds))
    return flows.take(by_hash[evenly(len(flows), wanted)])


def lowest_hashes(flows: Flows, wanted: int) -> Flows:
    """The distinct rows of the lowest hashes, each weighed by its copies. Such samples can be merged."""
    hashes = row_hashes(flows.codes, flows.values, np.zeros(len(flows), np.uint64))
    _, firsts, distinct = np.unique(hashes, return_index=True, return_inverse=True)
    copies = sum_by_code(distinct.astype(np.int32), flows.weight, len(firsts))
    return join([replace(flows.take(firsts[:wanted]), weight=copies[:wanted])])


def rtts(flows: Flows) -> NDArray[np.float64]:
    """Each row's rtt, or NaN."""
    codes = flows.codes[RTT]
    return np.where(codes != 0, flows.values[:, 2][codes].view(np.float64), np.nan)
