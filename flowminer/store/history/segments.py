"""The history's files. Each is written once, and has the rows of a run of the daemon's numbered writes.

A file that replaces others is in place before they are removed. Its name shows which they are, so a reader that comes
between the two steps, or after a kill between them, counts no row twice.
"""

from __future__ import annotations

import json
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from flowminer.errors import FlowminerError
from flowminer.schema.flows import MEASURES
from flowminer.store.history.columns import TIME
from flowminer.store.history.ordering import COPY, WHOLE, ordered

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
    def write(path: Path, frame: pl.DataFrame, notes: Notes) -> Segment:
        """On the disk for good, but not yet published. Only its owner can read it."""
        times = frame[TIME].to_physical().to_numpy()
        period = int(times.min()), int(times.max())
        frame, kept, totals, slots = ordered(frame, seed=period[1] + len(frame))
        has_copies = bool((frame[COPY] > 0).any())
        contents = Contents(FORMAT, period, tuple(frame.columns), tuple(kept), tuple(totals), slots, has_copies, notes)
        unpublished = path.with_name(path.name + UNPUBLISHED)
        try:
            with open(unpublished, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                frame.write_parquet(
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
            unpublished.unlink(missing_ok=True)
            raise
        return Segment(path, unpublished.stat().st_size, contents)

    @property
    def rows(self) -> int:
        return self.contents.kept[-1]

    def rows_at(self, resolution: int) -> int:
        return self.contents.kept[min(resolution, len(self.contents.kept) - 1)]


def publish(path: Path, replacing: Iterable[Path] = ()) -> None:
    path.with_name(path.name + UNPUBLISHED).rename(path)
    if old := list(replacing):
        _sync(path.parent)
        for each in old:
            each.unlink(missing_ok=True)


def open_name(number: int) -> str:
    """Of the file with the rows of the panes that are still open. It is removed before any of them is published."""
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
    """Higher for a file that is far busier than the others, since it weighs more in any total."""
    totals = np.array([file.contents.totals for file in files], np.float64).reshape(-1, len(MEASURES))
    slots = np.array([file.contents.slots for file in files])
    busier = (totals / slots[:, None] / np.maximum(totals.sum(axis=0) / max(slots.sum(), 1), 1)).max(axis=1)
    return list((resolution + np.rint(np.log2(np.maximum(busier, 1))).astype(int)).tolist())


def highest_resolution(files: Sequence[Segment], most: float, cost: Callable[[Segment], float] = lambda _: 1) -> int:
    """The highest at which the files' rows, each at its file's `cost`, come to no more than `most`."""
    raised = list(zip(files, resolutions(files, 0), map(cost, files), strict=True))

    def total(resolution: int) -> float:
        return sum(file.rows_at(resolution + more) * each for file, more, each in raised)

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
