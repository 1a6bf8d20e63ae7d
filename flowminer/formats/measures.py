"""From a table's cells to each row's time and numbers. A bad cell that is needed sets its row's status."""

from collections.abc import Mapping
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.cells import Cells
from flowminer.formats.choices import Columns
from flowminer.formats.kernels.dates import NO_TIME
from flowminer.formats.kernels.machine import Status
from flowminer.formats.options import ReadOptions
from flowminer.formats.plan import Plan
from flowminer.formats.times import TimeReader
from flowminer.formats.verdicts import BAD_TIME, BAD_WEIGHT, FLOW
from flowminer.formats.zones import Times
from flowminer.schema.fields import EXPORTER
from flowminer.schema.filters import parse_range
from flowminer.schema.flows import DEFAULTS, MEASURES, Flows
from flowminer.schema.numbers import UNIT_EXPONENTS, Notation
from flowminer.schema.times import DAY

Numbers = dict[str, NDArray[np.int64]]
_MAX_WEIGHT = 1e15  # a petabyte; counters that wrapped below zero are far above it
_MAX_RATE = 1 << 31  # exporters write all ones for a rate that they do not know
_MAX_DURATION = 3650 * DAY


def read_times(
    cells: Mapping[int, Cells], status: Status, plan: Plan, reader: TimeReader, all_numbers: bool
) -> tuple[Times, Numbers]:
    """A flow's end; failing that its start, plus its duration where that is known. And the numbers that are times."""
    roles = plan.roles
    days = cells[roles["date"].columns[0]] if "date" in roles else None

    def read(role: str, skip: Status, reader: TimeReader = reader) -> tuple[Times, Times]:
        columns, utc = roles[role].columns, roles[role].unit == "utc"
        times, repeats = reader.read(cells[columns[0]], skip, days, utc)
        for earlier, column in pairwise(columns):
            skip = skip | ~cells[earlier].missing(skip)
            more, more_repeats = reader.read(cells[column], skip, days, utc)
            times, repeats = np.maximum(times, more), repeats + more_repeats
        return times, repeats

    times, repeats = read("end", status) if "end" in roles else (np.full(len(status), NO_TIME), None)
    # An exporter that has no end for a flow writes zero, which its time zone may have shifted.
    ended = status | (times >= DAY)
    if "start" in roles and not ended.all():
        starts, start_repeats = read("start", ended)
        if "duration" in roles and plan.starts_flow:
            starts += _durations(cells, roles["duration"], ended | (starts == NO_TIME))
        np.copyto(times, starts, where=(starts != NO_TIME) & (starts > times))
        repeats = start_repeats if repeats is None else repeats + start_repeats
    if repeats is not None:
        reader.settle(times, repeats)
    status[(times == NO_TIME) & (status == FLOW)] = BAD_TIME
    numbers: Numbers = {}
    began = "began" if "began" in roles else "start" if plan.starts_flow else None
    if all_numbers and began and "end" in roles and "duration" not in roles and roles.keys() & MEASURES[1:]:
        starts, repeats = read(began, status, reader.lenient())
        starts += repeats * (starts + repeats <= times)
        numbers["duration"] = np.where(starts >= DAY, np.clip(times - starts, 0, _MAX_DURATION), 0)
    return times, numbers


def _durations(cells: Mapping[int, Cells], found: Columns, skip: Status) -> NDArray[np.int64]:
    """In milliseconds. One that cannot be read is 0."""
    unit = UNIT_EXPONENTS["ms"]
    notation = Notation(decimal_comma=True, shift=UNIT_EXPONENTS[found.unit or "s"] - unit, unit=unit)
    numbers = cells[found.columns[0]].numbers(skip, notation)
    return np.where((numbers >= 0) & (numbers < _MAX_DURATION), numbers, 0).astype(np.int64)


def read_measures(
    cells: Mapping[int, Cells], status: Status, plan: Plan, flows: Flows, options: ReadOptions, decimal_comma: bool
) -> Numbers:
    """The measures, with bytes and packets multiplied by the sampling rate."""
    notation = Notation(whole=True, decimal_comma=decimal_comma)

    def counts(role: str) -> list[NDArray[np.int64]]:
        # A row is one flow whatever its cell says, but nothing can stand in for a volume that is the weight.
        needed = role == options.weight != "flows"
        columns = plan.roles[role].columns
        return [_counts(cells[column], status, notation, DEFAULTS.get(role, 0), needed) for column in columns]

    wanted = MEASURES if options.all_numbers else (options.weight,)
    numbers: Numbers = {name: reduce(np.add, counts(name)) for name in wanted if name in plan.roles}
    if "flows" in numbers and "flows" in plan.dialect.zero_is_missing:
        numbers["flows"] = numbers["flows"].clip(1)
    if volumes := numbers.keys() - {"flows"}:
        rates = _configured_rates(flows, options.sampling)
        if "sampling_rate" in plan.roles:
            stated, *skipped = counts("sampling_rate")
            if skipped:  # IPFIX: so many packets in a row are taken, and then so many are not
                stated = np.where(skipped[0] > 0, np.rint(1 + skipped[0] / stated.clip(1)).astype(np.int64), stated)
            rates = np.where((stated > 0) & (stated < _MAX_RATE), stated, rates)  # 0 is how exporters state none
        if rates.max(initial=1) > 1:
            for name in volumes:
                numbers[name] = np.where(numbers[name] < _MAX_WEIGHT / rates, numbers[name] * rates, int(_MAX_WEIGHT))
            numbers |= {"sampling": rates} if options.all_numbers else {}
        if options.all_numbers and "duration" in plan.roles:
            numbers["duration"] = _durations(cells, plan.roles["duration"], status)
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


def _counts(cells: Cells, status: Status, notation: Notation, missing: int, needed: bool) -> NDArray[np.int64]:
    """A bad count rejects its row if it is `needed`, and is otherwise taken as missing."""
    numbers = cells.numbers(status, notation)
    if not (valid := (numbers >= 0) & (numbers < _MAX_WEIGHT)).all():
        if needed:
            status[~valid & ~cells.missing(status)] = BAD_WEIGHT
        numbers[~valid] = missing
    return np.rint(numbers).astype(np.int64)
