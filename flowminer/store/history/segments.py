"""The history's files. Each is written once, and has the rows of a run of the daemon's numbered writes.

A file that replaces others is in place before they are removed. Its name shows which they are, so a reader that comes
between the two steps, or after a kill between them, counts no row twice.
"""

from __future__ import annotations

import json
import os
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source
from pydantic import TypeAdapter

from flowminer.errors import FlowminerError
from flowminer.schema.flows import MEASURES
from flowminer.store.history.columns import TIME, Rows
from flowminer.store.history.ordering import COPY, SLOT, WHOLE, ordered

FOLDER_NAME = "history"
FORMAT = 1
UNPUBLISHED = ".new"  # after the name of a file that readers must not see yet
# What polars raises for a file that is cut short or overwritten, and for a disk that fails.
FILE_ERRORS = (OSError, ValueError, KeyError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_NAME = re.compile(r"(\d{10})-(\d{10})-(\d+)\.parquet")
_OPEN_NAME = re.compile(r"open-\d+\.parquet")
_KEY = "flowminer"
# Small enough that reading the first rows of a file does not unpack many more.
_ROW_GROUP, _PAGE_BYTES = 1 << 17, 1 << 15
_BATCH_ROWS = 1 << 15  # are put in order and decoded at a time, so that a file is never in memory whole

Period = tuple[int, int]  # from and to, both included


class NewerHistoryError(FlowminerError):
    """It is not damaged, so it must be left alone."""


class Name(NamedTuple):
    first: int
    last: int
    generation: int = 0  # how often its rows have been rewritten

    @staticmethod
    def parse(text: str) -> Name | None:
        parts = _NAME.fullmatch(text)
        return Name(*map(int, parts.groups())) if parts else None

    def __str__(self) -> str:
        return f"{self.first:010}-{self.last:010}-{self.generation}.parquet"


@dataclass(frozen=True)
class Notes:
    """What a file says of its rows besides their values. It passes to the files that replace it."""

    fields: tuple[str, ...] = ()
    thinned: tuple[Period, ...] = ()
    missing: tuple[Period, ...] = ()  # whose rows could not be written
    rtt_unit: str | None = None

    @staticmethod
    def merged(notes: list[Notes]) -> Notes:
        return Notes(
            tuple(dict.fromkeys(name for each in notes for name in each.fields)),
            joined(period for each in notes for period in each.thinned),
            joined(period for each in notes for period in each.missing),
            next((each.rtt_unit for each in reversed(notes) if each.rtt_unit), None),
        )


@dataclass(frozen=True)
class Contents:
    """In each file's metadata. See `ordering.Ordered`."""

    format: int
    period: Period
    columns: tuple[str, ...]
    kept: tuple[int, ...]
    totals: tuple[int, ...]
    slots: int
    has_copies: bool
    notes: Notes


_CONTENTS = TypeAdapter(Contents)


@dataclass(frozen=True, eq=False)
class Segment:
    path: Path
    size: int
    contents: Contents

    @staticmethod
    def read(path: Path) -> Segment:
        size = path.stat().st_size
        described = json.loads(pl.read_parquet_metadata(_literal(path))[_KEY])
        if described["format"] > FORMAT:
            raise NewerHistoryError(f"{path} is from a newer flowminer; run that, or move {path.parent} away")
        return Segment(path, size, _CONTENTS.validate_python(described))

    @staticmethod
    def write(path: Path, rows: Rows, notes: Notes) -> Segment:
        """On the disk for good, but not yet published. Only its owner can read it."""
        times = rows.frame[TIME].to_physical().to_numpy()
        period = int(times.min()), int(times.max())
        frame, order, kept, totals, slots = ordered(rows.frame, seed=period[1] + len(times))
        rows = rows._replace(frame=frame)
        schema = rows.decoded(order[:0]).schema
        batches = (rows.decoded(order[start : start + _BATCH_ROWS]) for start in range(0, len(order), _BATCH_ROWS))
        has_copies = bool((frame[COPY] > 0).any())
        contents = Contents(FORMAT, period, tuple(schema), tuple(kept), tuple(totals), slots, has_copies, notes)
        unpublished = path.with_name(path.name + UNPUBLISHED)
        try:
            with open(unpublished, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                register_io_source(lambda *_: batches, schema=schema).sink_parquet(
                    file,
                    compression_level=1,
                    row_group_size=_ROW_GROUP,
                    data_page_size=_PAGE_BYTES,
                    metadata={_KEY: json.dumps(_CONTENTS.dump_python(contents))},
                )
                file.flush()
                os.fsync(file.fileno())
            _sync(path.parent)
        except BaseException:
            discard(path)
            raise
        return Segment(path, unpublished.stat().st_size, contents)

    @property
    def rows(self) -> int:
        return self.contents.kept[-1]

    def rows_at(self, resolution: int) -> int:
        return self.contents.kept[min(resolution, len(self.contents.kept) - 1)]


def publish(path: Path, durably: bool = False) -> None:
    """It must be done `durably` before the files that it replaces are removed."""
    path.with_name(path.name + UNPUBLISHED).rename(path)
    if durably:
        _sync(path.parent)


def discard(path: Path) -> None:
    """What was written for this path, and is not to be published."""
    path.with_name(path.name + UNPUBLISHED).unlink(missing_ok=True)


def open_name(number: int) -> str:
    """Of a file with rows of the panes that are still open. It is removed before any of them is published."""
    return f"open-{number}.parquet"


def is_open_name(name: str) -> bool:
    return bool(_OPEN_NAME.fullmatch(name))


def current(names: Iterable[str]) -> list[Name]:
    """The files that nothing has replaced, oldest first."""
    found: list[Name] = []
    for name in sorted(filter(None, map(Name.parse, names)), key=lambda n: (n.first, -n.last, -n.generation)):
        if not found or name.first > found[-1].last:
            found.append(name)
    return found


def resolutions(files: Sequence[Segment], resolution: int) -> list[int]:
    return [_adjusted(resolution, more) for more in _adjustments(files)]


def _adjusted(resolution: int, more: int) -> int:
    return WHOLE if resolution == WHOLE else max(resolution + more, 0)


def _adjustments(files: Sequence[Segment]) -> list[int]:
    """Up for a file that is far busier than the others, since it weighs more in any total.

    Down for one that shares its ten minutes with others, or those minutes would get their rows many times over.
    """
    totals = np.array([file.contents.totals for file in files], np.float64).reshape(-1, len(MEASURES))
    slots = np.array([file.contents.slots for file in files])
    ends = [{end // SLOT for end in file.contents.period} for file in files]
    sharing = Counter(slot for own in ends for slot in own)
    own_slots = slots - np.array([sum(1 - 1 / sharing[slot] for slot in own) for own in ends])
    usual = np.maximum(totals.sum(axis=0) / max(own_slots.sum(), 1), 1)
    factors = np.maximum((totals / usual).max(axis=1), own_slots) / slots
    return list(np.rint(np.log2(factors)).astype(int).tolist())


def highest_resolution(files: Sequence[Segment], most: float, cost: Callable[[Segment], float] = lambda _: 1) -> int:
    """The highest at which the files' rows, each at its file's `cost`, come to no more than `most`."""
    adjusted = list(zip(files, _adjustments(files), map(cost, files), strict=True))

    def total(resolution: int) -> float:
        return sum(file.rows_at(_adjusted(resolution, more)) * each for file, more, each in adjusted)

    return max(0, bisect_right(range(WHOLE + 1), most, key=total) - 1)


def meet(one: Period, other: Period) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]


def joined(periods: Iterable[Period], gap: int = 60_000) -> tuple[Period, ...]:
    found: list[Period] = []
    for start, end in sorted(periods):
        if found and start - found[-1][1] <= gap:
            start, before = found.pop()
            end = max(end, before)
        found.append((start, end))
    return tuple(found)


def _literal(path: Path) -> str:
    """An absolute path cannot be taken for a URL."""
    return str(path.absolute())


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
