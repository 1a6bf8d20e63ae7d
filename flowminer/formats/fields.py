"""From a table's cells to the codes and values of the fields."""

import re
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.cells import Cells
from flowminer.formats.choices import Columns
from flowminer.formats.hints import lookalikes
from flowminer.formats.kernels.cells import recode
from flowminer.formats.kernels.machine import Status
from flowminer.formats.layers import one_packet
from flowminer.formats.plan import Plan
from flowminer.formats.typed import parse_cells, parse_rare, parse_texts, port_values, rtt_values, rtt_verdicts
from flowminer.formats.verdicts import BAD_PORT, BAD_RTT
from flowminer.schema.fields import DST_PORT, PROTO, RTT, Field, Type
from flowminer.schema.flows import Flows
from flowminer.schema.numbers import UNIT_EXPONENTS, Notation
from flowminer.schema.table import distinct_numbers
from flowminer.schema.values import Values, no_values, text_values

_TYPE_AND_CODE = re.compile(r"(\d{1,3})\.(\d{1,3})", re.ASCII)


class FieldReader:
    """Reads each distinct cell once. A bad cell sets its row's status."""

    def __init__(self, cells: Mapping[int, Cells], status: Status, plan: Plan, decimal_comma: bool) -> None:
        self._cells = one_packet(cells, status, plan) if plan.dialect.lists else cells
        self._status, self._plan, self._decimal_comma = status, plan, decimal_comma
        self._parts: list[Values] = [no_values()]
        self._texts: dict[str, str] = {}
        self._size = 1
        self.warnings: list[str] = []
        self._protocols = no_values()  # they are read first, so they start the table of values

    def read(self, wanted: Collection[Field]) -> Flows:
        plan = self._plan
        fields = tuple(field for field in plan.fields if field in wanted)
        codes = np.empty((len(fields), len(self._status)), np.int32)
        lines = dict(zip(fields, codes, strict=True))
        portless = None
        for field in sorted(fields, key=lambda field: field != PROTO):  # the protocol decides what a port means
            source, skip = plan.fields[field], self._status
            if portless is not None and field.type in (Type.PORT, Type.FLAGS):
                skip = skip | portless
            if source.labels:
                self._read_labels(field, source, lines[field])
            elif source.summed:
                self._read_rtt_sum(source, lines[field])
            elif field == DST_PORT and plan.dialect.dotted_icmp and PROTO in fields:
                self._read_icmp_ports(source, skip, lines[PROTO], lines[field])
            else:
                self._read_first(field, source, skip, lines[field])
            if field == PROTO:
                self._protocols = np.concatenate(self._parts)
                if (named := self._are_protocols(plan.dialect.portless)).any():
                    portless = named[lines[PROTO]]
        return Flows(fields, codes, np.concatenate(self._parts), self._texts)

    def _are_protocols(self, names: str) -> NDArray[np.bool_]:
        """For each code of a protocol."""
        return np.asarray((self._protocols[:, None] == text_values(PROTO, names.split())[0]).all(axis=2).any(axis=1))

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
        if field in self._plan.guessed:
            verdicts = np.zeros_like(verdicts)
        meanings = np.arange(self._size, self._size + len(values), dtype=np.int32)
        if not kept.all():
            meanings = np.where(kept, kept.cumsum(dtype=np.int32) + (self._size - 1), -verdicts.astype(np.int32))
            values = values.compress(kept, axis=0)
        recode(codes, meanings, self._status)
        self._parts.append(values)
        self._size += len(values)

    def _read_column(self, field: Field, source: Columns, column: int, skip: Status, codes: NDArray[np.int32]) -> None:
        cells = self._cells[column].distinct(skip, codes)
        if field.type in (Type.TEXT, Type.FLAGS):
            texts = cells.written().strings()
            if rewrite := self._plan.dialect.rewrites.get(field.name):
                texts = [re.sub(*rewrite, text) for text in texts]
            self._add_texts(field, texts, codes)
        else:
            values, verdicts = parse_cells(field, cells, self._notation(field, source))
            unset = len(source.columns) > 1 or field.name in self._plan.dialect.zero_is_missing
            self._texts |= parse_rare(field, cells, values, verdicts, unset)
            self._add(field, values, verdicts, codes)

    def _add_texts(self, field: Field, texts: list[str], codes: NDArray[np.int32]) -> None:
        values, long_texts = parse_texts(field, texts)
        self._texts |= long_texts
        self.warnings += lookalikes(field, texts)
        self._add(field, values, np.zeros(len(values), np.uint8), codes)

    def _read_labels(self, field: Field, source: Columns, codes: NDArray[np.int32]) -> None:
        """For exporters that say a thing by which keys a record has."""
        bits = np.zeros(len(codes), np.int64)
        for place, column in enumerate(source.columns):
            bits[~self._cells[column].missing(self._status)] |= 1 << place
        found = bits[distinct_numbers(bits, self._status, codes)].tolist()
        labels = ([label for place, label in enumerate(source.labels) if each >> place & 1] for each in found)
        self._add_texts(field, ["+".join(each if source.summed else each[:1]) for each in labels], codes)

    def _read_first(self, field: Field, source: Columns, skip: Status, codes: NDArray[np.int32]) -> None:
        """Exporters with a column for each IP version fill the other with nothing, or with zeros."""
        self._read_column(field, source, source.columns[0], skip, codes)
        for column in source.columns[1:]:
            other = np.empty_like(codes)
            self._read_column(field, source, column, skip | self._nonzero(field)[codes], other)
            np.copyto(codes, other, where=(codes == 0) | self._nonzero(field)[other])

    def _nonzero(self, field: Field) -> NDArray[np.bool_]:
        zero = text_values(field, ["0"])[0][0, 1] if field.type is Type.TEXT else np.uint64(0)
        found = np.concatenate([(part[:, 1] != zero) | (part[:, 2] != 0) for part in self._parts])
        found[0] = False
        return found

    def _read_rtt_sum(self, source: Columns, codes: NDArray[np.int32]) -> None:
        status = self._status
        notation = self._notation(RTT, source)
        total, measured = np.zeros(len(status)), np.zeros(len(status), np.bool_)
        for column in source.columns:
            numbers = self._cells[column].numbers(status, notation)
            valid = numbers >= 0
            bad = ~valid & ~self._cells[column].missing(status)
            status[bad] = rtt_verdicts(numbers[bad], notation)
            total += np.where(valid, np.minimum(numbers, 1e20), 0)
            measured |= valid
        total = total.round(9)  # so that 0.1 + 0.2 is 0.3
        values = rtt_values(total[distinct_numbers(total, status | ~measured, codes)])
        self._add(RTT, values, (values[:, 0] == 0) * np.uint8(BAD_RTT), codes)

    def _read_icmp_ports(
        self, source: Columns, skip: Status, protocols: NDArray[np.int32], codes: NDArray[np.int32]
    ) -> None:
        """Reads type.code as type x 256 + code, which is what NetFlow carries and older versions print."""
        is_icmp = self._are_protocols("icmp ipv6-icmp")[protocols]
        self._read_first(DST_PORT, source, skip | is_icmp, codes)
        if is_icmp.any():
            other = np.empty_like(codes)
            cells = self._cells[source.columns[0]].distinct(skip | ~is_icmp, other)
            ports, verdicts = parse_cells(DST_PORT, cells, self._notation(DST_PORT, source))
            for row, cell in enumerate(cells.written().strings()):
                if (dotted := _TYPE_AND_CODE.fullmatch(cell)) and int(dotted[1]) < 256:
                    ports[row] = port_values(DST_PORT, np.array([int(dotted[1]) * 256.0 + int(dotted[2])]))
                    verdicts[row] = BAD_PORT
            self._add(DST_PORT, ports, verdicts, other)
            codes += other
