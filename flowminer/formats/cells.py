"""A column's cells, as the readers of fields, measures and times see them."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.kernels.cells import intern, mark_missing
from flowminer.formats.kernels.decimals import plain_numbers
from flowminer.formats.kernels.machine import Spans, Status, Text
from flowminer.schema.numbers import Notation, read_number

_SEED = secrets.randbits(62)  # senders choose their addresses, and must not be able to choose ones that collide


class Cells(Protocol):
    """Text from a file, or a frame's typed column. A cell that `skip` marks may hold anything."""

    def __len__(self) -> int: ...

    def distinct(self, skip: Status, codes: NDArray[np.int32]) -> Cells:
        """The distinct cells in order of appearance. Fills `codes` with each row's place there, or -1."""

    def numbers(self, skip: Status, notation: Notation) -> NDArray[np.float64]:
        """NaN where a cell has none, or is skipped."""

    def missing(self, skip: Status) -> NDArray[np.bool_]:
        """Which cells say that there is no value, or are skipped."""

    def datetimes(self, skip: Status) -> tuple[Status, NDArray[np.int64]] | None:
        """Each cell's `dates.Kind` and milliseconds, if the column has a type for times."""

    def written(self) -> TextCells: ...


def csv_text(cell: str) -> str:
    return cell.replace('""', '"')


def json_text(cell: str) -> str:
    try:
        return str(json.loads(f'"{cell}"', strict=False)) if "\\" in cell else cell
    except ValueError:  # a list, which stays as it is written
        return cell


@dataclass(frozen=True)
class TextCells:
    text: Text
    spans: Spans
    unescape: Callable[[str], str] = str

    def __len__(self) -> int:
        return len(self.spans)

    def distinct(self, skip: Status, codes: NDArray[np.int32]) -> TextCells:
        return replace(self, spans=intern(self.text, self.spans, skip, codes, _SEED))

    def numbers(self, skip: Status, notation: Notation) -> NDArray[np.float64]:
        numbers = plain_numbers(self.text, self.spans, skip, notation)
        if len(rare := np.flatnonzero(np.isnan(numbers) & (skip == 0))):
            codes = np.empty(len(rare), np.int32)
            cells = TextCells(self.text, self.spans[rare]).distinct(np.zeros(len(rare), np.uint8), codes)
            numbers[rare] = np.array([read_number(cell, notation) for cell in cells.strings("surrogateescape")])[codes]
        return numbers

    def missing(self, skip: Status) -> NDArray[np.bool_]:
        missing = np.empty(len(self), np.bool_)
        mark_missing(self.text, self.spans, skip, missing)
        return missing

    def datetimes(self, skip: Status) -> None:
        return None

    def written(self) -> TextCells:
        return self

    def strings(self, errors: str = "backslashreplace") -> list[str]:
        data, (starts, ends) = self.text.data, self.spans.T.tolist()
        return [self.unescape(str(data[start:end], "utf-8", errors)) for start, end in zip(starts, ends, strict=True)]
