"""What is remembered of one file's content, through renames, compression and restarts."""

import base64
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flowminer.files.endings import Ending
from flowminer.files.names import Age, age_of, series_of

Inode = tuple[int, int]

_BLOCK_BYTES = 4096  # buffered writers flush multiples of this
_FLAGS = ("done", "gone", "grew", "grew_by_blocks", "copied", "has_rows", "mid_line", "skip_rest", "began_mid_line")


class FileStat(NamedTuple):
    """A file as one scan saw it."""

    path: str
    inode: Inode
    size: int
    mtime_ns: int

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "FileStat":
        return cls(path, (status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns)

    def same_version(self, other: "FileStat") -> bool:
        return self.size == other.size and self.mtime_ns == other.mtime_ns


@dataclass(slots=True, eq=False)
class Stream:
    id: int
    origin: str  # the first name, which gives the series and the stamp
    file: FileStat
    offset: int = 0  # in the decompressed content
    head: bytes = b""  # a short checksum of each of the first lines read
    tail: int = 0  # the checksum of the bytes before the offset
    copies: list[int] = field(default_factory=list)  # inode numbers of files that only repeat this one
    done: bool = False  # all of this version of the file was read
    gone: bool = False
    grew: bool = False
    grew_by_blocks: bool = False
    copied: bool = False  # the file is a copy, so the writer does not hold it
    has_rows: bool = False  # more was read than a header, which many files share
    mid_line: bool = False  # a last line was handed on without its line end
    skip_rest: bool = False  # and that line lacked fields, so what completes it is no row either
    began_mid_line: bool = False  # its first line was the end of a row of the file before

    # The rest is worked out again after a restart.
    series: str = ""
    age: Age = field(init=False)
    changed_at: float | None = None
    gone_at: float | None = None
    settled: bool = True  # checked long enough after its last change that an equal mtime means equal content
    ready: bool = False  # a whole line is known to wait
    stalled: bool = False  # nothing more can be read until the next scan
    ending: Ending | None = None
    fault: Exception | None = None  # why this version of the file cannot be read further

    def __post_init__(self) -> None:
        self.series = series_of(self.origin)
        self.age = age_of(self.file.path)

    def see(self, file: FileStat, now: float) -> None:
        """Takes `file` as this stream's home."""
        if file.path != self.file.path:
            self.age = age_of(file.path)
        if file != self.file or self.gone:
            self.done = self.done and file.same_version(self.file)
            self.changed_at, self.settled, self.fault = now, False, None
        if file.inode == self.file.inode and file.size > self.file.size > 0:
            self.grew, self.grew_by_blocks = True, (file.size - self.file.size) % _BLOCK_BYTES == 0
        if not self.settled:
            self.ready, self.ending = False, None
        self.file, self.gone, self.gone_at = file, False, None

    def lose_inode(self) -> None:
        """The inode holds other content now."""
        self.file = self.file._replace(inode=(self.file.inode[0], 0))

    def still_for(self, now: float) -> float:
        if self.changed_at is None or self.changed_at > now:
            self.changed_at = now
        return now - self.changed_at

    def stops_at_block(self, end: int) -> bool:
        return self.grew_by_blocks or end % _BLOCK_BYTES == 0

    def pack(self) -> list[Any]:
        flags = sum(getattr(self, name) << bit for bit, name in enumerate(_FLAGS))
        path, inode, size, mtime_ns = self.file
        origin = "" if self.origin == path else self.origin
        head = base64.b64encode(self.head).decode()
        return [self.id, origin, path, *inode, size, mtime_ns, self.offset, head, self.tail, flags, *self.copies]

    @classmethod
    def unpack(cls, packed: list[Any]) -> "Stream":
        number, origin, path, device, inode, size, mtime_ns, offset, head, tail, flags, *copies = packed
        file = FileStat(path, (int(device), int(inode)), int(size), int(mtime_ns))
        stream = cls(int(number), origin or path, file, int(offset), base64.b64decode(head), int(tail), copies)
        for bit, name in enumerate(_FLAGS):
            setattr(stream, name, bool(flags >> bit & 1))
        return stream
