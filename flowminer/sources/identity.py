"""Decides which stream each file of a scan holds.

Equal content alone never makes two files one, since flows need carry no time and may repeat.
The inode or the name must suggest it, and then the content must bear it out.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from flowminer.sources.content import ContentError
from flowminer.sources.names import age_of, is_rotated, series_of, stamp_of, uncompressed, unrotated
from flowminer.sources.opened import HEAD_LINES, MARK_BYTES, MovedError, Opened, OpenFiles
from flowminer.sources.stream import NO_INODE, Inode, Sighting, Stream

SETTLE_SECONDS = 2  # the coarsest mtime in common use

# A growing archive is inflated from its start each time, so the longer it is, the less often it is looked at.
_REINFLATED_BYTES_PER_SECOND = 20e6


class Matching:
    """One scan's work. `begin` makes the stream for a file that is new, or declines to."""

    def __init__(
        self,
        files: OpenFiles,
        now: float,
        begin: Callable[[Sighting], Stream | None],
        on_error: Callable[[str, Exception], None],
    ) -> None:
        self._files, self._now, self._begin, self._on_error = files, now, begin, on_error
        self._lost: dict[bytes, list[Stream]] = defaultdict(list)  # by head
        self._present: dict[str, list[Stream]] = defaultdict(list)  # by the keys of _candidates

    def run(self, streams: list[Stream], seen: dict[Inode, Sighting]) -> list[Stream]:
        """Gives each stream its file, and returns the streams that have none."""
        unclaimed = dict(seen)
        homeless = [s for s in sorted(streams, key=lambda s: s.gone) if not self._claim(s, s.file.inode, unclaimed)]
        # After a remount or a restore from backup, the same file has other numbers.
        by_path = {file.path: file for file in unclaimed.values()}
        for stream in homeless:
            file = by_path.get(stream.file.path)
            alike = file and (file.same_version(stream.file) or file.inode[1] == stream.file.inode[1])
            if not (file and alike and file.inode != stream.file.inode and self._claim(stream, file.inode, unclaimed)):
                self._lost[stream.head].append(stream)
        if unclaimed:
            lost = {stream for group in self._lost.values() for stream in group}
            for stream in streams:
                if stream not in lost:
                    self._add_present(stream)
            self._place(unclaimed.values())
        return [stream for group in self._lost.values() for stream in group]

    def _claim(self, stream: Stream, inode: Inode, unclaimed: dict[Inode, Sighting]) -> bool:
        file = unclaimed.get(inode)
        if file is None:
            return False
        if file != stream.file or not stream.settled or stream.gone:
            holds = None  # while that cannot be told, the stream keeps the file and stays as it was
            with self._trying(file):
                holds = self._holds(stream, file)
            if holds is False:
                return False
            if holds:
                stream.see(file, self._now)
                stream.settled = stream.still_for(self._now) >= SETTLE_SECONDS
        del unclaimed[inode]
        return True

    def _holds(self, stream: Stream, file: Sighting) -> bool | None:
        unchanged = file.same_version(stream.file)
        if not stream.has_rows and (file.path != stream.file.path or _may_be_copy(file.path)):
            return False  # the inode may have been reused for a copy of some other stream
        if not unchanged and _looks_reused(stream, file):
            return False
        if not stream.offset:
            return True
        opened = self._files.get(file, keep_place=True)
        if opened.content.compressed and not unchanged:
            if stream.still_for(self._now) < stream.offset // _REINFLATED_BYTES_PER_SECOND:
                return None
            opened.refresh()
        if opened.content.compressed and unchanged and opened.head.startswith(stream.head):
            return True
        if opened.continues(stream) or (stream.copied and opened.falls_short_of(stream)):
            return True
        stream.file = stream.file._replace(inode=(stream.file.inode[0], NO_INODE[1]))
        return False

    def _place(self, files: Iterable[Sighting]) -> None:
        # A copy has the first right to a lost stream: the file under the old name may only repeat its rows.
        rest = []
        for file in sorted(files, key=lambda file: (file.path != uncompressed(file.path), -file.size)):
            with self._trying(file):
                if not (self._lost and _may_be_copy(file.path) and self._adopt(file, with_rows=True)):
                    rest.append(file)
        # Originals come before the files that may be copies of them.
        for file in sorted(rest, key=lambda file: (_remove(file.path), age_of(file.path))):
            with self._trying(file):
                if not self._is_copy(file) and not self._adopt(file, with_rows=False) and (new := self._begin(file)):
                    self._add_present(new)

    def _adopt(self, file: Sighting, with_rows: bool) -> bool:
        if not self._lost:
            return False
        opened = self._files.get(file)
        heads = [opened.head[:length] for length in range(len(opened.head), -1, -MARK_BYTES)]
        if len(opened.head) < HEAD_LINES * MARK_BYTES:
            heads += [head for head in self._lost if head.startswith(opened.head) and head != opened.head]
        candidates = [
            stream
            for head in heads
            for stream in self._lost.get(head, ())
            if (stream.has_rows or not with_rows) and _may_succeed(stream, file)
        ]
        for stream in sorted(candidates, key=lambda s: (-s.offset, s.file.inode != file.inode)):
            is_copy = file.inode != stream.file.inode and _may_be_copy(file.path)
            if opened.continues(stream) or ((is_copy or stream.copied) and opened.falls_short_of(stream)):
                self._lost[stream.head].remove(stream)
                if not stream.has_rows and series_of(file.path) != stream.series:
                    stream.origin, stream.series = file.path, series_of(file.path)
                stream.copied = is_copy or (stream.copied and file.inode == stream.file.inode)
                stream.see(file, self._now)
                self._add_present(stream)
                return True
        return False

    def _is_copy(self, file: Sighting) -> bool:
        """Whether the file only repeats one that is still there, as it does in the middle of a rotation."""
        for stream in self._candidates(file):
            copy, original = self._files.get(file), self._files.get(stream.file, keep_place=True)
            if _repeats(copy, file, original, stream.file):
                stream.copies = sorted({*stream.copies, file.inode[1]})
                return True
            if stream.offset and not original.content.compressed and not stream.copied:
                original.refresh()
                if not original.continues(stream):  # truncated since this scan checked it
                    raise MovedError
        return False

    def _add_present(self, stream: Stream) -> None:
        path = stream.file.path
        keys = [uncompressed(path), *map(str, stream.copies)]
        if path != stream.origin and path == uncompressed(path):
            keys.append(os.path.basename(stream.series))  # Zeek renames a log, then compresses it into another folder
        for key in keys:
            self._present[key].append(stream)

    def _candidates(self, file: Sighting) -> list[Stream]:
        twins = self._present.get(uncompressed(file.path), []) + self._present.get(str(file.inode[1]), [])
        if file.path != uncompressed(file.path) and stamp_of(file.path):
            twins += self._present.get(os.path.basename(series_of(file.path)), [])
        live = [s for name in {unrotated(file.path), series_of(file.path)} for s in self._present.get(name, ())]
        return list(dict.fromkeys(twins + [s for s in live if s.file.path == uncompressed(s.file.path)]))

    @contextmanager
    def _trying(self, file: Sighting) -> Iterator[None]:
        try:
            yield
        except MovedError:
            pass
        except (OSError, ContentError) as error:
            self._on_error(file.path, error)


def _remove(path: str) -> tuple[bool, bool, bool]:
    """How far the name is from the one that a writer uses."""
    return path != uncompressed(path), is_rotated(path), path != series_of(path)


def _may_be_copy(path: str) -> bool:
    return any(_remove(path))


def _is_rotation(stream: Stream, path: str) -> bool:
    """Whether rotation or compression could have turned the stream's name into `path`."""
    old = stream.file.path
    if uncompressed(old) == uncompressed(path):
        return old != path
    if unrotated(path) != path and os.path.basename(unrotated(path)) == os.path.basename(unrotated(old)):
        grew_older = age_of(os.path.basename(path))[:-1] <= age_of(os.path.basename(old))[:-1]
        return grew_older and (stream.has_rows or os.path.dirname(path) == os.path.dirname(old))
    gained_stamp = unrotated(stream.origin) == stream.series and unrotated(path) != series_of(path)
    return gained_stamp and os.path.basename(series_of(path)) == os.path.basename(stream.series)


def _looks_reused(stream: Stream, file: Sighting) -> bool:
    """A rename keeps the mtime and an append adds bytes, so a later file of the same size is another file."""
    moved = file.path != stream.file.path or stream.gone
    rewritten = file.size == stream.file.size and file.mtime_ns != stream.file.mtime_ns
    return moved and rewritten and not _is_rotation(stream, file.path)


def _may_succeed(stream: Stream, file: Sighting) -> bool:
    if file.inode == stream.file.inode:
        same_name = file.path == stream.file.path or file.same_version(stream.file) or _is_rotation(stream, file.path)
        return (same_name or (stream.has_rows and file.size > 0)) and not _looks_reused(stream, file)
    if not stream.offset:
        return False
    replaced = file.path == stream.file.path and not stream.gone  # as rsync and editors do
    moved = file.same_version(stream.file) and os.path.basename(file.path) == os.path.basename(stream.file.path)
    return replaced or moved or _is_rotation(stream, file.path)


def _repeats(copy: Opened, copy_file: Sighting, original: Opened, original_file: Sighting) -> bool:
    twins = uncompressed(copy_file.path) == uncompressed(original_file.path)
    if twins and original.content.compressed and copy.first_bytes.startswith(original.first_bytes):
        return True
    if not original.first_bytes.startswith(copy.first_bytes):
        return False
    if twins or original.content.compressed:
        return True
    length = copy.length()
    if length == original.length() and original_file.mtime_ns > copy_file.mtime_ns:
        return False  # a copy is never older than what it copies
    return copy.tail_before(length) == original.tail_before(length)
