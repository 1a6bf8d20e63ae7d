"""Takes the next lines of a stream, and moves its offset past them."""

import os

from flowminer.files.content import LOOK_BACK_BYTES
from flowminer.files.endings import WAIT_SECONDS, Activity, Completeness, judge, starts_whole
from flowminer.files.holes import HOLE_WAIT_SECONDS, MAX_HOLES, Hole, Wait
from flowminer.files.lifecycle import Boundary, Event, Progress
from flowminer.files.lines import Lines, cut, skip_nuls
from flowminer.files.names import is_rotated
from flowminer.files.opened import LINE_HASH_BYTES, MovedError, Opened, OpenFiles
from flowminer.files.stream import Stream

_ONE_LINE = 1  # a limit that no two lines fit


class Reader:
    def __init__(self, files: OpenFiles) -> None:
        self._files = files

    def probe(self, stream: Stream, now: float) -> None:
        """Finds out whether the stream has a whole line, a last line with no end, a hole, or nothing."""
        opened = self._open(stream)
        while stream.progress is Progress.UNKNOWN:
            before = opened.bytes_before(_start(stream, opened))
            line = self._cut(stream, opened, _ONE_LINE)
            if line.whole or _filled_hole(stream, opened):
                stream.on(Event.FOUND_LINES)
            elif opened.content.error:
                raise opened.content.error
            elif line.at_hole:
                stream.on(Event.FOUND_HOLE)
                if not (wait := stream.hole_wait) or line.end >= wait.size or wait.since > now:
                    stream.hole_wait = Wait(now, opened.length())
                if hole_is_overdue(stream, now):
                    self._skip_hole(stream, opened, line, _split(opened, before))
            elif line.data:
                ending = judge(line.data, line.end, _split(opened, before), stream.stops_at_block(line.end))
                stream.on(Event.FOUND_LAST_LINE, ending)
            else:
                stream.on(Event.FOUND_END)
                if opened.content.compressed:
                    self._files.close(stream.file.inode)

    def take(self, stream: Stream, limit: int) -> bytes:
        """May be empty, when all there was is the end of a line already handed on."""
        opened, boundary = self._open(stream), stream.state.boundary
        # Going back in an archive means inflating it again, so there the holes come last.
        if not opened.content.compressed and (hole := _filled_hole(stream, opened)):
            return self._take_filled(stream, opened, hole, limit)
        mid_line = boundary is not Boundary.LINE_END
        lines = self._cut(stream, opened, _ONE_LINE if mid_line else limit)
        if not lines.whole:
            if hole := _filled_hole(stream, opened):
                return self._take_filled(stream, opened, hole, limit)
            raise MovedError
        self._advance(stream, opened, Event.TOOK_LINES, lines.end)
        return b"" if boundary is Boundary.FRAGMENT or (mid_line and not lines.data.strip()) else lines.data

    def take_ending(self, stream: Stream) -> bytes:
        assert stream.ending
        ending, skip = stream.ending, stream.state.boundary is Boundary.FRAGMENT
        opened = self._open(stream)
        expected = Lines(ending.text, ending.end, False)
        if not opened.content.compressed and self._cut(stream, opened, _ONE_LINE) != expected:
            stream.on(Event.RECHECK)  # the writer went on since the scan
            return b""
        self._advance(stream, opened, Event.TOOK_FRAGMENT if ending.lacks_fields else Event.TOOK_ROW, ending.end)
        return b"" if skip else ending.text

    def take_split_row(self, stream: Stream, successor: Stream) -> bytes:
        """The row that a rotation cut in two, if the successor starts with its second half."""
        assert stream.ending
        opened = self._open(successor)
        line = self._cut(successor, opened, _ONE_LINE)
        has_header = (
            not stream.position.began_mid_line and opened.head[:LINE_HASH_BYTES] == stream.head[:LINE_HASH_BYTES]
        )
        row = line.whole and not has_header and stream.ending.joined(line.data, stream.copied)
        if not row or not self.take_ending(stream):
            return b""
        self._advance(successor, opened, Event.TOOK_LINES, line.end)
        successor.position = successor.position._replace(began_mid_line=True)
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
        stop_at_hole = not opened.content.compressed and len(stream.position.holes) < MAX_HOLES
        return cut(opened.content, opened.text_format, _start(stream, opened), limit, stop_at_hole)

    def _skip_hole(self, stream: Stream, opened: Opened, line: Lines, before: list[bytes]) -> None:
        """Goes on at the first row after the hole that `line` runs into, if there is one yet."""
        end = line.end
        while line.at_hole and stream.searched != stream.file:
            end = max(skip_nuls(opened.content, line.end), line.end + len(opened.text_format.newline))
            end -= (end - line.end) % len(opened.text_format.newline)
            line = cut(opened.content, opened.text_format, end, _ONE_LINE, stop_at_hole=True)
        if line.whole:
            # A writer that starts again after a crash puts a whole row straight after the NULs.
            following = opened.text_format.to_lines(opened.content.read(line.end, LOOK_BACK_BYTES))
            if not starts_whole(line.data, before + following.splitlines()):
                end = line.end
            hole = Hole(_start(stream, opened), end, stream.state.boundary is not Boundary.LINE_END)
            self._advance(stream, opened, Event.SKIPPED_HOLE, end, (*stream.position.holes, hole))
        else:
            stream.searched = stream.file

    def _take_filled(self, stream: Stream, opened: Opened, hole: Hole, limit: int) -> bytes:
        limit = _ONE_LINE if hole.starts_mid_line else min(limit, hole.end - hole.start)
        lines = cut(opened.content, opened.text_format, hole.start, limit, stop_at_hole=True)
        if not lines.whole:
            raise MovedError
        rest = [Hole(lines.end, hole.end)] if lines.end < hole.end else []
        holes = sorted([*rest, *(other for other in stream.position.holes if other != hole)])
        self._advance(stream, opened, Event.TOOK_FILLED_LINES, stream.offset, tuple(holes))
        # A line that reaches over either end of the hole was counted by its part outside.
        return b"" if hole.starts_mid_line or lines.end > hole.end else lines.data

    def _advance(
        self, stream: Stream, opened: Opened, event: Event, end: int, holes: tuple[Hole, ...] | None = None
    ) -> None:
        holes = stream.position.holes if holes is None else holes
        tail, first_bytes, text_format = opened.tail_before(end, holes), opened.first_bytes, opened.text_format
        if not opened.content.compressed:  # it may have been truncated and written again while it was read
            opened.refresh()
            same_start = opened.text_format == text_format and opened.first_bytes.startswith(first_bytes)
            if not same_start or not opened.continues(stream) or opened.length() < end:
                raise MovedError
        head, has_rows = opened.head_before(end)
        if holes:  # a fill changes the lines from there on
            head, _ = opened.head_before(holes[0].start)
        stream.position = stream.position._replace(offset=end, head=head, tail=tail, has_rows=has_rows, holes=holes)
        stream.searched = None
        stream.on(event)


def hole_is_overdue(stream: Stream, now: float) -> bool:
    """Whether the stream stands at a hole that it has waited for, or that is in a file long unchanged."""
    if stream.progress is not Progress.HOLE or stream.hole_wait is None:
        return False
    return now - min(stream.hole_wait.since, stream.file.mtime_ns / 1e9) >= HOLE_WAIT_SECONDS


def _filled_hole(stream: Stream, opened: Opened) -> Hole | None:
    """The first hole that now starts with a whole line."""
    for hole in stream.position.holes:
        if cut(opened.content, opened.text_format, hole.start, _ONE_LINE, stop_at_hole=True).whole:
            # A copy that falls short of the offset cannot be checked, so nothing is taken from it.
            return hole if opened.continues(stream) else None
    return None


def _start(stream: Stream, opened: Opened) -> int:
    return max(stream.offset, opened.text_format.start)


def _split(opened: Opened, before: bytes) -> list[bytes]:
    """The whole lines in the bytes before the offset."""
    return opened.text_format.to_lines(before).split(b"\n")[len(before) == LOOK_BACK_BYTES :]


def _is_deleted(stream: Stream, opened: Opened | None) -> bool:
    return stream.gone and opened is not None and opened.status().st_nlink == 0


def _was_rotated(stream: Stream) -> bool:
    return is_rotated(stream.file.path) or os.path.basename(stream.file.path) != os.path.basename(stream.origin)
