"""From cells to the values of a field."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.cells import Cells, TextCells
from flowminer.formats.kernels.addresses import parse_addresses
from flowminer.formats.kernels.cells import spell_words
from flowminer.formats.kernels.machine import Status
from flowminer.formats.verdicts import AMBIGUOUS_COMMA, BAD_ADDRESS, BAD_PORT, BAD_PROTO, BAD_RTT
from flowminer.schema import registry
from flowminer.schema.fields import RTT, Field, Type
from flowminer.schema.numbers import AMBIGUOUS, Notation
from flowminer.schema.parsing import MAX_NUMBER, MAX_PORT, encoded_address, flags_text, long_protocol
from flowminer.schema.values import KEY_SHIFT, Form, Values, tag, text_values

# Fewer words than in other fields say that there is no text: NA is a country, and none an action.
_NO_TEXT = frozenset(("-", "null", "NULL", "(empty)", "\\N", "N/A", "#N/A", "NaN", "<NA>", "<nil>"))


def parse_texts(field: Field, cells: list[str]) -> tuple[Values, dict[str, str]]:
    """Each cell's value, and the long texts among them. No text is bad."""
    texts = ["" if text in _NO_TEXT else text for text in map(str.strip, cells)]
    return text_values(field, list(map(flags_text, texts)) if field.type is Type.FLAGS else texts)


def parse_cells(field: Field, cells: Cells, notation: Notation) -> tuple[Values, Status]:
    """Each cell's value, with a tag of zero where it has none; and a verdict on each: FLOW unless it is bad."""
    none = np.zeros(len(cells), np.uint8)
    reason: int | Status
    if field.type is Type.PORT:
        values, reason = _ports(field, cells, cells.numbers(none, notation)), BAD_PORT
    elif field.type is Type.PROTOCOL:
        values, reason = _protocols(field, cells, cells.numbers(none, notation)), BAD_PROTO
    elif field.type is Type.NUMBER:
        numbers = cells.numbers(none, notation)
        values, reason = rtt_values(numbers), rtt_verdicts(numbers, notation)
    else:
        written = cells.written()
        values = parse_addresses(written.text, written.spans, field.key << KEY_SHIFT).view(np.uint64)
        reason = BAD_ADDRESS
    excused = cells.missing((values[:, 0] != 0).view(np.uint8))
    return values, np.where(excused, none, reason)


def parse_rare(
    field: Field, cells: Cells, values: Values, verdicts: Status, may_be_unset: bool = False
) -> dict[str, str]:
    """Fills in those bad cells that have a spelling which no kernel knows. Gives the long texts among them.

    A database that holds addresses as numbers has 0 in a column that `may_be_unset`.
    """
    if field.type not in (Type.ADDRESS, Type.PROTOCOL) or not verdicts.any():
        return {}
    rows, written, long_texts = np.flatnonzero(verdicts), cells.written(), dict[str, str]()
    texts = replace(written, spans=written.spans[rows]).strings()
    if field.type is Type.PROTOCOL:
        values[rows], long_texts = text_values(field, list(map(long_protocol, texts)))
    else:
        values[rows] = np.array([encoded_address(field, text) or (0, 0, 0) for text in texts], np.uint64)
        verdicts[rows] *= np.array([text != "0" or not may_be_unset for text in texts])
    verdicts[rows] *= values[rows, 0] == 0
    return long_texts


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


def _words(cells: TextCells, rows: NDArray[np.bool_] | slice) -> NDArray[np.bytes_]:
    spans = cells.spans[rows]
    letters = np.zeros((len(spans), registry.WORD.itemsize), np.uint8)
    spell_words(cells.text, spans, letters)
    return letters.view(registry.WORD).ravel()


def _ports(field: Field, cells: Cells, numbers: NDArray[np.float64]) -> Values:
    named = np.isnan(numbers)
    if named.any():
        named = ~cells.missing((~named).view(np.uint8))  # "null" is also a name of port 9
        numbers[named] = registry.services().get(_words(cells.written(), named), np.nan)
    return port_values(field, numbers)


def _protocols(field: Field, cells: Cells, numbers: NDArray[np.float64]) -> Values:
    words = _words(cells.written(), slice(None))
    words[cells.missing((~np.isnan(numbers)).view(np.uint8))] = b""
    numbered = _fits_16_bits(numbers)  # Argus gives the EtherType of what is not IP
    words[numbered] = numbers[numbered].astype(np.int64).astype(registry.WORD)
    names = registry.protocols().get(words, words)
    values = np.empty((len(cells), 3), np.uint64)
    values[:, 0] = (words != b"") * np.uint64(tag(field, Form.TEXT))
    values[:, 1:] = names.view(">u8").reshape(-1, 2)
    return values
