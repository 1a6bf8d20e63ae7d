"""Takes the next lines of a stream, and moves its offset past them."""

import os

from flowminer.files.content import LOOK_BACK_BYTES
from flowminer.files.endings import WAIT_SECONDS, Activity, Completeness, judge
from flowminer.files.lines import Lines, cut
from flowminer.files.names import is_rotated
from flowminer.files.opened import LINE_HASH_BYTES, MovedError, Opened, OpenFiles
from flowminer.files.stream import Stream

_ONE_LINE = 1  # a limit that no two lines fit


class Reader:
    def __init__(self, files: OpenFiles) -> None:
        self._files = files

    def probe(self, stream: Stream) -> None:
        """Finds out whether the stream has a whole line, a last line with no end, or nothing."""
        opened = self._open(stream)
        offset = max(stream.offset, opened.text_format.start)
        before = opened.bytes_before(offset)
        line = self._cut(stream, opened, _ONE_LINE)
        if line.whole:
            stream.ready = True
        elif opened.content.error:
            raise opened.content.error
        elif line.data:
            recent = opened.text_format.to_lines(before).split(b"\n")[len(before) == LOOK_BACK_BYTES :]
            stream.ending = judge(line.data, line.end, recent, stream.stops_at_block(line.end))
        else:
            stream.done = True
            if opened.content.compressed:
                self._files.close(stream.file.inode)

    def take(self, stream: Stream, limit: int) -> bytes:
        """May be empty, when all there was is the end of a line already handed on."""
        opened = self._open(stream)
        lines = self._cut(stream, opened, _ONE_LINE if stream.mid_line else limit)
        if not lines.whole:
            raise MovedError
        skip = stream.mid_line and (stream.skip_rest or not lines.data.strip())
        self._advance(stream, opened, lines.end)
        return b"" if skip else lines.data

    def take_ending(self, stream: Stream) -> bytes:
        assert stream.ending
        ending, skip = stream.ending, stream.skip_rest
        opened = self._open(stream)
        if not opened.content.compressed and self._cut(stream, opened, _ONE_LINE) != (ending.text, ending.end, False):
            stream.ending = None  # the writer went on since the scan
            return b""
        self._advance(stream, opened, ending.end)
        stream.mid_line, stream.skip_rest = True, skip or ending.lacks_fields
        return b"" if skip else ending.text

    def take_split_row(self, stream: Stream, successor: Stream) -> bytes:
        """The row that a rotation cut in two, if the successor starts with its second half."""
        assert stream.ending
        opened = self._open(successor)
        line = self._cut(successor, opened, _ONE_LINE)
        has_header = not stream.began_mid_line and opened.head[:LINE_HASH_BYTES] == stream.head[:LINE_HASH_BYTES]
        row = line.whole and not has_header and stream.ending.joined(line.data, stream.copied)
        if not row or not self.take_ending(stream):
            return b""
        self._advance(successor, opened, line.end)
        successor.began_mid_line = True
        return row

    def ending_is_due(self, stream: Stream, superseded: bool, now: float) -> bool:
        assert stream.ending
        opened = self._files.held(stream.file.inode)
        is_archive = opened and opened.is_archive
        rotated = superseded or stream.gone or stream.copied or _was_rotated(stream)
        # An archive may gain another member, and one made by rotation may have the rest of its row in the next file.
        if _is_deleted(stream, opened) or (
            is_archive and not rotated and stream.ending.completeness is not Completeness.TORN
        ):
            activity = Activity.CLOSED
        elif rotated or is_archive:
            activity = Activity.ROTATED
        else:
            activity = Activity.GROWING if stream.grew else Activity.FOUND
        return stream.still_for(now) >= WAIT_SECONDS[activity][stream.ending.completeness]

    def _open(self, stream: Stream) -> Opened:
        # Before any row is read there is no checksum by which to notice a truncation since the scan.
        held = self._files.held(stream.file.inode)
        first_bytes = held.first_bytes if held and not stream.has_rows else b""
        opened = self._files.get(stream.file, keep_place=True)
        if not opened.first_bytes.startswith(first_bytes):
            raise MovedError
        return opened

    def _cut(self, stream: Stream, opened: Opened, limit: int) -> Lines:
        if not opened.continues(stream):
            if stream.copied and opened.falls_short_of(stream):
                return Lines(b"", stream.offset, False)
            raise MovedError
        return cut(opened.content, opened.text_format, max(stream.offset, opened.text_format.start), limit)

    def _advance(self, stream: Stream, opened: Opened, end: int) -> None:
        tail, first_bytes, text_format = opened.tail_before(end), opened.first_bytes, opened.text_format
        if not opened.content.compressed:  # it may have been truncated and written again while it was read
            opened.refresh()
            same_start = opened.text_format == text_format and opened.first_bytes.startswith(first_bytes)
            if not same_start or not opened.continues(stream) or opened.length() < end:
                raise MovedError
        stream.offset, stream.tail = end, tail
        stream.head, stream.has_rows = opened.head_before(end)
        stream.ready = stream.mid_line = stream.skip_rest = False
        stream.ending = None


def _is_deleted(stream: Stream, opened: Opened | None) -> bool:
    return stream.gone and opened is not None and opened.status().st_nlink == 0


def _was_rotated(stream: Stream) -> bool:
    return is_rotated(stream.file.path) or os.path.basename(stream.file.path) != os.path.basename(stream.origin)
