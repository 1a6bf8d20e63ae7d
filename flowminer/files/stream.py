"""What is remembered of one file's content, through renames, compression and restarts."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from flowminer.files.endings import Ending
from flowminer.files.holes import BLOCK_BYTES, Hole, Wait
from flowminer.files.lifecycle import Event, Growth, Lifecycle, Presence, Progress, Role, after
from flowminer.files.names import Age, age_of, series_of

Inode = tuple[int, int]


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


class Position(NamedTuple):
    """How far a stream was read, and the checksums by which that content is recognised."""

    offset: int = 0  # in the decompressed content
    head: bytes = b""  # a short checksum of each of the first lines read
    tail: int = 0  # the checksum of the bytes before the offset
    has_rows: bool = False  # more was read than a header, which many files share
    began_mid_line: bool = False  # its first line was the end of a row of the file before
    holes: tuple[Hole, ...] = ()  # before the offset, in order


class Mark(NamedTuple):
    """A position that others keep, in plain JSON values, so that the tailer can go back to it."""

    offset: int = 0
    head: str = ""
    tail: int = 0
    has_rows: bool = False
    began_mid_line: bool = False
    holes: tuple[Hole, ...] = ()

    @staticmethod
    def of(position: Position) -> "Mark":
        return Mark(position.offset, position.head.hex(), *position[2:])

    def position(self) -> Position:
        return Position(self.offset, bytes.fromhex(self.head), *self[2:])


START = Mark()


class StreamRecord(NamedTuple):
    origin: str
    file: FileStat
    position: Position
    lifecycle: Lifecycle
    copies: tuple[int, ...]


@dataclass(slots=True, eq=False)
class Stream:
    id: int
    origin: str  # the first name, which gives the series and the stamp
    file: FileStat
    position: Position = field(default_factory=Position)
    state: Lifecycle = field(default_factory=Lifecycle)  # changed only by `on`
    copies: tuple[int, ...] = ()  # inode numbers of files that only repeat this one

    # The rest is worked out again after a restart.
    series: str = field(init=False)
    age: Age = field(init=False)
    changed_at: float | None = None
    gone_at: float | None = None
    hole_wait: Wait | None = None
    searched: FileStat | None = None  # the version of the file in which no line follows the hole at the offset
    _finding: Ending | Exception | None = None  # came with the event that led to the present progress

    def __post_init__(self) -> None:
        self.series = series_of(self.origin)
        self.age = age_of(self.file.path)

    @property
    def offset(self) -> int:
        return self.position.offset

    @property
    def head(self) -> bytes:
        return self.position.head

    @property
    def has_rows(self) -> bool:
        return self.position.has_rows

    @property
    def progress(self) -> Progress:
        return self.state.progress

    @property
    def gone(self) -> bool:
        return self.state.presence is Presence.GONE

    @property
    def copied(self) -> bool:
        return self.state.role is Role.COPY

    @property
    def grew(self) -> bool:
        return self.state.growth is not Growth.NEVER

    @property
    def ending(self) -> Ending | None:
        return self._finding if isinstance(self._finding, Ending) else None

    @property
    def fault(self) -> Exception | None:
        return self._finding if isinstance(self._finding, Exception) else None

    def on(self, event: Event, finding: Ending | Exception | None = None) -> None:
        before, self.state = self.state, after(self.state, event)
        if finding is not None or self.state.progress is not before.progress:
            self._finding = finding

    def see(self, file: FileStat, now: float) -> None:
        """A scan listed `file`, and it holds this stream."""
        if file != self.file or self.gone:
            self.change_to(file, now)
        self.on(Event.LISTED)
        self.gone_at = None

    def change_to(self, file: FileStat, now: float) -> None:
        self.on(Event.RENAMED if file.same_version(self.file) else Event.MODIFIED)
        if file.inode == self.file.inode and file.size > self.file.size > 0:
            self.on(Event.GREW_BY_BYTES if (file.size - self.file.size) % BLOCK_BYTES else Event.GREW_BY_BLOCKS)
        if file.path != self.file.path:
            self.age = age_of(file.path)
        self.file, self.changed_at = file, now

    def lose_inode(self) -> None:
        """The inode holds other content now."""
        self.file = self.file._replace(inode=(self.file.inode[0], 0))

    def still_for(self, now: float) -> float:
        if self.changed_at is None or self.changed_at > now:
            self.changed_at = now
        return now - self.changed_at

    def stops_at_block(self, end: int) -> bool:
        return self.state.growth is Growth.BY_BLOCKS or end % BLOCK_BYTES == 0

    def record(self) -> StreamRecord:
        return StreamRecord(self.origin, self.file, self.position, after(self.state, Event.RESTART), self.copies)
