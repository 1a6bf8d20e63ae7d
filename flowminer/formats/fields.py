"""From a table's cells to the codes and values of the fields."""

import re
import secrets

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.kernels.cells import intern, keep_last_of_lists, recode
from flowminer.formats.kernels.decimals import UNIT_EXPONENTS, Notation, parse_numbers
from flowminer.formats.kernels.machine import Spans, Status, Text, padded
from flowminer.formats.plan import Plan, Source
from flowminer.formats.table import Table
from flowminer.formats.text import parse_value
from flowminer.formats.typed import missing_cells, parse_cells, port_values, rtt_values, rtt_verdicts
from flowminer.formats.verdicts import BAD_PORT, BAD_RTT
from flowminer.schema.values import DST_PORT, FIELDS, PROTO, RTT, Values

_SEED = secrets.randbits(62)  # senders choose their addresses, and must not be able to choose ones that collide
_TYPE_AND_CODE = re.compile(rb"(\d{1,3})\.(\d{1,3})")


def distinct_cells(text: Text, spans: Spans, skip: Status, codes: NDArray[np.int32]) -> Spans:
    return intern(text, spans, skip, codes, _SEED)


class FieldReader:
    """Reads each distinct cell once. A bad cell sets its row's status in the table."""

    def __init__(self, table: Table, plan: Plan, decimal_comma: bool) -> None:
        self._table, self._plan, self._decimal_comma = table, plan, decimal_comma
        self._parts: list[Values] = [np.zeros((1, 3), np.uint64)]
        self._size = 1

    def read(self) -> tuple[NDArray[np.int32], Values]:
        table, plan = self._table, self._plan
        codes = np.empty((len(FIELDS), len(table.status)), np.int32)
        # The port goes last where the protocol decides what it means.
        for field in sorted(range(len(FIELDS)), key=lambda field: plan.dialect.dotted_icmp and field == DST_PORT):
            source = plan.sources.get(FIELDS[field])
            if source is None:
                codes[field] = 0
            elif source.summed:
                self._read_rtt_sum(source, codes[field])
            elif field == DST_PORT and plan.dialect.dotted_icmp:
                self._read_icmp_ports(source, codes[PROTO], codes[field])
            else:
                self._read_first(field, source, table.status, codes[field])
        return codes, np.concatenate(self._parts)

    def _notation(self, field: int, source: Source) -> Notation:
        if field != RTT:
            return Notation(whole=True, decimal_comma=self._decimal_comma)
        unit = UNIT_EXPONENTS[self._plan.rtt_unit or "ms"]
        shift = UNIT_EXPONENTS[source.unit] - unit if source.unit else 0
        return Notation(decimal_comma=self._decimal_comma, shift=shift, unit=unit)

    def _add(self, field: int, values: Values, verdicts: Status, codes: NDArray[np.int32]) -> None:
        """Turns codes into `values` into codes into the whole table of values."""
        kept = values[:, 0] != 0
        if FIELDS[field] in self._plan.dialect.zero_is_missing:
            kept &= (values[:, 1] | values[:, 2]) != 0
        meanings = np.arange(self._size, self._size + len(values), dtype=np.int32)
        if not kept.all():
            meanings = np.where(kept, kept.cumsum(dtype=np.int32) + (self._size - 1), -verdicts.astype(np.int32))
            values = values.compress(kept, axis=0)
        recode(codes, meanings, self._table.status)
        self._parts.append(values)
        self._size += len(values)

    def _read_column(self, field: int, source: Source, column: int, skip: Status, codes: NDArray[np.int32]) -> None:
        text = self._table.text
        cells = distinct_cells(text, self._table.cells[column], skip, codes)
        if self._plan.dialect.lists and field != RTT:
            keep_last_of_lists(text, cells)
        self._add(field, *parse_cells(field, text, cells, self._notation(field, source)), codes)

    def _read_first(self, field: int, source: Source, skip: Status, codes: NDArray[np.int32]) -> None:
        """Exporters with a column for each IP version fill the other with nothing, or with zeros."""
        self._read_column(field, source, source.columns[0], skip, codes)
        for column in source.columns[1:]:
            other = np.empty_like(codes)
            self._read_column(field, source, column, skip | self._nonzero()[codes], other)
            np.copyto(codes, other, where=(codes == 0) | self._nonzero()[other])

    def _nonzero(self) -> NDArray[np.bool_]:
        return np.concatenate([(part[:, 1] | part[:, 2]) != 0 for part in self._parts])

    def _read_rtt_sum(self, source: Source, codes: NDArray[np.int32]) -> None:
        text, status = self._table.text, self._table.status
        notation = self._notation(RTT, source)
        total, measured = np.zeros(len(status)), np.zeros(len(status), np.bool_)
        for column in source.columns:
            numbers = parse_numbers(text, self._table.cells[column], status, notation)
            valid = numbers >= 0
            bad = ~valid & ~missing_cells(text, self._table.cells[column], status)
            status[bad] = rtt_verdicts(numbers[bad], notation)
            total += np.where(valid, np.minimum(numbers, 1e20), 0)
            measured |= valid
        total = total.round(9)  # so that 0.1 + 0.2 is 0.3
        edges = np.arange(len(total) + 1, dtype=np.uint32) * np.uint32(total.itemsize)
        spans = np.column_stack([edges[:-1], edges[1:]])
        firsts = distinct_cells(padded(total.tobytes()), spans, status | ~measured, codes)[:, 0] // total.itemsize
        values = rtt_values(total[firsts])
        self._add(RTT, values, (values[:, 0] == 0) * np.uint8(BAD_RTT), codes)

    def _read_icmp_ports(self, source: Source, protocols: NDArray[np.int32], codes: NDArray[np.int32]) -> None:
        """Reads type.code as type x 256 + code, which is what NetFlow carries and older versions print."""
        text, status, spans = self._table.text, self._table.status, self._table.cells[source.columns[0]]
        values = np.concatenate(self._parts)
        names = [np.array(parse_value(PROTO, name), np.uint64) for name in ("icmp", "ipv6-icmp")]
        is_icmp = np.logical_or(*((values[:, 1] == name[1]) & (values[:, 2] == name[2]) for name in names))[protocols]
        self._read_first(DST_PORT, source, status | is_icmp, codes)
        if is_icmp.any():
            other = np.empty_like(codes)
            cells = distinct_cells(text, spans, status | ~is_icmp, other)
            ports, verdicts = parse_cells(DST_PORT, text, cells, self._notation(DST_PORT, source))
            for row, (start, end) in enumerate(cells.tolist()):
                if (dotted := _TYPE_AND_CODE.fullmatch(text[start:end].tobytes())) and int(dotted[1]) < 256:
                    ports[row] = port_values(DST_PORT, np.array([int(dotted[1]) * 256.0 + int(dotted[2])]))
                    verdicts[row] = BAD_PORT
            self._add(DST_PORT, ports, verdicts, other)
            codes += other
