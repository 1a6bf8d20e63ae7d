"""From a table's cells to each row's time and numbers. A bad cell that is needed sets its row's status."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.kernels.dates import DAY
from flowminer.formats.kernels.decimals import Notation, parse_numbers
from flowminer.formats.kernels.machine import Status
from flowminer.formats.options import ReadOptions
from flowminer.formats.plan import Columns, Plan
from flowminer.formats.table import Table
from flowminer.formats.times import NO_TIME, TimeReader
from flowminer.formats.typed import missing_cells
from flowminer.formats.verdicts import BAD_TIME, BAD_WEIGHT, FLOW
from flowminer.schema.fields import EXPORTER
from flowminer.schema.filters import parse_range
from flowminer.schema.flows import DEFAULTS, MEASURES, Flows
from flowminer.schema.parsing import UNIT_EXPONENTS

Numbers = dict[str, NDArray[np.int64]]
_MAX_WEIGHT = 1e15  # a petabyte; counters that wrapped below zero are far above it
_MAX_DURATION = 3650 * DAY


def read_times(table: Table, plan: Plan, reader: TimeReader, all_numbers: bool) -> tuple[NDArray[np.int64], Numbers]:
    """A flow's end; failing that its start, plus its duration where that is known. And the numbers that are times."""
    roles, status = plan.roles, table.status
    days = table.cells[roles["date"].columns[0]] if "date" in roles else None

    def read(role: str, skip: Status) -> NDArray[np.int64]:
        found = roles[role]
        return reader.read(table.text, table.cells[found.columns[0]], skip, days, utc=found.unit == "utc")

    times = read("end", status) if "end" in roles else np.full(len(status), NO_TIME)
    # An exporter that has no end for a flow writes zero, which its time zone may have shifted.
    ended = status | (times >= DAY)
    if "start" in roles and not ended.all():
        starts = read("start", ended)
        if "duration" in roles and plan.starts_flow:
            starts += read_durations(table, roles["duration"], ended | (starts == NO_TIME))
        np.copyto(times, starts, where=(starts != NO_TIME) & (starts > times))
    status[(times == NO_TIME) & (status == FLOW)] = BAD_TIME
    numbers: Numbers = {}
    began = "began" if "began" in roles else "start" if plan.starts_flow else None
    if all_numbers and began and "end" in roles and "duration" not in roles and roles.keys() & MEASURES[1:]:
        starts = read(began, status)
        numbers["duration"] = np.where(starts >= DAY, np.clip(times - starts, 0, _MAX_DURATION), 0)
    return times, numbers


def read_durations(table: Table, found: Columns, skip: Status) -> NDArray[np.int64]:
    """In milliseconds. One that cannot be read is 0."""
    unit = UNIT_EXPONENTS["ms"]
    notation = Notation(decimal_comma=True, shift=UNIT_EXPONENTS[found.unit or "s"] - unit, unit=unit)
    numbers = parse_numbers(table.text, table.cells[found.columns[0]], skip, notation)
    return np.where((numbers >= 0) & (numbers < _MAX_DURATION), numbers, 0).astype(np.int64)


def read_measures(table: Table, plan: Plan, flows: Flows, options: ReadOptions, decimal_comma: bool) -> Numbers:
    """The measures, with bytes and packets multiplied by the sampling rate."""

    def read(role: str, needed: bool) -> NDArray[np.int64]:
        return _counts(table, plan.roles[role], DEFAULTS.get(role, 0), needed, decimal_comma)

    wanted = MEASURES if options.all_numbers else (options.weight,)
    numbers: Numbers = {name: read(name, name == options.weight) for name in wanted if name in plan.roles}
    if volumes := numbers.keys() - {"flows"}:
        rates = _configured_rates(flows, options.sampling)
        if "sampling_rate" in plan.roles:  # 0 is how exporters state no rate
            rates = np.where((stated := read("sampling_rate", options.weight in volumes)) > 0, stated, rates)
        if rates.max(initial=1) > 1:
            for name in volumes:
                possible = numbers[name] < _MAX_WEIGHT / rates
                table.status[~possible & (name == options.weight)] = BAD_WEIGHT
                numbers[name] *= rates * possible
            numbers |= {"sampling": rates} if options.all_numbers else {}
        if options.all_numbers and "duration" in plan.roles:
            numbers["duration"] = read_durations(table, plan.roles["duration"], table.status)
    return numbers


def _configured_rates(flows: Flows, sampling: int | Mapping[str, int]) -> NDArray[np.int64]:
    if isinstance(sampling, int):
        return np.full(len(flows), sampling)
    exporters, rows = np.unique(flows.column(EXPORTER), return_inverse=True)
    rates = np.ones(len(exporters), np.int64)
    networks = [(parse_range(EXPORTER, address), rate) for address, rate in sampling.items()]
    for network, rate in sorted(networks, key=lambda entry: entry[0].first - entry[0].last):  # the narrowest last
        rates[network.mask(flows.values[exporters])] = rate
    return rates[rows]


def _counts(table: Table, found: Columns, missing: int, needed: bool, decimal_comma: bool) -> NDArray[np.int64]:
    """A bad count rejects its row if it is `needed`, and is otherwise taken as missing."""
    counts = np.zeros(len(table.status), np.int64)
    for column in found.columns:
        spans = table.cells[column]
        numbers = parse_numbers(table.text, spans, table.status, Notation(whole=True, decimal_comma=decimal_comma))
        if not (valid := (numbers >= 0) & (numbers < _MAX_WEIGHT)).all():
            if needed:
                table.status[~valid & ~missing_cells(table.text, spans, table.status)] = BAD_WEIGHT
            numbers[~valid] = missing
        counts += np.rint(numbers).astype(np.int64)
    return counts
