"""Follows files through rotation, compression and restarts, and hands on each line once."""

import logging
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flowminer.files.chunk import Chunk
from flowminer.files.content import ContentError, TruncatedError
from flowminer.files.discovery import walk, walk_rotated
from flowminer.files.identity import Matching
from flowminer.files.lifecycle import Event, Progress
from flowminer.files.names import Age, is_rotated, series_of, stamp_of, uncompressed
from flowminer.files.opened import MovedError, OpenFiles
from flowminer.files.reading import Reader, hole_is_overdue
from flowminer.files.stream import FileStat, Inode, Stream, StreamRecord

log = logging.getLogger(__name__)

FORGET_SECONDS = 3600
FORGET_OUT_OF_REACH_SECONDS = 7 * 86400
LINGER_SECONDS = 600  # a file moved out of sight is followed until it has been still this long
TRUNCATED_SECONDS = 30  # until then, an archive that stops short is taken to be still in the writing

_FINISHED = (Progress.DONE, Progress.FAILED)


@dataclass(frozen=True)
class TailerRecord:
    next_id: int
    streams: dict[int, StreamRecord]


class Tailer:
    """Not thread-safe."""

    def __init__(
        self, paths: Sequence[str], record: TailerRecord | None = None, exclude: Collection[Path] = ()
    ) -> None:
        self.files = 0
        self.unreadable: dict[str, str] = {}
        self._exclude = exclude
        self._open_files = OpenFiles()
        self._reader = Reader(self._open_files)
        self._now = 0.0
        self._reported: dict[str, str] = {}
        self._unfinished: dict[str, list[Stream]] = {}  # by series, oldest first
        self._newest: dict[str, Age] = {}
        self.set_paths(paths)
        record = record or TailerRecord(1, {})
        self._next_id = record.next_id
        self._streams = [Stream(number, *stream) for number, stream in sorted(record.streams.items())]

    def set_paths(self, paths: Sequence[str]) -> None:
        """Takes effect at the next scan."""
        self._paths = [os.path.abspath(path) for path in paths]

    def scan(self, now: float) -> None:
        self._now = now
        self._reported, self.unreadable = self.unreadable, {}
        seen, unasked = self._list()
        known = list(self._streams)
        oldest: dict[str, int] = {}
        for stream in known if unasked else ():
            oldest[stream.series] = min(oldest.get(stream.series, stream.file.mtime_ns), stream.file.mtime_ns)

        def begin(file: FileStat) -> Stream | None:
            # Beside a file that is followed by name, only what was rotated since we began is ours to read.
            if file.inode in unasked:
                is_later = file.mtime_ns > oldest.get(series_of(file.path), file.mtime_ns)
                if not (is_later and is_rotated(file.path)):
                    return None
            self._streams.append(Stream(self._next_id, file.path, file, changed_at=now))
            self._next_id += 1
            return self._streams[-1]

        lost = Matching(self._open_files, now, begin, self._report).run(known, seen)
        self.files = len(self._streams) - len(lost)
        draining = {stream.file.inode for stream in lost if self._drains(stream, seen)}
        self._open_files.keep(lambda inode: inode in seen or inode in draining)
        forgotten = {stream for stream in lost if stream.file.inode not in draining and self._can_forget(stream)}
        self._streams = [stream for stream in self._streams if stream not in forgotten]
        self._queue(draining, {inode[1] for inode in seen})
        self.waiting()  # opens what is to be read next, so that its deletion loses nothing

    def waiting(self) -> list[str]:
        """The series that have lines to read now."""
        return [series for series in list(self._unfinished) if self._next(series)]

    def read(self, series: str, limit: int = 8 << 20) -> Chunk | None:
        """The next whole lines of the series, oldest file first: at most `limit` bytes of the file, or one line."""
        while stream := self._next(series):
            source, data = stream, b""
            with self._trying(stream):
                if halves := self._halves(stream):
                    source, data = halves[0], self._reader.take_split_row(*halves)
                if not data and stream.progress is Progress.LINES:
                    source, data = stream, self._reader.take(stream, limit)
                elif not data and stream.ending:
                    source, data = stream, self._reader.take_ending(stream)
            if data:
                stamp, modified = stamp_of(source.origin), source.file.mtime_ns / 1e9
                return Chunk(source.id, series, source.file.path, data, stamp, modified, source.grew)
        return None

    @property
    def unread_bytes(self) -> int:
        """Bytes on disk, compressed or not. What waits for a line end or behind a hole is no backlog."""
        return sum(self._unread(stream) for queue in self._unfinished.values() for stream in queue)

    def record(self) -> TailerRecord:
        """Covers exactly what `read` has returned."""
        return TailerRecord(self._next_id, {stream.id: stream.record() for stream in self._streams})

    def streams(self) -> set[int]:
        return {stream.id for stream in self._streams}

    def close(self) -> None:
        self._open_files.keep(lambda inode: False)

    def _list(self) -> tuple[dict[Inode, FileStat], set[Inode]]:
        """Each file once, and which of them no PATH asks for, being only rotated from one that it does."""
        seen: dict[Inode, FileStat] = {}
        for path in self._paths:
            for name, status in walk(path, self._exclude, self._report):
                file = FileStat.of(name, status)
                if not stat.S_ISREG(status.st_mode):
                    self._report(name, ContentError("a pipe or device cannot be followed; mine and replay read it"))
                elif file.inode not in seen or os.path.islink(seen[file.inode].path):
                    seen[file.inode] = file
        asked, names = set(seen), {file.path for file in seen.values()}
        for path in self._paths:
            for name, status in walk_rotated(path, self._exclude, names):
                file = FileStat.of(name, status)
                seen.setdefault(file.inode, file)
        return seen, seen.keys() - asked

    def _drains(self, stream: Stream, seen: dict[Inode, FileStat]) -> bool:
        """Marks the stream as gone, and tells whether its descriptor may still give rows."""
        opened = None if stream.file.inode in seen else self._open_files.held(stream.file.inode)
        was_gone, gone_at, drains = stream.gone, stream.gone_at, False
        if opened:
            with self._trying(stream):
                status = opened.status()
                if (file := FileStat.of(stream.file.path, status)) != stream.file:
                    stream.change_to(file, self._now)
                lingers = stream.still_for(self._now) <= LINGER_SECONDS or not was_gone
                ends_in_hole = stream.progress is Progress.HOLE and stream.searched == stream.file
                unread = stream.progress not in (*_FINISHED, Progress.STALLED) and not ends_in_hole
                drains = (unread or (lingers and status.st_nlink > 0)) and self._is_asked_for(stream)
        stream.on(Event.UNLISTED)
        stream.gone_at = self._now if gone_at is None else min(gone_at, self._now)
        return drains

    def _is_asked_for(self, stream: Stream) -> bool:
        """A file that is still in its place but was not listed has been taken off the PATHs."""
        try:
            return FileStat.of("", os.stat(stream.file.path)).inode != stream.file.inode
        except OSError:
            return True

    def _can_forget(self, stream: Stream) -> bool:
        gone_for = self._now - (self._now if stream.gone_at is None else stream.gone_at)
        if not stream.offset or gone_for > FORGET_OUT_OF_REACH_SECONDS:
            return True
        return gone_for > FORGET_SECONDS and not _may_come_back(stream.file)

    def _queue(self, draining: set[Inode], inode_numbers: set[int]) -> None:
        self._unfinished, self._newest = {}, {}
        for stream in self._streams:
            if stream.progress is not Progress.DONE:  # spares the many finished files a call
                stream.on(Event.SCAN)
            if stream.copies:
                stream.copies = tuple(number for number in stream.copies if number in inode_numbers)
            if stream.gone and stream.file.inode not in draining:
                continue
            if stream.file.size and not stream.gone:
                self._newest[stream.series] = max(stream.age, self._newest.get(stream.series, stream.age))
            if stream.position.holes:
                self._report_holes(stream)
                if stream.file.path == uncompressed(stream.file.path):
                    stream.on(Event.RECHECK)
            if stream.fault:
                self._report_fault(stream)
            elif stream.progress is not Progress.DONE:
                self._unfinished.setdefault(stream.series, []).append(stream)
        for queue in self._unfinished.values():
            queue.sort(key=lambda stream: (not stream.gone, stream.age, stream.id))

    def _next(self, series: str) -> Stream | None:
        queue, place = self._unfinished.get(series, []), 0
        while place < len(queue):
            stream = queue[place]
            if stream.progress is Progress.UNKNOWN:
                with self._trying(stream):
                    self._reader.probe(stream, self._now)
                self._report_holes(stream)
            if stream.progress in _FINISHED:
                del queue[place]
                if stream.gone and not self._is_linked(stream):
                    self._open_files.close(stream.file.inode)
                continue
            if stream.progress is Progress.LINES or self._ending_is_due(stream):
                return stream
            place += 1
        if not queue:
            self._unfinished.pop(series, None)
        return None

    def _is_linked(self, stream: Stream) -> bool:
        opened = self._open_files.held(stream.file.inode)
        with self._trying(stream):
            return opened is not None and opened.status().st_nlink > 0
        return False

    def _ending_is_due(self, stream: Stream) -> bool:
        superseded = stream.age < self._newest.get(stream.series, stream.age)
        with self._trying(stream):
            return stream.ending is not None and self._reader.ending_is_due(stream, superseded, self._now)
        return False

    def _halves(self, stream: Stream) -> tuple[Stream, Stream] | None:
        """The stream and its neighbour, if the older stops in mid-line and the newer is about to begin."""
        queue = self._unfinished[stream.series]
        place = queue.index(stream) - (stream.progress is Progress.LINES)
        if place < 0 or place + 1 >= len(queue):
            return None
        older, newer = queue[place : place + 2]
        can_begin = not newer.offset and newer.progress not in (*_FINISHED, Progress.STALLED)
        return (older, newer) if older.ending and can_begin else None

    def _unread(self, stream: Stream) -> int:
        opened = self._open_files.held(stream.file.inode)
        if stream.progress in (Progress.LAST_LINE, Progress.HOLE, Progress.DONE):
            return 0
        return max(0, stream.file.size - (opened.position() if opened and opened.is_archive else stream.offset))

    @contextmanager
    def _trying(self, stream: Stream) -> Iterator[None]:
        try:
            yield
        except MovedError:
            stream.on(Event.CHANGED_UNDER_READ)
        except OSError as error:
            stream.on(Event.READ_ERROR)
            self._open_files.close(stream.file.inode)
            self._report(stream.file.path, error)
        except ContentError as error:
            stream.on(Event.BAD_CONTENT, error.with_traceback(None))
            self._report_fault(stream)

    def _report_fault(self, stream: Stream) -> None:
        assert stream.fault
        if not isinstance(stream.fault, TruncatedError) or stream.still_for(self._now) >= TRUNCATED_SECONDS:
            self._report(stream.file.path, stream.fault)

    def _report_holes(self, stream: Stream) -> None:
        holes = stream.position.holes
        # Once for each scan, since the place moves with every read of a hole that is being filled.
        is_news = stream.file.path not in self.unreadable and not stream.fault
        if is_news and (holes or hole_is_overdue(stream, self._now)):
            start = holes[0].start if holes else stream.offset
            message = f"the rows at byte {start} read as NULs; they will count if they are filled in"
            self._report(stream.file.path, ContentError(message))

    def _report(self, path: str, error: Exception) -> None:
        message = (error.strerror if isinstance(error, OSError) else None) or str(error)
        if message not in (self._reported.get(path), self.unreadable.get(path)):
            log.warning("cannot read %r: %s", path, message)
        self.unreadable[path] = message


def _may_come_back(file: FileStat) -> bool:
    """Whether the file is only out of reach: unmounted, behind a closed folder, or no longer among the PATHs."""
    path = file.path
    while True:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            path = os.path.dirname(path)
        except OSError:
            return True
        else:
            return status.st_dev != file.inode[0] or (path == file.path and status.st_ino == file.inode[1])
