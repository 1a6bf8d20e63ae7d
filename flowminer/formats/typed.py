"""From cells to the values of a field."""

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.kernels.addresses import parse_addresses
from flowminer.formats.kernels.cells import mark_missing, spell_words
from flowminer.formats.kernels.decimals import AMBIGUOUS, Notation, parse_numbers
from flowminer.formats.kernels.machine import Spans, Status, Text
from flowminer.formats.verdicts import AMBIGUOUS_COMMA, BAD_ADDRESS, BAD_PORT, BAD_PROTO, BAD_RTT
from flowminer.schema import registry
from flowminer.schema.values import DST_PORT, PROTO, RTT, SRC_PORT, Form, Values, tag

_MAX_PORT = 65535
_MAX_RTT = 1e15  # over a week in nanoseconds


def missing_cells(text: Text, spans: Spans, skip: Status) -> NDArray[np.bool_]:
    """Which cells say that there is no value, or are skipped."""
    missing = np.empty(len(spans), np.bool_)
    mark_missing(text, spans, skip, missing)
    return missing


def parse_cells(field: int, text: Text, spans: Spans, notation: Notation) -> tuple[Values, Status]:
    """Each cell's value, with a tag of zero where it has none; and a verdict on each: FLOW unless it is bad."""
    none = np.zeros(len(spans), np.uint8)
    reason: int | Status
    if field in (SRC_PORT, DST_PORT):
        values, reason = _ports(field, text, spans, parse_numbers(text, spans, none, notation)), BAD_PORT
    elif field == PROTO:
        values, reason = _protocols(text, spans, parse_numbers(text, spans, none, notation)), BAD_PROTO
    elif field == RTT:
        numbers = parse_numbers(text, spans, none, notation)
        values, reason = rtt_values(numbers), rtt_verdicts(numbers, notation)
    else:
        values, reason = parse_addresses(text, spans, field).view(np.uint64), BAD_ADDRESS
    excused = missing_cells(text, spans, (values[:, 0] != 0).view(np.uint8))
    return values, np.where(excused, none, reason)


def rtt_values(numbers: NDArray[np.float64]) -> Values:
    return _values(tag(RTT, Form.REAL), (numbers >= 0) & (numbers < _MAX_RTT), numbers.view(np.uint64))


def rtt_verdicts(numbers: NDArray[np.float64], notation: Notation) -> Status:
    """The verdict on each number, should it be no rtt. Many probes write -1 for one that they did not measure."""
    verdicts = np.full(len(numbers), BAD_RTT, np.uint8)
    verdicts[numbers == AMBIGUOUS] = AMBIGUOUS_COMMA
    verdicts[numbers == -float(f"1e{notation.shift}")] = 0
    return verdicts


def port_values(field: int, numbers: NDArray[np.float64]) -> Values:
    valid = _fits_16_bits(numbers)
    return _values(tag(field, Form.INTEGER), valid, np.where(valid, numbers, 0).astype(np.uint64))


def _values(value_tag: int, valid: NDArray[np.bool_], low: NDArray[np.uint64]) -> Values:
    values = np.zeros((len(valid), 3), np.uint64)
    values[:, 0] = valid * np.uint64(value_tag)
    values[:, 2] = valid * low
    return values


def _fits_16_bits(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((numbers >= 0) & (numbers <= _MAX_PORT) & (numbers == np.floor(numbers)))


def _words(text: Text, spans: Spans) -> NDArray[np.bytes_]:
    letters = np.zeros((len(spans), registry.WORD.itemsize), np.uint8)
    spell_words(text, spans, letters)
    return letters.view(registry.WORD).ravel()


def _ports(field: int, text: Text, spans: Spans, numbers: NDArray[np.float64]) -> Values:
    named = np.isnan(numbers)
    if named.any():
        named = ~missing_cells(text, spans, (~named).view(np.uint8))  # "null" is also a name of port 9
        numbers[named] = registry.services().get(_words(text, spans[named]), np.nan)
    return port_values(field, numbers)


def _protocols(text: Text, spans: Spans, numbers: NDArray[np.float64]) -> Values:
    words = _words(text, spans)
    words[missing_cells(text, spans, (~np.isnan(numbers)).view(np.uint8))] = b""
    numbered = _fits_16_bits(numbers)  # Argus gives the EtherType of what is not IP
    words[numbered] = numbers[numbered].astype(np.int64).astype(registry.WORD)
    names = registry.protocols().get(words, words)
    values = np.empty((len(spans), 3), np.uint64)
    values[:, 0] = (words != b"") * np.uint64(tag(PROTO, Form.NAME))
    values[:, 1:] = names.view(">u8").reshape(-1, 2)
    return values
