"""From a table's cells to the codes and values of the fields."""

import re
import secrets
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.kernels.cells import intern, keep_last_of_lists, recode
from flowminer.formats.kernels.decimals import Notation, parse_numbers
from flowminer.formats.kernels.machine import Spans, Status, Text, padded
from flowminer.formats.layout import JSON
from flowminer.formats.plan import Columns, Plan
from flowminer.formats.table import Table
from flowminer.formats.typed import missing_cells, parse_cells, parse_texts, port_values, rtt_values, rtt_verdicts
from flowminer.formats.verdicts import BAD_PORT, BAD_RTT
from flowminer.schema.fields import DST_PORT, KNOWN, PROTO, RTT, Field, Type
from flowminer.schema.flows import Flows
from flowminer.schema.parsing import UNIT_EXPONENTS, parse_value
from flowminer.schema.values import Values, no_values

_SEED = secrets.randbits(62)  # senders choose their addresses, and must not be able to choose ones that collide
_TYPE_AND_CODE = re.compile(rb"(\d{1,3})\.(\d{1,3})")


def distinct_cells(text: Text, spans: Spans, skip: Status, codes: NDArray[np.int32]) -> Spans:
    return intern(text, spans, skip, codes, _SEED)


def has_decimal_comma(delimiter: str) -> bool:
    return delimiter not in (",", JSON)


class FieldReader:
    """Reads each distinct cell once. A bad cell sets its row's status in the table."""

    def __init__(self, table: Table, plan: Plan, delimiter: str) -> None:
        self._table, self._plan = table, plan
        self._is_json, self._decimal_comma = delimiter == JSON, has_decimal_comma(delimiter)
        self._parts: list[Values] = [no_values()]
        self._texts: dict[str, str] = {}
        self._size = 1

    def read(self, wanted: Collection[Field]) -> Flows:
        table, plan = self._table, self._plan
        fields = tuple(field for field in plan.fields if field in wanted)
        codes = np.empty((len(fields), len(table.status)), np.int32)
        lines = dict(zip(fields, codes, strict=True))
        dotted = plan.dialect.dotted_icmp and PROTO in fields
        # The port goes last where the protocol decides what it means.
        for field in sorted(fields, key=lambda field: dotted and field == DST_PORT):
            source = plan.fields[field]
            if source.summed:
                self._read_rtt_sum(source, lines[field])
            elif field == DST_PORT and dotted:
                self._read_icmp_ports(source, lines[PROTO], lines[field])
            else:
                self._read_first(field, source, table.status, lines[field])
        return Flows(fields, codes, np.concatenate(self._parts), self._texts)

    def _notation(self, field: Field, source: Columns) -> Notation:
        if field != RTT:
            return Notation(whole=True, decimal_comma=self._decimal_comma)
        unit = UNIT_EXPONENTS[self._plan.rtt_unit or "ms"]
        shift = UNIT_EXPONENTS[source.unit] - unit if source.unit else 0
        return Notation(decimal_comma=self._decimal_comma, shift=shift, unit=unit)

    def _add(self, field: Field, values: Values, verdicts: Status, codes: NDArray[np.int32]) -> None:
        """Turns codes into `values` into codes into the whole table of values."""
        kept = values[:, 0] != 0
        if field.name in self._plan.dialect.zero_is_missing:
            kept &= (values[:, 1] | values[:, 2]) != 0
        meanings = np.arange(self._size, self._size + len(values), dtype=np.int32)
        if not kept.all():
            meanings = np.where(kept, kept.cumsum(dtype=np.int32) + (self._size - 1), -verdicts.astype(np.int32))
            values = values.compress(kept, axis=0)
        recode(codes, meanings, self._table.status)
        self._parts.append(values)
        self._size += len(values)

    def _read_column(self, field: Field, source: Columns, column: int, skip: Status, codes: NDArray[np.int32]) -> None:
        text = self._table.text
        cells = distinct_cells(text, self._table.cells[column], skip, codes)
        if self._plan.dialect.lists and field in KNOWN and field != RTT:
            keep_last_of_lists(text, cells)
        if field.type in (Type.TEXT, Type.FLAGS):
            values, texts = parse_texts(field, text, cells, self._is_json)
            self._texts |= texts
            self._add(field, values, np.zeros(len(values), np.uint8), codes)
        else:
            self._add(field, *parse_cells(field, text, cells, self._notation(field, source)), codes)

    def _read_first(self, field: Field, source: Columns, skip: Status, codes: NDArray[np.int32]) -> None:
        """Exporters with a column for each IP version fill the other with nothing, or with zeros."""
        self._read_column(field, source, source.columns[0], skip, codes)
        for column in source.columns[1:]:
            other = np.empty_like(codes)
            self._read_column(field, source, column, skip | self._nonzero()[codes], other)
            np.copyto(codes, other, where=(codes == 0) | self._nonzero()[other])

    def _nonzero(self) -> NDArray[np.bool_]:
        return np.concatenate([(part[:, 1] | part[:, 2]) != 0 for part in self._parts])

    def _read_rtt_sum(self, source: Columns, codes: NDArray[np.int32]) -> None:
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

    def _read_icmp_ports(self, source: Columns, protocols: NDArray[np.int32], codes: NDArray[np.int32]) -> None:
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
