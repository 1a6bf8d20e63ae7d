"""Finds the exporters of one series whose clocks disagree with the rows written beside theirs, and corrects them.

A running time follows the rows that agree with it. An exporter gets an offset when many of its rows in a run are all
off by about the same amount, while the others' rows between them go on as before. When most exporters leave the
running time, it is the time that has moved. So a file that is unsorted, or sorted by exporter, is left as it is.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.fields import EXPORTER
from flowminer.schema.flows import Flows
from flowminer.schema.times import SECOND
from flowminer.schema.values import value_text
from flowminer.windows.panes import MOST_EXPORTERS

TOLERANCE = 60 * SECOND  # exporters' timeouts spread their rows by up to so much
_RUN_ROWS = 16
_RUN_TURNS = 4  # times that the others wrote in between: one NetFlow packet with a wrong time proves nothing
_FIRST_ROWS = 256
# What is known of an exporter: its offset, and of its run of rows that are off, their count, their mean distance, the
# others' turns between them, and how many rows had agreed at the last one.
_OFFSET, _ROWS, _DISTANCE, _TURNS, _AGREED = range(5)


@njit(cache=True, nogil=True)
def _correct(
    times: NDArray[np.int64], exporters: NDArray[np.intp], known: NDArray[np.int64], now: int, agreed: int
) -> tuple[NDArray[np.int64], int, int]:
    corrected = np.empty_like(times)
    run_start = np.zeros(len(known), np.int64)
    off = 0  # exporters in a run
    for exporter in range(len(known)):
        off += known[exporter, _ROWS] > 0
    for row in range(len(times)):
        own, distance = known[exporters[row]], times[row] - now
        corrected[row] = times[row] - own[_OFFSET]
        if abs(distance - own[_OFFSET]) <= TOLERANCE:
            now, agreed, off = now + (corrected[row] - now) // 4, agreed + 1, off - (own[_ROWS] > 0)
            own[_ROWS] = 0
            continue
        off += own[_ROWS] == 0
        if own[_ROWS] == 0 or abs(distance - own[_DISTANCE]) > TOLERANCE:
            own[_ROWS], own[_DISTANCE], own[_TURNS], own[_AGREED] = 0, distance, 0, agreed
            run_start[exporters[row]] = row
        own[_ROWS] += 1
        own[_DISTANCE] += (distance - own[_DISTANCE]) // own[_ROWS]
        own[_TURNS] += agreed > own[_AGREED]
        own[_AGREED] = agreed
        if 2 * off > len(known):
            now, off = corrected[row], 0
            for exporter in range(len(known)):
                known[exporter, _ROWS] = 0
        elif own[_ROWS] >= _RUN_ROWS and own[_TURNS] >= _RUN_TURNS:
            own[_OFFSET] = (own[_DISTANCE] + SECOND // 2) // SECOND * SECOND * (abs(own[_DISTANCE]) > TOLERANCE)
            own[_ROWS], off = 0, off - 1
            for earlier in range(run_start[exporters[row]], row + 1):
                if exporters[earlier] == exporters[row]:
                    corrected[earlier] = times[earlier] - own[_OFFSET]
    return corrected, now, agreed


@dataclass
class Skew:
    """What one series' rows so far have shown."""

    now: int | None = None
    agreed: int = 0
    exporters: dict[str, list[int]] = field(default_factory=dict)
    heard: dict[str, int] = field(default_factory=dict)  # the running time when each last wrote

    @property
    def offsets(self) -> dict[str, int]:
        """How far ahead each exporter's clock is."""
        return {exporter: known[_OFFSET] for exporter, known in self.exporters.items()}

    def corrected(self, flows: Flows, written: int) -> Flows:
        """`written` is when the file was last written, which settles who is right if the exporters cannot."""
        if flows.time is None or EXPORTER not in flows.fields or not len(flows):
            return flows
        codes = flows.column(EXPORTER)
        used = np.flatnonzero(np.bincount(codes))
        if len(used) > MOST_EXPORTERS:
            return flows
        names = [value_text(value, {}) if value[0] else "" for value in flows.values[used].tolist()]
        for name in names:
            self.exporters.setdefault(name, [0] * (_AGREED + 1))
        numbers = {name: number for number, name in enumerate(self.exporters)}
        number_of = np.zeros(used[-1] + 1, np.intp)
        number_of[used] = [numbers[name] for name in names]
        exporters, known = number_of[codes], np.array(list(self.exporters.values()), np.int64)
        now = _first_time(flows.time[:_FIRST_ROWS], exporters[:_FIRST_ROWS], written) if self.now is None else self.now
        times, self.now, self.agreed = _correct(flows.time, exporters, known, now, self.agreed)
        # One that has fallen silent has no vote any more, unless its offset is still needed.
        heard = self.heard | dict.fromkeys(names, self.now)
        kept = [
            name
            for name in numbers
            if abs(self.now - heard[name]) < (1000 if known[numbers[name], _OFFSET] else 10) * TOLERANCE
        ]
        kept = sorted(kept, key=heard.__getitem__)[-MOST_EXPORTERS:]
        self.exporters = {name: known[numbers[name]].tolist() for name in kept}
        self.heard = {name: heard[name] for name in kept}
        return replace(flows, time=times)


def _first_time(times: NDArray[np.int64], exporters: NDArray[np.intp], written: int) -> int:
    """That of the middle exporter. Of two in the middle, that of a far busier one, or else the nearer to `written`."""
    _, firsts, counts = np.unique(exporters, return_index=True, return_counts=True)
    middle = np.argsort(times[firsts], kind="stable")[[(len(firsts) - 1) // 2, len(firsts) // 2]]
    busy = middle[2 * counts[middle] >= counts[middle].max()]
    return int(min(times[firsts[busy]].tolist(), key=lambda time: abs(time - written)))
