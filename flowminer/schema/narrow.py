"""Flows at rest, with each column in the fewest bytes that its values need. Kernels cannot read them in this form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.columns import sum_by_code
from flowminer.schema.flows import Flows


class _Codes(NamedTuple):
    used: NDArray[np.int32]
    places: NDArray[Any]  # of each row's code among those

    @staticmethod
    def of(codes: NDArray[np.int32], size: int) -> _Codes:
        used = np.flatnonzero(sum_by_code(codes, None, size))
        place_of = np.empty(size, np.min_scalar_type(len(used)))
        place_of[used] = np.arange(len(used))
        return _Codes(used.astype(np.int32), place_of.take(codes))


class _Numbers(NamedTuple):
    least: int
    excess: NDArray[Any]

    @staticmethod
    def of(numbers: NDArray[np.int64]) -> _Numbers:
        least = int(numbers.min())
        return _Numbers(least, (numbers - least).astype(np.min_scalar_type(int(numbers.max()) - least)))

    def widened(self) -> NDArray[np.int64]:
        numbers = self.excess.astype(np.int64)
        numbers += self.least
        return numbers


@dataclass(frozen=True, eq=False)
class NarrowFlows:
    rows: int
    table: Flows  # with no rows
    codes: list[_Codes]
    time: _Numbers | None
    numbers: dict[str, _Numbers]

    @staticmethod
    def of(flows: Flows) -> NarrowFlows:
        """They must have a row."""
        return NarrowFlows(
            len(flows),
            flows.take(np.arange(0)),
            [_Codes.of(line, len(flows.values)) for line in flows.codes],
            None if flows.time is None else _Numbers.of(flows.time),
            {name: _Numbers.of(column) for name, column in flows.numbers.items()},
        )

    def widened(self) -> Flows:
        codes = np.empty((len(self.codes), self.rows), np.int32)
        for line, (used, places) in zip(codes, self.codes, strict=True):
            used.take(places, out=line, mode="clip")  # the default mode would write to a buffer first
        numbers = {name: column.widened() for name, column in self.numbers.items()}
        return replace(self.table, codes=codes, time=self.time.widened() if self.time else None, numbers=numbers)
