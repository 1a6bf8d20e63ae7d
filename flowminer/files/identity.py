"""Decides which stream each file of a scan holds.

Equal content alone never makes two files one, since flows need carry no time and may repeat.
The inode or the name must suggest it, and then the content must bear it out.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager

from flowminer.files import rotation
from flowminer.files.content import ContentError
from flowminer.files.lifecycle import Event, Presence
from flowminer.files.names import age_of, series_of, stamp_of, uncompressed, unrotated
from flowminer.files.opened import HEAD_LINES, LINE_HASH_BYTES, MovedError, Opened, OpenFiles
from flowminer.files.stream import FileStat, Inode, Stream

SETTLE_SECONDS = 2  # the coarsest mtime in common use

# A growing archive is inflated from its start each time, so the longer it is, the less often it is looked at.
_REINFLATED_BYTES_PER_SECOND = 20e6


class Matching:
    """One scan's work. `begin` makes the stream for a file that is new, or declines to."""

    def __init__(
        self,
        files: OpenFiles,
        now: float,
        begin: Callable[[FileStat], Stream | None],
        on_error: Callable[[str, Exception], None],
    ) -> None:
        self._files, self._now, self._begin, self._on_error = files, now, begin, on_error
        self._seen: dict[Inode, FileStat] = {}
        self.undecided: set[Inode] = set()  # left for the next scan
        self._lost: dict[bytes, list[Stream]] = defaultdict(list)  # by head
        self._present: dict[Hashable, list[Stream]] = defaultdict(list)  # by _original_keys

    def run(self, streams: list[Stream], seen: dict[Inode, FileStat]) -> list[Stream]:
        """Gives each stream its file, and returns the streams that have none."""
        self._seen, unclaimed = seen, dict(seen)
        unmatched = [s for s in sorted(streams, key=lambda s: s.gone) if not self._claim(s, s.file.inode, unclaimed)]
        # After a remount or a restore from backup, the same file has other numbers.
        by_path = {file.path: file for file in unclaimed.values()}
        for stream in unmatched:
            file = by_path.get(stream.file.path)
            alike = file and (file.same_version(stream.file) or file.inode[1] == stream.file.inode[1])
            if not (file and alike and file.inode != stream.file.inode and self._claim(stream, file.inode, unclaimed)):
                self._lost[stream.head].append(stream)
        if unclaimed:
            lost = {stream for group in self._lost.values() for stream in group}
            for stream in streams:
                if stream not in lost:
                    self._add_present(stream)
            self._place(file for file in unclaimed.values() if not rotation.is_empty_archive(file))
        unmatched = [stream for group in self._lost.values() for stream in group]
        for stream in unmatched:
            if stream.file.inode in seen and stream.file.inode not in self.undecided:
                stream.lose_inode()
        return unmatched

    def _claim(self, stream: Stream, inode: Inode, unclaimed: dict[Inode, FileStat]) -> bool:
        file = unclaimed.get(inode)
        if file is None:
            return False
        if file != stream.file or stream.state.presence is not Presence.SETTLED:
            holds = None  # while that cannot be told, the stream keeps the file and stays as it was
            with self._trying(file):
                holds = self._holds(stream, file)
            if holds is False:
                return False
            if holds:
                stream.see(file, self._now)
                if stream.still_for(self._now) >= SETTLE_SECONDS:
                    stream.on(Event.STILL)
        del unclaimed[inode]
        return True

    def _holds(self, stream: Stream, file: FileStat) -> bool | None:
        unchanged = file.same_version(stream.file)
        renamed = os.path.basename(file.path) != os.path.basename(stream.file.path)
        if not stream.has_rows and (renamed or (not unchanged and rotation.may_be_copy(file.path))):
            return False  # the inode may have been reused for a copy of some other stream
        if not unchanged and rotation.looks_reused(stream, file):
            return False
        if not stream.offset:
            if held := self._files.held(file.inode):
                held.refresh()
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
        stream.lose_inode()
        return False

    def _place(self, files: Iterable[FileStat]) -> None:
        # A copy has the first right to a lost stream: the file under the old name may only repeat its rows.
        # And a file with all that was read of a stream has a better right than one with a part.
        rest = sorted(files, key=lambda file: (file.path != uncompressed(file.path), -file.size))
        for partly in (False, True):
            rest = [file for file in rest if not self._is_placed_as_copy(file, partly)]
        # Originals come before the files that may be copies of them.
        for file in sorted(rest, key=lambda file: (rotation.name_changes(file.path), age_of(file.path))):
            with self._trying(file):
                if not self._is_copy(file) and not self._reassign(file, with_rows=False) and (new := self._begin(file)):
                    self._add_present(new)

    def _is_placed_as_copy(self, file: FileStat, partly: bool) -> bool:
        """Given to a lost stream, or left for the next scan."""
        with self._trying(file):
            return (
                bool(self._lost)
                and rotation.may_be_copy(file.path)
                and self._reassign(file, with_rows=True, partly=partly)
            )
        return True

    def _reassign(self, file: FileStat, with_rows: bool, partly: bool = False) -> bool:
        if not self._lost:
            return False
        opened = self._files.get(file)
        heads = [opened.head[:length] for length in range(len(opened.head), -1, -LINE_HASH_BYTES)]
        if len(opened.head) < HEAD_LINES * LINE_HASH_BYTES:
            heads += [head for head in self._lost if head.startswith(opened.head) and head != opened.head]
        candidates = [
            stream
            for head in heads
            for stream in self._lost.get(head, ())
            if (stream.has_rows or not with_rows) and rotation.may_succeed(stream, file)
        ]
        evidence = {stream: self._bytes_in_common(stream, opened) for stream in candidates}
        for stream in sorted(candidates, key=lambda s: (-evidence[s], s.file.inode != file.inode)):
            if not evidence[stream] and file.inode != stream.file.inode:
                continue
            if opened.continues(stream) or (
                partly and rotation.may_be_part(stream, file, opened) and opened.falls_short_of(stream)
            ):
                self._lost[stream.head].remove(stream)
                if not stream.has_rows and series_of(file.path) != stream.series:
                    stream.origin, stream.series = file.path, series_of(file.path)
                if file.inode != stream.file.inode:
                    stream.on(Event.MOVED_TO_COPY if rotation.may_be_copy(file.path) else Event.MOVED_TO_ORIGINAL)
                stream.see(file, self._now)
                self._add_present(stream)
                return True
        return False

    def _bytes_in_common(self, stream: Stream, opened: Opened) -> int:
        """How much a match would prove. A deleted file that is still open can show more than was read of it."""
        held = None if stream.file.inode in self._seen else self._files.held(stream.file.inode)
        if held is None or stream.has_rows:
            return stream.offset
        held.refresh(keep_place=True)
        common = min(len(held.first_bytes), len(opened.first_bytes))
        return common if held.first_bytes[:common] == opened.first_bytes[:common] else 0

    def _is_copy(self, file: FileStat) -> bool:
        """Whether the file only repeats one that is still there, as it does in the middle of a rotation."""
        for stream in self._candidates(file):
            copy, original = self._files.get(file), self._files.get(stream.file, keep_place=True)
            if rotation.repeats(copy, file, original, stream.file):
                stream.copies = tuple(sorted({*stream.copies, file.inode[1]}))
                return True
            if stream.offset and not original.content.compressed and not stream.copied:
                original.refresh()
                if not original.continues(stream):  # truncated since this scan checked it
                    raise MovedError
        return False

    def _add_present(self, stream: Stream) -> None:
        for key in _original_keys(stream):
            self._present[key].append(stream)

    def _candidates(self, file: FileStat) -> list[Stream]:
        same_name = [s for key in _copy_keys(file) for s in self._present.get(key, ())]
        live = [s for name in _live_names(file) for s in self._present.get(name, ())]
        return list(dict.fromkeys(same_name + [s for s in live if s.file.path == uncompressed(s.file.path)]))

    @contextmanager
    def _trying(self, file: FileStat) -> Iterator[None]:
        try:
            yield
        except MovedError:
            self.undecided.add(file.inode)
        except (OSError, ContentError) as error:
            self.undecided.add(file.inode)
            self._on_error(file.path, error)


def keys_of(stream: Stream) -> list[Hashable]:
    """A file can hold this stream, or be a copy of it, only if `keys_for` it has one of these."""
    own: list[Hashable] = [stream.file.inode[1]] if stream.file.inode[1] else []
    if not stream.gone:
        return own + _original_keys(stream)
    names = {unrotated(stream.file.path)} | ({stream.series} if unrotated(stream.origin) == stream.series else set())
    return [*own, *stream.copies, *((Presence.GONE, os.path.basename(name)) for name in names)]


def keys_for(file: FileStat) -> list[Hashable]:
    live = _live_names(file)
    return [*_copy_keys(file), *live, *((Presence.GONE, os.path.basename(name)) for name in live)]


def _original_keys(stream: Stream) -> list[Hashable]:
    path = stream.file.path
    keys: list[Hashable] = [uncompressed(path), *stream.copies]
    if path != stream.origin and path == uncompressed(path):
        keys.append(os.path.basename(stream.series))  # Zeek renames a log, then compresses it into another folder
    return keys


def _copy_keys(file: FileStat) -> list[Hashable]:
    keys: list[Hashable] = [uncompressed(file.path), file.inode[1]]
    if file.path != uncompressed(file.path) and stamp_of(file.path):
        keys.append(os.path.basename(series_of(file.path)))
    return keys


def _live_names(file: FileStat) -> set[str]:
    """The names under which a writer may have written what is now this file."""
    return {unrotated(file.path), series_of(file.path)}
