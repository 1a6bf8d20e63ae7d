"""From a table's cells to each row's time and weight. A bad cell sets its row's status in the table."""

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.kernels.dates import DAY
from flowminer.formats.kernels.decimals import UNIT_EXPONENTS, Notation, parse_numbers
from flowminer.formats.plan import Plan, Source
from flowminer.formats.table import Table
from flowminer.formats.times import NO_TIME, TimeReader
from flowminer.formats.typed import missing_cells
from flowminer.formats.verdicts import BAD_TIME, BAD_WEIGHT, FLOW

_MAX_WEIGHT = 1e15  # a petabyte; counters that wrapped below zero are far above it
_MAX_DURATION = 3650 * DAY


def read_times(table: Table, plan: Plan, reader: TimeReader) -> NDArray[np.int64]:
    """A flow's end; failing that its start, plus its duration where that is known."""
    sources, status = plan.sources, table.status
    days = table.cells[sources["date"].columns[0]] if "date" in sources else None

    def read(source: Source, skip: NDArray[np.uint8]) -> NDArray[np.int64]:
        return reader.read(table.text, table.cells[source.columns[0]], skip, days, utc=source.unit == "utc")

    times = read(sources["end"], status) if "end" in sources else np.full(len(status), NO_TIME)
    # An exporter that has no end for a flow writes zero, which its time zone may have shifted.
    ended = status | (times >= DAY)
    if "start" in sources and not ended.all():
        starts = read(sources["start"], ended)
        if "duration" in sources:
            starts += _durations(table, sources["duration"], ended | (starts == NO_TIME))
        np.copyto(times, starts, where=(starts != NO_TIME) & (starts > times))
    status[(times == NO_TIME) & (status == FLOW)] = BAD_TIME
    return times


def _durations(table: Table, source: Source, skip: NDArray[np.uint8]) -> NDArray[np.int64]:
    """In milliseconds. A flow whose duration cannot be read still has its start."""
    unit = UNIT_EXPONENTS["ms"]
    notation = Notation(decimal_comma=True, shift=UNIT_EXPONENTS[source.unit or "s"] - unit, unit=unit)
    numbers = parse_numbers(table.text, table.cells[source.columns[0]], skip, notation)
    return np.where((numbers >= 0) & (numbers < _MAX_DURATION), numbers, 0).astype(np.int64)


def read_weights(table: Table, source: Source, decimal_comma: bool) -> NDArray[np.int64]:
    """A missing count weighs nothing."""
    weights = np.zeros(len(table.status), np.int64)
    for column in source.columns:
        spans = table.cells[column]
        numbers = parse_numbers(table.text, spans, table.status, Notation(whole=True, decimal_comma=decimal_comma))
        valid = (numbers >= 0) & (numbers < _MAX_WEIGHT)
        table.status[~valid & ~missing_cells(table.text, spans, table.status)] = BAD_WEIGHT
        weights += np.rint(np.where(valid, numbers, 0)).astype(np.int64)
    return weights
