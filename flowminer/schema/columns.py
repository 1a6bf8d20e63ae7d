"""Counting, joining and sampling flows."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.fields import RTT, Field
from flowminer.schema.flows import Flows
from flowminer.schema.table import KeyTable, row_hashes
from flowminer.schema.values import Texts, Values, no_values, texts_of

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
def _recode(
    codes: NDArray[np.int32], new_code: NDArray[np.int32], out: NDArray[np.int32], places: NDArray[np.intp], start: int
) -> None:
    for field in range(len(codes)):
        old, new = codes[field], out[places[field], start:]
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


def join(parts: Sequence[Flows]) -> Flows:
    """All the rows, with a table that holds each of their values once and no other."""
    used = [np.flatnonzero(sum_by_code(part.codes, None, len(part.values))) for part in parts]
    table = KeyTable(max(map(len, used), default=0))
    new_codes = [np.empty(len(part.values), np.int32) for part in parts]
    for part, in_use, new_code in zip(parts, used, new_codes, strict=True):
        new_code[in_use] = table.add(part.values.take(in_use, axis=0))
    values = table.keys.copy()
    return _stacked(parts, new_codes, values, texts_of(values, *(part.texts for part in parts)))


def concatenate(parts: Sequence[Flows]) -> Flows:
    """All the rows, with their tables end to end. This is quicker than `join`."""
    if len(parts) == 1:
        return parts[0]
    offsets = np.cumsum([0, *(len(part.values) - 1 for part in parts)], dtype=np.int32)
    new_codes = [
        np.arange(len(part.values), dtype=np.int32) + offset for part, offset in zip(parts, offsets, strict=False)
    ]
    for new_code in new_codes:
        new_code[0] = 0
    values = np.concatenate([no_values(), *(part.values[1:] for part in parts)])
    return _stacked(parts, new_codes, values, {key: text for part in parts for key, text in part.texts.items()})


def _stacked(parts: Sequence[Flows], new_codes: Sequence[NDArray[np.int32]], values: Values, texts: Texts) -> Flows:
    fields = tuple(dict.fromkeys(field for part in parts for field in part.fields))
    codes = np.zeros((len(fields), sum(map(len, parts))), np.int32)
    start = 0
    for part, new_code in zip(parts, new_codes, strict=True):
        _recode(part.codes, new_code, codes, np.array([fields.index(field) for field in part.fields], np.intp), start)
        start += len(part)
    times = [part.time for part in parts if part.time is not None]
    names = dict.fromkeys(name for part in parts for name in part.numbers)
    numbers = {name: np.concatenate([part.number(name) for part in parts]) for name in names}
    time = np.concatenate(times) if times and len(times) == len(parts) else None
    return Flows(fields, codes, values, texts, time, numbers)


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
