"""Reading the history, in the daemon or beside it."""

from __future__ import annotations

import os
import resource
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl

from flowminer.errors import InputError
from flowminer.schema.columns import evenly
from flowminer.schema.fields import Field, field_named
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.store.history import segments
from flowminer.store.history.columns import TIME, column_names, flows_of, may_match
from flowminer.store.history.ordering import COPY, RARITY, WHOLE, scaled
from flowminer.store.history.segments import FILE_ERRORS, Notes, Period, Segment, meet
from flowminer.threads import Result, spread
from flowminer.windows.copies import CONNECTION_NUMBER

ALWAYS: Period = (-(1 << 62), 1 << 62)
_BATCH_ROWS = 250_000
_LISTINGS = 20  # tries, as the daemon may replace a file between the listing and its opening
_PROBED_FILES, _PROBED_ROWS = 8, 20_000
_ROW, _RESOLUTION = "row", "resolution"


@dataclass(frozen=True)
class Selection:
    """Which rows a query wants, and what of them."""

    period: Period = ALWAYS
    where: Filter | None = None
    fields: tuple[Field, ...] = ()
    numbers: tuple[str, ...] = ("flows",)
    times: bool = False
    resolution: int = WHOLE
    extra: tuple[str, ...] = ()  # columns, for those who take frames

    @property
    def all_fields(self) -> tuple[Field, ...]:
        return tuple(dict.fromkeys((*self.fields, *(self.where.fields if self.where else ()))))


@lru_cache(maxsize=1 << 12)
def _segment(path: Path, inode: int, modified: int) -> Segment:
    return Segment.read(path)


@dataclass
class Snapshot:
    """The history as it was at one moment. Its files are held open, so the daemon may replace them meanwhile."""

    folder: Path
    files: dict[Segment, IO[bytes]] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)  # paths, with the message

    @staticmethod
    @contextmanager
    def of(folder: Path) -> Iterator[Snapshot]:
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # a large history has more files than the usual soft limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        for _ in range(_LISTINGS):
            with ExitStack() as opened:
                try:
                    snapshot = Snapshot._open(folder, opened)
                except OSError as error:
                    if isinstance(error, FileNotFoundError) and folder.is_dir():
                        continue
                    raise InputError(f"cannot read the history in {folder}: {error.strerror}") from None
                yield snapshot
                return
        raise InputError(f"cannot read the history in {folder}: its files keep changing")

    @staticmethod
    def _open(folder: Path, opened: ExitStack) -> Snapshot:
        snapshot, names = Snapshot(folder), os.listdir(folder)
        while (
            again := os.listdir(folder)
        ) != names:  # a long listing takes several calls, and a merge may come between
            names = again
        # The newest change most often, so they are opened first.
        for name in [*filter(segments.is_open_name, names), *map(str, reversed(segments.current(names)))]:
            file = opened.enter_context(open(folder / name, "rb"))  # noqa: SIM115
            try:
                status = os.fstat(file.fileno())
                snapshot.files[_segment(folder / name, status.st_ino, status.st_mtime_ns)] = file
            except FILE_ERRORS as error:
                (folder / name).stat()  # it may only have been replaced
                snapshot._note(folder / name, error)
        snapshot.files = dict(reversed(snapshot.files.items()))
        return snapshot

    @cached_property
    def notes(self) -> Notes:
        return Notes.merged([segment.contents.notes for segment in self.files])

    @property
    def fields(self) -> list[Field]:
        return list(dict.fromkeys(map(field_named, self.notes.fields)))

    @property
    def period(self) -> Period | None:
        periods = [segment.contents.period for segment in self.files]
        return (min(start for start, _ in periods), max(end for _, end in periods)) if periods else None

    def has(self, column: str) -> bool:
        return any(column in segment.contents.columns for segment in self.files)

    def missing(self, period: Period) -> list[Period]:
        return [gap for gap in self.notes.missing if meet(gap, period)]

    def is_thinned(self, period: Period) -> bool:
        return any(meet(thinned, period) for thinned in self.notes.thinned)

    def is_estimate(self, selection: Selection) -> bool:
        whole = self.rows_read(replace(selection, resolution=WHOLE))
        return self.is_thinned(selection.period) or self.rows_read(selection) < whole

    def rows_read(self, selection: Selection) -> int:
        return sum(segment.rows_at(resolution) for segment, resolution in self._resolutions(selection))

    def within(self, selection: Selection, rows: float) -> Selection:
        """At the highest resolution that reads no more than so many rows."""
        return replace(selection, resolution=segments.highest_resolution(self._during(selection.period), rows))

    def share_selected(self, selection: Selection) -> float:
        """About what part of the rows its filter selects, judged by the first rows of a few files."""
        if selection.where is None:
            return 1.0
        during = self._during(selection.period)
        some = [during[place] for place in evenly(len(during), _PROBED_FILES)]
        resolution = segments.highest_resolution(some, _PROBED_ROWS)
        frames = self._collected([(file, resolution) for file in some], replace(selection, fields=(), numbers=()))
        return sum(map(len, frames)) / max(1, sum(file.rows_at(resolution) for file in some))

    def scan(self, selection: Selection, work: Callable[[Flows], Result]) -> Iterator[tuple[int, Result]]:
        """`work` of the selected flows of each batch, done on several threads, with the rows that were read for it."""

        def read(batch: Sequence[tuple[Segment, int]]) -> list[tuple[int, Result]]:
            frames, rows = list(self._collected(batch, selection)), sum(file.rows_at(each) for file, each in batch)
            return [(rows // len(frames), work(self.converted(frame, selection))) for frame in frames]

        return chain.from_iterable(spread(read, self._batches(selection)))

    @staticmethod
    def converted(frame: pl.DataFrame, selection: Selection) -> Flows:
        """Where the history has copies, each row has the number of its connection."""
        names = [each.name for each in selection.all_fields]
        flows = flows_of(frame, names, (*selection.numbers, CONNECTION_NUMBER))
        return selection.where.select(flows) if selection.where else flows

    def frames(self, selection: Selection) -> Iterator[pl.DataFrame]:
        """In batches of whole files. They may have some rows that the filter does not select."""
        return chain.from_iterable(self._collected(batch, selection) for batch in self._batches(selection))

    def _batches(self, selection: Selection) -> Iterator[list[tuple[Segment, int]]]:
        chosen, batch, rows = self._resolutions(selection), list[tuple[Segment, int]](), 0
        for number, (segment, resolution) in enumerate(chosen, 1):
            batch.append((segment, resolution))
            rows += segment.rows_at(resolution)
            if rows >= _BATCH_ROWS or number == len(chosen):
                yield batch
                batch, rows = [], 0

    def _resolutions(self, selection: Selection) -> list[tuple[Segment, int]]:
        chosen = self._during(selection.period)
        return list(zip(chosen, segments.resolutions(chosen, selection.resolution), strict=True))

    def _during(self, period: Period) -> list[Segment]:
        return [segment for segment in self.files if meet(segment.contents.period, period)]

    def _collected(self, batch: Sequence[tuple[Segment, int]], selection: Selection) -> Iterator[pl.DataFrame]:
        copies = any(segment.contents.has_copies for segment, _ in batch)
        scans = [self._scan(*entry, selection, place if copies else None) for place, entry in enumerate(batch)]
        try:
            frame = pl.concat(scans, how="diagonal").collect(engine="in-memory")  # streaming takes 2 ms for each file
        except FILE_ERRORS as error:
            if len(batch) == 1:
                self._note(batch[0][0].path, error)
            for entry in batch if len(batch) > 1 else ():
                yield from self._collected([entry], selection)
        else:
            yield scaled(frame, pl.col(_RESOLUTION)) if _RESOLUTION in frame.columns else frame

    def _scan(self, segment: Segment, resolution: int, selection: Selection, place: int | None) -> pl.LazyFrame:
        contents, (start, end) = segment.contents, selection.period
        rows = segment.rows_at(resolution)
        sampled = rows < segment.rows
        scan = pl.scan_parquet(
            self.files[segment], n_rows=rows if sampled else None, row_index_name=None if place is None else _ROW
        )
        if not start <= contents.period[0] <= contents.period[1] <= end:
            scan = scan.filter(pl.col(TIME).to_physical().is_between(start, end))
        if selection.where:
            scan = scan.filter(may_match(selection.where, contents.columns))
        wanted: Iterable[str] = (
            *(name for each in selection.all_fields for name in column_names(each)),
            *selection.numbers,
            *selection.extra,
            *[TIME] * selection.times,
        )
        columns = [pl.col(name) for name in wanted if name in contents.columns]
        if place is not None:
            columns.append((pl.col(_ROW).cast(pl.Int64) - pl.col(COPY) + (place << 32)).alias(CONNECTION_NUMBER))
        if sampled or not columns:  # a frame with no column has no length
            columns += [pl.col(RARITY), pl.lit(resolution if sampled else WHOLE, pl.UInt8).alias(_RESOLUTION)]
        return scan.select(columns)

    def _note(self, path: Path, error: BaseException) -> None:
        reason = str(error).partition("\n")[0]
        self.unreadable[str(path)] = f"{path}: this file of the history cannot be read, and is left out: {reason}"
