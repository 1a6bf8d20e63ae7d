"""Flows in columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.values import Values


@dataclass(frozen=True, eq=False)
class Flows:
    """Rows as codes into a table of values, so that work on a value is done once and not per row.

    The table may repeat a value or hold one that no row uses. Its first entry is the missing value.
    """

    codes: NDArray[np.int32]  # shape (fields, rows), C order
    values: Values
    time: NDArray[np.int64] | None = None  # milliseconds since the epoch: a flow's end where there is one
    weight: NDArray[np.int64] | None = None  # bytes or packets, where asked for

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    @property
    def total(self) -> int:
        """What supports are shares of."""
        return len(self) if self.weight is None else int(self.weight.sum())

    def take(self, rows: NDArray[np.intp] | slice) -> Flows:
        """Some rows, with the same table."""
        return Flows(
            np.ascontiguousarray(self.codes[:, rows]) if isinstance(rows, slice) else self.codes.take(rows, axis=1),
            self.values,
            None if self.time is None else self.time[rows],
            None if self.weight is None else self.weight[rows],
        )
