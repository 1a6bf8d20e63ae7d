"""Counting, joining and sampling flows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.fields import RTT, Field
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable, row_hashes
from flowminer.schema.values import Values, texts_of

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
def _renumber(
    codes: NDArray[np.int32], start: int, stop: int, table: Values, new_code: NDArray[np.int32]
) -> tuple[NDArray[np.int32], Values]:
    """Some rows, with a table that has only their values. `new_code` is all -1, before and after."""
    own = np.empty((len(codes), stop - start), np.int32)
    used, size = np.zeros(min(len(table), own.size + 1), np.uint32), 1
    new_code[0] = 0
    for field in range(len(codes)):
        old, new = codes[field, start:stop], own[field]
        for row in range(len(old)):
            code = np.uint32(old[row])
            if new_code[code] < 0:
                new_code[code], used[np.uint64(size)] = size, code
                size += 1
            new[row] = new_code[code]
    values = np.empty((size, 3), np.uint64)
    for place in range(size):
        code = used[place]
        values[place, 0], values[place, 1], values[place, 2] = table[code, 0], table[code, 1], table[code, 2]
        new_code[code] = -1
    return own, values


@njit(cache=True, nogil=True)
def _shift(codes: NDArray[np.int32], sizes: NDArray[np.int64]) -> None:
    """`sizes` has the rows and the values of each part. Their tables are put end to end, with one missing value."""
    start = offset = 0
    for part in range(len(sizes) // 2):
        for field in range(len(codes)):
            line = codes[field, start : start + sizes[2 * part]]
            for row in range(len(line)):
                line[row] += np.int32(offset) * (line[row] != 0)
        start, offset = start + sizes[2 * part], offset + sizes[2 * part + 1] - 1


def sum_by_code(codes: NDArray[np.int32], weights: NDArray[np.int64] | None, size: int) -> NDArray[np.int64]:
    """Like `np.bincount`, but exact for any weights, and over every line of a matrix."""
    sums = np.zeros(size, np.int64)
    if weights is None:
        _add_at(sums, codes.reshape(-1), _UNWEIGHTED)
    else:
        for line in np.atleast_2d(codes):
            _add_at(sums, line, weights)
    return sums


def join(parts: Sequence[Flows]) -> Flows:
    """All the rows, with a table that holds each of their values once and no other."""
    flows = next(split(concatenate(parts), [0]))
    table = KeyTable(len(flows.values))
    same = table.add(flows.values)
    return flows if len(table) == len(same) else replace(flows, codes=same.take(flows.codes), values=table.keys.copy())


def split(flows: Flows, starts: Sequence[int]) -> Iterator[Flows]:
    """The rows from each start to the next, with a table that holds only their values."""
    scratch = np.full(len(flows.values), -1, np.int32)
    for start, stop in pairwise([*starts, len(flows)]):
        codes, values = _renumber(flows.codes, start, stop, flows.values, scratch)
        # Copies, so that a few rows do not keep all the others in memory.
        time = None if flows.time is None else flows.time[start:stop].copy()
        numbers = {name: column[start:stop].copy() for name, column in flows.numbers.items()}
        yield Flows(flows.fields, codes, values, texts_of(values, flows.texts), time, numbers)


def concatenate(parts: Sequence[Flows]) -> Flows:
    """All the rows, with their tables end to end. This is quicker than `join`."""
    if len(parts) <= 1:
        return parts[0] if parts else Flows.empty()
    fields = parts[0].fields
    if any(part.fields != fields for part in parts):
        fields = tuple(dict.fromkeys(field for part in parts for field in part.fields))
    codes = np.ascontiguousarray(np.concatenate([part.columns(fields) for part in parts], axis=1))
    _shift(codes, np.array([size for part in parts for size in (len(part), len(part.values))], np.int64))
    values = np.concatenate([parts[0].values, *[part.values[1:] for part in parts[1:]]])
    texts = {key: text for part in parts for key, text in part.texts.items()}
    times = [part.time for part in parts if part.time is not None]
    names = {name: None for part in parts for name in part.numbers}
    numbers = {name: np.concatenate([part.number(name) for part in parts]) for name in names}
    return Flows(fields, codes, values, texts, np.concatenate(times) if len(times) == len(parts) else None, numbers)


def evenly(rows: int, wanted: int) -> NDArray[np.intp]:
    """Positions of at most `wanted` of so many rows, evenly spread."""
    return np.arange(rows) if wanted >= rows else (np.arange(wanted) * rows + rows // 2) // max(wanted, 1)


def hashes(flows: Flows, fields: Sequence[Field] | None = None) -> NDArray[np.uint64]:
    """Of each row's values in these fields, or of all its values and its time. The same in every process."""
    timed = fields is None and flows.time is not None
    seeds = flows.time.view(np.uint64) if timed and flows.time is not None else np.zeros(len(flows), np.uint64)
    places = [place for place, field in enumerate(flows.fields) if fields is None or field in fields]
    return row_hashes(flows.codes, np.array(places, np.intp), flows.values, seeds)


def sample(flows: Flows, wanted: int) -> Flows:
    """A fair sample of rows that depends on which there are and not on their order."""
    return flows if wanted >= len(flows) else flows.take(np.argsort(hashes(flows))[evenly(len(flows), wanted)])


def rtts(flows: Flows) -> NDArray[np.float64]:
    """Each row's rtt, or NaN."""
    codes = flows.column(RTT)
    return np.where(codes != 0, flows.values[:, 2][codes].view(np.float64), np.nan)
