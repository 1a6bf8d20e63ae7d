"""Keeping the history within its limits, one rewrite at a time: dropping what is too old, thinning, and merging."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from flowminer.store.history import segments
from flowminer.store.history.columns import TIME, Rows
from flowminer.store.history.ordering import COPY, RARITY, SLOT, WHOLE, scaled
from flowminer.store.history.segments import FILE_ERRORS, Name, Notes, Segment

MOST_ROWS = 500_000  # of a file. Writing one takes about 300 bytes of memory for each
_MANY_FILES = 1000  # each costs a query half a millisecond
_LEAST_FILES = 24  # a full history has at least so many, so that thinning one takes little more than is needed
_ROW_BYTES = 16  # about
_HEADROOM = 0.95  # of the limit; the rest is for the writes that come before the next rewrite
_THINNED_PART = 0.75  # of the limit, what the history would take if all of it were thinned. The rest is for whole rows
_WORTH_THINNING = 0.9  # to keep more of a file would not be worth the error that it adds
_MERGED_TOGETHER = 8  # files of like size
_TINY_ROWS = 2000  # cost less to rewrite than to open
_LATE_DROP = 1 / 35  # of `keep`: a file is rewritten without its old rows once they are so much too old


class DamagedFileError(Exception):
    def __init__(self, path: Path, why: BaseException) -> None:
        super().__init__(str(why).partition("\n")[0])
        self.path = path


class Rewrite(NamedTuple):
    old: Sequence[Segment]
    resolution: int = WHOLE
    since: int | None = None


def most_rows(max_size: int) -> int:
    return max(_TINY_ROWS, min(MOST_ROWS, max_size // _ROW_BYTES // _LEAST_FILES))


def next_rewrite(files: Sequence[Segment], room: int, keep: int, now: int | None) -> Rewrite | None:
    """`files` come oldest first, and may take `room` bytes."""
    if now is not None:
        for file in files:
            start, end = file.contents.period
            if end < now - keep or start < now - keep * (1 + _LATE_DROP):
                return Rewrite([file], since=now - keep)
    size = sum(file.size for file in files)
    run = _run_to_merge(files, most_rows(room))
    if run and (size <= room or sum(file.rows for file in run) < len(run) * _TINY_ROWS):  # those are mostly overhead
        return Rewrite(run)
    if size <= _HEADROOM * room:
        return None
    floor = segments.highest_resolution(files, _THINNED_PART * room, cost=lambda file: file.size / file.rows)
    oldest = sorted(files, key=lambda file: file.contents.period[1])
    for file, resolution in zip(oldest, segments.resolutions(oldest, floor), strict=True):
        if file.rows_at(resolution) < _WORTH_THINNING * file.rows:
            return Rewrite([file], resolution)
    return Rewrite(oldest[:1], since=oldest[0].contents.period[1] + 1) if size > room else None


def _run_to_merge(files: Sequence[Segment], most: int) -> Sequence[Segment]:
    """Files are merged many at a time, so that a row is rewritten only a few times.

    Fewer are merged once enough rows have come after them, unless that would write a busy network's rows twice.
    """
    later = sum(file.rows for file in files)
    for first in range(len(files)):
        stop, rows = first, 0
        while stop < len(files) and rows + files[stop].rows <= most:
            rows, stop = rows + files[stop].rows, stop + 1
        run, largest = files[first:stop], max((file.rows for file in files[first:stop]), default=0)
        is_settled = later - rows >= most and 2 * rows >= 3 * largest
        has_peers = len(run) >= _MERGED_TOGETHER and (largest < _TINY_ROWS or 2 * rows >= _MERGED_TOGETHER * largest)
        is_sparse = len(run) > 1 and run[-1].contents.period[1] - run[0].contents.period[0] >= SLOT
        is_needed = is_sparse or len(files) > _MANY_FILES or rows < len(run) * _TINY_ROWS
        if len(run) > 1 and (has_peers or (is_settled and is_needed)):
            return run
        later -= files[first].rows
    return ()


def rewrite(task: Rewrite) -> Segment | None:
    """The file that is to replace the old ones, not yet published, unless none of their rows is left."""
    frames, notes = [], Notes.merged([file.contents.notes for file in task.old])
    for file in task.old:
        if task.since is None or file.contents.period[1] >= task.since:
            frames.append(_read(file, task.resolution))
        if file.rows_at(task.resolution) < file.rows:
            notes = replace(notes, thinned=segments.joined([*notes.thinned, file.contents.period]))
    frame = pl.concat(frames, how="diagonal") if frames else pl.DataFrame()
    if task.since is not None and frames:
        frame = _since(frame, task.since)
    if frame.is_empty():
        return None
    names = [name for file in task.old if (name := Name.parse(file.path.name))]
    name = Name(names[0].first, names[-1].last, max(name.generation for name in names) + 1)
    return Segment.write(task.old[0].path.with_name(str(name)), Rows(frame), notes)


def _read(file: Segment, resolution: int) -> pl.DataFrame:
    with open(file.path, "rb") as opened:
        try:
            frame = pl.scan_parquet(opened, n_rows=file.rows_at(resolution)).collect()
        except FILE_ERRORS as error:
            raise DamagedFileError(file.path, error) from None
    return (scaled(frame, pl.lit(resolution)) if len(frame) < file.rows else frame).drop(RARITY)


def _since(frame: pl.DataFrame, since: int) -> pl.DataFrame:
    """A connection stays or goes with its first copy."""
    first_time = pl.when(pl.col(COPY) == 0).then(pl.col(TIME).to_physical()).forward_fill()
    return frame.filter(first_time >= since)
