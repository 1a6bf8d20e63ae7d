"""Follows files through rotation, compression and restarts, and hands on each line once."""

import bisect
import heapq
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from flowminer.files.chunk import Chunk
from flowminer.files.content import ContentError, TruncatedError
from flowminer.files.identity import Matching, keys_for
from flowminer.files.lifecycle import Event, Presence, Progress
from flowminer.files.listing import Listing
from flowminer.files.names import Age, is_rotated, series_of, stamp_of, uncompressed
from flowminer.files.opened import MovedError, OpenFiles
from flowminer.files.paths import is_side_log, why_nothing
from flowminer.files.reading import Reader, hole_is_overdue
from flowminer.files.resting import Resting
from flowminer.files.stream import FileStat, Inode, Mark, Stream, StreamRecord

log = logging.getLogger(__name__)

FORGET_SECONDS = 3600
FORGET_OUT_OF_REACH_SECONDS = 7 * 86400
LINGER_SECONDS = 600  # a file moved out of sight is followed until it has been still this long
TRUNCATED_SECONDS = 30  # until then, an archive that stops short is taken to be still in the writing
_GONE_REVIEW_SECONDS = 60  # between looks at which of the files that are gone can be forgotten
_RETRIED_FILES = 16  # the newest of those that hold no stream are matched again at each scan

_FINISHED = (Progress.DONE, Progress.FAILED)


@dataclass(frozen=True)
class TailerRecord:
    next_id: int
    streams: dict[int, StreamRecord]


class Tailer:
    """A scan looks only at the streams that are active: those read or changed lately. Not thread-safe."""

    def __init__(
        self, paths: Sequence[str], record: TailerRecord | None = None, exclude: Collection[Path] = ()
    ) -> None:
        self.unreadable: dict[str, str] = {}  # why, by file
        self.empty_paths: dict[str, str] = {}  # why, by PATH
        self._listing = Listing([], exclude, following=True)
        self._open_files = OpenFiles()
        self._reader = Reader(self._open_files)
        self._now = self._gone_reviewed = 0.0
        self._reported: dict[str, str] = {}
        self._productive: set[str] = set()  # the PATHs that have had a file
        self._unfinished: dict[str, list[Stream]] = {}  # by series, oldest first
        self._newest: dict[str, tuple[Age, Stream]] = {}  # by series; the stream may have lost that age since
        self.set_paths(paths)
        record = record or TailerRecord(1, {})
        self._next_id = record.next_id
        self._streams = {number: Stream(number, *stream) for number, stream in sorted(record.streams.items())}
        self._active, self._resting = set(self._streams.values()), Resting()
        self._gone: set[Stream] = set()
        self._unmatched: set[Inode] = set()  # files to be matched again, though they have not changed

    @property
    def files(self) -> int:
        return len(self._streams) - len(self._gone)

    def set_paths(self, paths: Sequence[str]) -> None:
        """Takes effect at the next scan."""
        self._listing.paths = [os.path.abspath(path) for path in paths]

    def scan(self, now: float, written: Iterable[str] = ()) -> list[int]:
        """Returns the streams that it has forgotten. Among many files, those `written` are looked at first."""
        self._now = now
        self._reported, self.unreadable = self.unreadable, {}
        self._listing.refresh(now, written)
        if abs(now - self._gone_reviewed) >= _GONE_REVIEW_SECONDS:
            self._gone_reviewed = now
            self._activate(self._gone)
        seen = self._concerned_files()
        self._report_paths()
        series = {stream.series for stream in self._active}
        lost = self._match(seen)
        draining = {stream.file.inode for stream in lost if self._drains(stream, seen)}
        self._open_files.keep(lambda inode: inode in self._listing.names or inode in draining)
        forgotten = {stream for stream in lost if stream.file.inode not in draining and self._can_forget(stream)}
        self._gone -= self._active
        self._gone |= set(lost) - forgotten
        self._queue(series, draining)
        self._active -= forgotten
        for stream in forgotten:
            del self._streams[stream.id]
        if outdated := {stream.series for stream in forgotten if stream in self._newest.get(stream.series, ())}:
            self._find_newest(outdated)
        self._rest(seen, draining)
        self.waiting()  # opens what is to be read next, so that its deletion loses nothing
        return [stream.id for stream in forgotten]

    def waiting(self) -> list[str]:
        """The series that have lines to read now."""
        return [series for series in list(self._unfinished) if self._next(series)]

    def read(self, series: str, limit: int = 8 << 20) -> Chunk | None:
        """The next whole lines of the series, oldest file first: at most `limit` bytes of the file, or one line."""
        while stream := self._next(series):
            source, data, start = stream, b"", stream.position
            with self._trying(stream):
                if halves := self._halves(stream):
                    self._activate(halves)
                    start = halves[0].position
                    source, data = halves[0], self._reader.take_split_row(*halves)
                if not data and stream.progress is Progress.LINES:
                    source, start, data = stream, stream.position, self._reader.take(stream, limit)
                elif not data and stream.ending:
                    source, start, data = stream, stream.position, self._reader.take_ending(stream)
            if data:
                path, stamp, modified = source.file.path, stamp_of(source.origin), source.file.mtime_ns / 1e9
                return Chunk(
                    source.id, series, path, data, stamp, modified, source.grew, Mark.of(start), is_side_log(path)
                )
        return None

    def rewind(self, number: int, start: Mark) -> None:
        """The stream is read again from the `start` of one of its chunks."""
        stream = self._streams[number]
        self._activate([stream])
        stream.position = start.position()
        stream.on(Event.REWOUND)
        if stream not in (queue := self._unfinished.setdefault(stream.series, [])):
            bisect.insort(queue, stream, key=_turn)

    def path_of(self, number: int) -> str | None:
        """Where the stream is now, unless it is gone."""
        stream = self._streams.get(number)
        return None if stream is None or stream.gone else stream.file.path

    def stopped(self, numbers: Iterable[int], seconds: float) -> dict[int, tuple[str, bytes]]:
        """The files that have been still for so long and have no whole line left, with the path and what is left.

        Those that wait for a line end are all there. Of the others, only these streams are.
        """
        streams = [stream for queue in self._unfinished.values() for stream in queue if stream.ending]
        streams += [stream for stream in map(self._streams.get, numbers) if stream and stream.progress is Progress.DONE]
        return {
            stream.id: (stream.file.path, stream.ending.text if stream.ending else b"")
            for stream in streams
            if not stream.gone and stream.still_for(self._now) >= seconds
        }

    @property
    def unread_bytes(self) -> int:
        """Bytes on disk, compressed or not. What waits for a line end or behind a hole is no backlog."""
        return self._resting.unread_bytes + sum(map(self._unread, self._active))

    def record(self) -> TailerRecord:
        """Covers exactly what `read` has returned."""
        return TailerRecord(
            self._next_id, self._resting.records | {stream.id: stream.record() for stream in self._active}
        )

    def streams(self) -> set[int]:
        return set(self._streams)

    def close(self) -> None:
        self._open_files.keep(lambda inode: False)

    def _activate(self, streams: Iterable[Stream]) -> None:
        for stream in streams:
            self._resting.discard(stream)
            self._active.add(stream)

    def _concerned_files(self) -> dict[Inode, FileStat]:
        """The files that have changed, and those of active streams. Streams that they may concern become active."""
        listing, streams, inodes = self._listing, list(self._active), set[Inode]()
        new = set(self._unmatched)
        while True:
            new |= {stream.file.inode for stream in streams}
            new |= {inode for stream in streams for number in stream.copies for inode in listing.numbered(number)}
            listing.recheck(new)
            if not (new := (new | listing.take_changed()) - inodes):
                return {inode: file for inode in inodes if (file := listing.file_of(inode))}
            inodes |= new
            streams = self._resting.under(number for _, number in new)
            unchanged = {stream.file for stream in (*self._active, *streams) if not stream.gone}
            for inode in new if self._resting.records else ():
                if (file := listing.file_of(inode)) and file not in unchanged:
                    streams += self._resting.under(keys_for(file))
            self._activate(streams)
            new = set()

    def _match(self, seen: dict[Inode, FileStat]) -> list[Stream]:
        """Gives each active stream its file and each new file a stream. Returns the streams that have no file."""
        first_new = self._next_id

        @cache
        def oldest() -> dict[str, int]:
            known = [stream for stream in self._streams.values() if stream.id < first_new]
            return {s.series: s.file.mtime_ns for s in sorted(known, key=lambda stream: -stream.file.mtime_ns)}

        def begin(file: FileStat) -> Stream | None:
            # Beside a file that is followed by name, only what was rotated since we began is ours to read.
            if not self._listing.is_asked(file.inode) and not (
                is_rotated(file.path) and file.mtime_ns > oldest().get(series_of(file.path), file.mtime_ns)
            ):
                return None
            self._streams[self._next_id] = stream = Stream(self._next_id, file.path, file, changed_at=self._now)
            self._active.add(stream)
            self._next_id += 1
            return stream

        matching = Matching(self._open_files, self._now, begin, self._report)
        lost = matching.run(sorted(self._active, key=lambda stream: stream.id), seen)
        spare = seen.keys() - {stream.file.inode for stream in self._active}
        self._unmatched = matching.undecided.union(heapq.nlargest(_RETRIED_FILES, spare, lambda i: seen[i].mtime_ns))
        return lost

    def _rest(self, seen: dict[Inode, FileStat], draining: set[Inode]) -> None:
        """Takes out of the active streams those that only a read or a change of a file can alter."""
        active, self._active = self._active, set()
        for stream in active:
            inode = stream.file.inode
            is_settled = stream.state.presence is Presence.SETTLED and seen.get(inode) == stream.file
            if stream.gone and inode not in draining:
                self._resting.add(stream, 0)
            elif is_settled and not stream.fault and not stream.position.holes:
                self._resting.add(stream, self._unread(stream))
                if stream.progress is Progress.DONE and (opened := self._open_files.held(inode)) and opened.is_archive:
                    self._open_files.close(inode)  # it may hold a process of nfdump
            else:
                self._active.add(stream)

    def _report_paths(self) -> None:
        listing = self._listing
        for entry, error in listing.errors.items():
            self._report(entry.path, error)
        self._productive.update(path for path in listing.paths if listing.found[path])
        explained = {entry.source for entry in listing.errors}
        before, self.empty_paths = self.empty_paths, {}
        for path in listing.paths:
            # A folder whose files are taken away once they are read is often empty.
            is_emptied = path in self._productive and listing.has_folder(path)
            if not (listing.found[path] or is_emptied or path in explained):
                self.empty_paths[path] = why_nothing(path)
                if path not in before:
                    log.warning("waiting for %r: %s", path, self.empty_paths[path])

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

    def _queue(self, series_before: set[str], draining: set[Inode]) -> None:
        """Puts each active stream in its place among the unfinished ones of its series, if it is one."""
        queues = {
            series: [stream for stream in self._unfinished.pop(series, ()) if stream not in self._active]
            for series in series_before | {stream.series for stream in self._active}
        }
        self._note_newest(self._active)
        for stream in self._active:
            stream.on(Event.SCAN)
            if stream.copies:
                stream.copies = tuple(filter(self._listing.numbered, stream.copies))
            if stream.gone and stream.file.inode not in draining:
                continue
            if stream.position.holes:
                self._report_holes(stream)
                if stream.file.path == uncompressed(stream.file.path):
                    stream.on(Event.RECHECK)
            if stream.fault:
                self._report_fault(stream)
            elif stream.progress is not Progress.DONE:
                queues[stream.series].append(stream)
        for series, queue in sorted(queues.items()):
            if queue:
                self._unfinished[series] = sorted(queue, key=_turn)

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
        with self._trying(stream):
            return stream.ending is not None and self._reader.ending_is_due(
                stream, self._is_superseded(stream), self._now
            )
        return False

    def _is_superseded(self, stream: Stream) -> bool:
        if (known := self._newest.get(stream.series)) and (known[0] != known[1].age or not _has_content(known[1])):
            self._find_newest({stream.series})
        return stream.series in self._newest and stream.age < self._newest[stream.series][0]

    def _find_newest(self, series: set[str]) -> None:
        self._newest = {name: known for name, known in self._newest.items() if name not in series}
        self._note_newest(stream for stream in self._streams.values() if stream.series in series)

    def _note_newest(self, streams: Iterable[Stream]) -> None:
        for stream in filter(_has_content, streams):
            if stream.series not in self._newest or stream.age >= self._newest[stream.series][0]:
                self._newest[stream.series] = stream.age, stream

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
        if stream.progress in (Progress.LAST_LINE, Progress.HOLE, *_FINISHED):
            return 0
        opened = self._open_files.held(stream.file.inode)
        return max(0, stream.file.size - (opened.position() if opened and opened.is_archive else stream.offset))

    @contextmanager
    def _trying(self, stream: Stream) -> Iterator[None]:
        self._activate([stream])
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


def _turn(stream: Stream) -> tuple[bool, Age, int]:
    return not stream.gone, stream.age, stream.id


def _has_content(stream: Stream) -> bool:
    return stream.file.size > 0 and not stream.gone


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
