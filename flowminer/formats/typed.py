"""From cells to the values of a field."""

import json
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.kernels.addresses import parse_addresses
from flowminer.formats.kernels.cells import mark_missing, spell_words
from flowminer.formats.kernels.decimals import AMBIGUOUS, Notation, parse_numbers
from flowminer.formats.kernels.machine import Spans, Status, Text
from flowminer.formats.verdicts import AMBIGUOUS_COMMA, BAD_ADDRESS, BAD_PORT, BAD_PROTO, BAD_RTT
from flowminer.schema import registry
from flowminer.schema.fields import RTT, Field, Type
from flowminer.schema.parsing import MAX_NUMBER, MAX_PORT, flags_text
from flowminer.schema.values import KEY_SHIFT, Form, Values, tag, text_values

# Fewer words than in other fields say that there is no text: NA is a country, and none an action.
_NO_TEXT = frozenset(("-", "null", "NULL", "(empty)", "\\N", "N/A", "#N/A", "NaN", "<NA>", "<nil>"))


def missing_cells(text: Text, spans: Spans, skip: Status) -> NDArray[np.bool_]:
    """Which cells say that there is no value, or are skipped."""
    missing = np.empty(len(spans), np.bool_)
    mark_missing(text, spans, skip, missing)
    return missing


def parse_texts(field: Field, text: Text, spans: Spans, is_json: bool) -> tuple[Values, dict[str, str]]:
    """Each cell's value, and the long texts among them. No text is bad."""
    data, texts = text.data, []
    for start, end in spans.tolist():
        cell = str(data[start:end], "utf-8", "backslashreplace")
        if is_json and "\\" in cell:
            with suppress(ValueError):
                cell = json.loads(f'"{cell}"', strict=False)
        elif not is_json and '""' in cell:
            cell = cell.replace('""', '"')
        cell = "" if (cell := cell.strip()) in _NO_TEXT else cell
        texts.append(flags_text(cell) if field.type is Type.FLAGS else cell)
    return text_values(field, texts)


def parse_cells(field: Field, text: Text, spans: Spans, notation: Notation) -> tuple[Values, Status]:
    """Each cell's value, with a tag of zero where it has none; and a verdict on each: FLOW unless it is bad."""
    none = np.zeros(len(spans), np.uint8)
    reason: int | Status
    if field.type is Type.PORT:
        values, reason = _ports(field, text, spans, parse_numbers(text, spans, none, notation)), BAD_PORT
    elif field.type is Type.PROTOCOL:
        values, reason = _protocols(field, text, spans, parse_numbers(text, spans, none, notation)), BAD_PROTO
    elif field.type is Type.NUMBER:
        numbers = parse_numbers(text, spans, none, notation)
        values, reason = rtt_values(numbers), rtt_verdicts(numbers, notation)
    else:
        values, reason = parse_addresses(text, spans, field.key << KEY_SHIFT).view(np.uint64), BAD_ADDRESS
    excused = missing_cells(text, spans, (values[:, 0] != 0).view(np.uint8))
    return values, np.where(excused, none, reason)


def rtt_values(numbers: NDArray[np.float64]) -> Values:
    return _values(tag(RTT, Form.REAL), (numbers >= 0) & (numbers < MAX_NUMBER), numbers.view(np.uint64))


def rtt_verdicts(numbers: NDArray[np.float64], notation: Notation) -> Status:
    """The verdict on each number, should it be no rtt. Many probes write -1 for one that they did not measure."""
    verdicts = np.full(len(numbers), BAD_RTT, np.uint8)
    verdicts[numbers == AMBIGUOUS] = AMBIGUOUS_COMMA
    verdicts[numbers == -float(f"1e{notation.shift}")] = 0
    return verdicts


def port_values(field: Field, numbers: NDArray[np.float64]) -> Values:
    valid = _fits_16_bits(numbers)
    return _values(tag(field, Form.INTEGER), valid, np.where(valid, numbers, 0).astype(np.uint64))


def _values(value_tag: int, valid: NDArray[np.bool_], low: NDArray[np.uint64]) -> Values:
    values = np.zeros((len(valid), 3), np.uint64)
    values[:, 0] = valid * np.uint64(value_tag)
    values[:, 2] = valid * low
    return values


def _fits_16_bits(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((numbers >= 0) & (numbers <= MAX_PORT) & (numbers == np.floor(numbers)))


def _words(text: Text, spans: Spans) -> NDArray[np.bytes_]:
    letters = np.zeros((len(spans), registry.WORD.itemsize), np.uint8)
    spell_words(text, spans, letters)
    return letters.view(registry.WORD).ravel()


def _ports(field: Field, text: Text, spans: Spans, numbers: NDArray[np.float64]) -> Values:
    named = np.isnan(numbers)
    if named.any():
        named = ~missing_cells(text, spans, (~named).view(np.uint8))  # "null" is also a name of port 9
        numbers[named] = registry.services().get(_words(text, spans[named]), np.nan)
    return port_values(field, numbers)


def _protocols(field: Field, text: Text, spans: Spans, numbers: NDArray[np.float64]) -> Values:
    words = _words(text, spans)
    words[missing_cells(text, spans, (~np.isnan(numbers)).view(np.uint8))] = b""
    numbered = _fits_16_bits(numbers)  # Argus gives the EtherType of what is not IP
    words[numbered] = numbers[numbered].astype(np.int64).astype(registry.WORD)
    names = registry.protocols().get(words, words)
    values = np.empty((len(spans), 3), np.uint64)
    values[:, 0] = (words != b"") * np.uint64(tag(field, Form.TEXT))
    values[:, 1:] = names.view(">u8").reshape(-1, 2)
    return values
