"""Finds the exporters of one series whose clocks disagree with the rows written beside theirs, and corrects them.

A running time follows the rows that agree with it. An exporter gets an offset when many of its rows in a run are all
off by about the same amount, while the others' rows between them go on as before. When most exporters leave the
running time, it is the time that has moved. So a file that is unsorted, or sorted by exporter, is left as it is.
An exporter that returns from a silence with the rows of that time writes in batches, and its clock is right.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.schema.columns import sum_by_code
from flowminer.schema.fields import EXPORTER
from flowminer.schema.flows import Flows
from flowminer.schema.times import SECOND
from flowminer.windows.panes import MOST_EXPORTERS, exporter_text

TOLERANCE = 60 * SECOND  # exporters' timeouts spread their rows by up to so much
_RUN_ROWS = 16
_PROOF = 64  # a run's rows times the others' turns between them: a NetFlow packet or two prove nothing
_FIRST_ROWS = 256
_KEPT_FOR, _OFFSET_KEPT_FOR = 10 * TOLERANCE, 1000 * TOLERANCE  # after an exporter's last row
# What is known of an exporter. Times are the running time's.
_OFFSET = 0
_ROWS = 1  # in its run of rows that are off
_DISTANCE = 2  # their mean
_TURNS = 3  # times that the others wrote in between
_AGREED = 4  # how many rows had agreed at the last one
_HEARD = 5  # when it last wrote
_SILENT_FROM, _SILENT_UNTIL = 6, 7  # its last silence
_FILLING = 8  # rows in a run that date from that silence, or -1 once they have counted as a batch
_BATCHES = 9  # since the file began
_COLUMNS = 10


@njit(cache=True, nogil=True)
def _fills_silence(own: NDArray[np.int64], time: int, now: int) -> bool:
    """Whether an exporter that has just returned is writing what it kept back, which says nothing of its clock."""
    if now - own[_HEARD] > TOLERANCE:
        own[_SILENT_FROM], own[_SILENT_UNTIL], own[_FILLING] = own[_HEARD], now, 0
    own[_HEARD] = now
    fills = now - own[_SILENT_UNTIL] <= TOLERANCE and own[_SILENT_FROM] - TOLERANCE <= time < now - TOLERANCE
    if own[_FILLING] >= 0:
        own[_FILLING] = own[_FILLING] + 1 if fills else 0
        if own[_FILLING] == _RUN_ROWS:
            own[_FILLING], own[_BATCHES] = -1, own[_BATCHES] + 1
    return bool(fills)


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
        if _fills_silence(own, corrected[row], now):
            continue
        if abs(distance - own[_OFFSET]) <= TOLERANCE:
            now, agreed, off = now + (corrected[row] - now) // 4, agreed + 1, off - (own[_ROWS] > 0)
            own[_ROWS] = 0
            continue
        off += own[_ROWS] == 0
        has_drifted = own[_ROWS] > 0 and abs(distance - own[_DISTANCE]) > TOLERANCE
        is_alone = has_drifted and own[_ROWS] >= _RUN_ROWS and own[_TURNS] == 0 and own[_AGREED] == agreed
        if own[_ROWS] == 0 or has_drifted:
            own[_ROWS], own[_DISTANCE], own[_TURNS], own[_AGREED] = 0, distance, 0, agreed
            run_start[exporters[row]] = row
        own[_ROWS] += 1
        own[_DISTANCE] += (distance - own[_DISTANCE]) // own[_ROWS]
        own[_TURNS] += agreed > own[_AGREED]
        own[_AGREED] = agreed
        if 2 * off > len(known) or is_alone:
            now, off = corrected[row], 0
            for exporter in range(len(known)):
                known[exporter, _ROWS], known[exporter, _SILENT_UNTIL], known[exporter, _SILENT_FROM] = 0, 0, now
                # A jump is nobody's silence, unless one exporter makes it alone.
                known[exporter, _HEARD] = known[exporter, _HEARD] if is_alone else now
        elif own[_ROWS] >= _RUN_ROWS and own[_ROWS] * own[_TURNS] >= _PROOF:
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
    began: int = 0  # the running time at the first row
    agreed: int = 0
    exporters: dict[str, list[int]] = field(default_factory=dict)

    @property
    def offsets(self) -> dict[str, int]:
        """How far ahead each exporter's clock is."""
        return {exporter: known[_OFFSET] for exporter, known in self.exporters.items()}

    @property
    def undecided(self) -> list[str]:
        """The exporters whose last rows are off, when it is too early to say whose time has moved."""
        return [exporter for exporter, known in self.exporters.items() if known[_ROWS] >= _RUN_ROWS]

    def batched(self, least: int) -> list[str]:
        """The exporters that have so often in this file fallen silent, and then written the rows of that time."""
        return [exporter for exporter, known in self.exporters.items() if exporter and known[_BATCHES] >= least]

    def begin_file(self) -> None:
        for known in self.exporters.values():
            known[_BATCHES] = 0

    def corrected(self, flows: Flows, written: int) -> Flows:
        """`written` is when the file was last written, which settles who is right if the exporters cannot."""
        if flows.time is None or EXPORTER not in flows.fields or not len(flows):
            return flows
        names = exporter_names(flows)
        if len(names) > MOST_EXPORTERS:
            return flows
        numbers = {name: number for number, name in enumerate(dict.fromkeys([*self.exporters, *names.values()]))}
        number_of = np.zeros(len(flows.values), np.intp)
        number_of[list(names)] = [numbers[name] for name in names.values()]
        exporters = number_of[flows.column(EXPORTER)]
        if self.now is None:
            self.now = self.began = _first_time(flows.time[:_FIRST_ROWS], exporters[:_FIRST_ROWS], written)
        new = [max(self.began, self.now - _KEPT_FOR) * (column == _HEARD) for column in range(_COLUMNS)]
        known = np.array([self.exporters.get(name, new) for name in numbers], np.int64)
        times, now, self.agreed = _correct(flows.time, exporters, known, self.now, self.agreed)
        # One that has fallen silent has no vote any more, unless its offset is still needed.
        kept = [
            (name, own)
            for name, own in zip(numbers, known.tolist(), strict=True)
            if abs(now - own[_HEARD]) < (_OFFSET_KEPT_FOR if own[_OFFSET] else _KEPT_FOR)
        ]
        self.now, self.exporters = now, dict(sorted(kept, key=lambda entry: entry[1][_HEARD])[-MOST_EXPORTERS:])
        return replace(flows, time=times)


def rows_of(flows: Flows, exporters: Collection[str]) -> NDArray[np.bool_]:
    """Which rows are of these exporters."""
    codes = [code for code, name in exporter_names(flows).items() if name in exporters] if exporters else []
    return np.isin(flows.column(EXPORTER), codes)


def exporter_names(flows: Flows, rows: slice = slice(None)) -> dict[int, str]:
    """By code, for the codes in use."""
    used = np.flatnonzero(sum_by_code(flows.column(EXPORTER)[rows], None, len(flows.values)))
    names = (exporter_text(value) for value in flows.values[used].tolist())
    return dict(zip(used.tolist(), names, strict=True))


def _first_time(times: NDArray[np.int64], exporters: NDArray[np.intp], written: int) -> int:
    """That of the middle exporter. Of two in the middle, that of a far busier one, or else the nearer to `written`."""
    _, firsts, counts = np.unique(exporters, return_index=True, return_counts=True)
    middle = np.argsort(times[firsts], kind="stable")[[(len(firsts) - 1) // 2, len(firsts) // 2]]
    busy = middle[2 * counts[middle] >= counts[middle].max()]
    return int(min(times[firsts[busy]].tolist(), key=lambda time: abs(time - written)))
