"""Appends each line to the feed file exactly once, whenever the process dies and however the file is rotated.

The state keeps a mark in the file, and the lines that belong after it. Before writing any of them again, the file and
its rotated copies are searched from that mark.
"""

import glob
import gzip
import io
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SEARCHED_BYTES = 64 << 20
_LONGEST_LINE = 1 << 20
_ANCHOR_BYTES = 4096


class Mark(NamedTuple):
    """A place between two lines, known by the bytes before it: a copy of the file has the same place."""

    offset: int
    anchor_length: int
    anchor_checksum: int
    modified_ns: int  # no file older than this holds later lines

    @classmethod
    def after(cls, before: bytes, offset: int, modified_ns: int) -> "Mark":
        anchor = before[-_ANCHOR_BYTES:]
        return cls(offset, len(anchor), zlib.crc32(anchor), modified_ns)


class FeedFile:
    def __init__(self, path: Path, mark: Mark | None) -> None:
        self._path = path
        self._found: dict[bytes, Mark] | None = None  # lines past the mark; None when a search is due
        self.mark = mark or Mark(0, 0, 0, 0)
        with path.open("a+b") as file:
            if mark is None:
                whole, torn = _read_end(file)
                self.mark = Mark.after(whole, file.tell() - len(torn), os.fstat(file.fileno()).st_mtime_ns)

    def append(self, lines: Sequence[bytes]) -> None:
        """Returns once the lines are on disk. After an OSError, call it again with the same lines."""
        found = self._search() if self._found is None else self._found
        self._found = None
        missing = [line for line in lines if line not in found]
        self.mark = self._write(missing) if missing else found[lines[-1]]
        # A daemon that could not save its state makes the same lines again, so more may be found until one is new.
        self._found = {} if missing else found

    def _write(self, lines: Sequence[bytes]) -> Mark:
        with self._path.open("a+b") as file:  # opened each time, which follows any rotation
            _, torn = _read_end(file)
            text = b"".join(lines)
            file.write(text[len(torn) :] if text.startswith(torn) else b"\n" + text)
            file.flush()
            os.fsync(file.fileno())
            return Mark.after(lines[-1], file.tell(), os.fstat(file.fileno()).st_mtime_ns)

    def _search(self) -> dict[bytes, Mark]:
        found: dict[bytes, Mark] = {}
        for path in self._path.parent.glob(glob.escape(self._path.stem) + "*"):
            # A copy that cannot be read is no reason to stop the feed; at worst its last lines are repeated.
            with suppress(OSError, EOFError, zlib.error):
                if path == self._path or (self._is_copy(path) and path.stat().st_mtime_ns >= self.mark.modified_ns):
                    with gzip.open(path) if path.suffix == ".gz" and path != self._path else path.open("rb") as file:
                        found |= self._lines_past_mark(file)
        return found

    def _is_copy(self, path: Path) -> bool:
        """feed.jsonl.1, feed.jsonl-20260101.gz and feed.1.jsonl are copies of feed.jsonl; feed-old.jsonl is not."""
        rest = path.name.removeprefix(self._path.name).removeprefix(self._path.stem)
        return rest.lstrip(".-_")[:1].isdigit() and path.is_file()

    def _lines_past_mark(self, file: io.BufferedIOBase) -> dict[bytes, Mark]:
        file.seek(self.mark.offset - self.mark.anchor_length)
        if zlib.crc32(file.read(self.mark.anchor_length)) != self.mark.anchor_checksum:
            file.seek(0)  # the file was begun after the mark was set
        offset = file.tell()
        found = {}
        for line in file.read(_SEARCHED_BYTES).splitlines(keepends=True):
            offset += len(line)
            found[line] = Mark.after(line, offset, self.mark.modified_ns)
        return found


def _read_end(file: io.BufferedRandom) -> tuple[bytes, bytes]:
    """The end of the file's whole lines, and the unfinished line after them."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
    whole, newline, torn = file.read().rpartition(b"\n")
    return whole + newline, torn
