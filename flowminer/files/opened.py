"""Open files, few at a time, and the checksums by which their content is recognised."""

import os
import zlib
from collections.abc import Callable

from flowminer.files.content import LOOK_BACK_BYTES, Content, ContentError, open_content
from flowminer.files.holes import Hole, blank
from flowminer.files.lines import MAX_LINE_BYTES, TextFormat, text_format_of
from flowminer.files.stream import FileStat, Inode, Stream

MAX_OPEN_FILES = 128
LINE_HASH_BYTES = 2
HEAD_LINES = 16  # Zeek's header alone has eight

_HEAD_BYTES = 1 << 14


class MovedError(Exception):
    """The file changed under us. The next scan will find out how."""


class Opened:
    def __init__(self, file: FileStat) -> None:
        try:
            # Unbuffered, since a buffer would outlive a truncation. A pipe put in the file's place must not block.
            self._file = os.fdopen(os.open(file.path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
        except FileNotFoundError as error:
            raise MovedError from error
        self._version: FileStat | None = None
        self.first_bytes = b""
        self.text_format = TextFormat(0, "ascii", "\n")
        if FileStat.of(file.path, self.status()).inode != file.inode:
            self.close()
            raise MovedError

    @property
    def is_archive(self) -> bool:
        return self._version is not None and self.content.compressed

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def position(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        self._file.close()

    def refresh(self, keep_place: bool = False) -> None:
        """Looks at the file's start again. An archive keeps its place if it is unchanged, or if asked to."""
        version = FileStat.of("", self.status())
        if self.is_archive and (keep_place or version == self._version):
            return
        self._version, self._length = None, -1
        content = open_content(self._file)
        # An empty file passes for a pipe, which would stay at its end when the file grew.
        self.content = content if content.compressed else Content(self._file)
        nuls = self.text_format.start
        hole_remains = nuls and not self.content.compressed and self.content.read(nuls - 1, 1) == b"\0"
        self.text_format = text_format_of(
            self.content, nuls if hole_remains and self.content.read(0, 1) == b"\0" else 0
        )
        self.first_bytes = self.content.read(self.text_format.start, _HEAD_BYTES)
        if self.first_bytes.startswith(b"PAR1"):
            raise ContentError("a Parquet file cannot be followed; mine and replay read it")
        self._lines = self.first_bytes.split(self.text_format.newline, HEAD_LINES)[:-1]
        self.head = b"".join(map(_line_hash, self._lines))
        self._version = version

    def head_before(self, offset: int) -> tuple[bytes, bool]:
        """The hashes of the lines that end by `offset`, and whether those are more than a header."""
        count = min(
            len(self._lines), self.first_bytes.count(self.text_format.newline, 0, offset - self.text_format.start)
        )
        rows = sum(not line.startswith(b"#") for line in self._lines[:count])
        return self.head[: count * LINE_HASH_BYTES], rows > 1 or offset - self.text_format.start > _HEAD_BYTES

    def bytes_before(self, offset: int) -> bytes:
        start = max(min(self.text_format.start, offset), offset - LOOK_BACK_BYTES)
        self.content.release(offset)
        return self.content.read(start, offset - start)

    def tail_before(self, offset: int, holes: tuple[Hole, ...] = ()) -> int:
        data = self.bytes_before(offset)
        return zlib.crc32(blank(data, offset - len(data), holes))

    def length(self) -> int:
        """Of the content. For an archive this costs one inflation."""
        if not self.content.compressed:
            return self.status().st_size
        if self._length < 0:
            position = 0
            while piece := self.content.read(position, MAX_LINE_BYTES):
                position += len(piece)
                self.content.release(position)
            self._length = position
        return self._length

    def continues(self, stream: Stream) -> bool:
        """Whether the file holds what was read of the stream."""
        read = stream.position
        return self.head.startswith(read.head) and self.tail_before(read.offset, read.holes) == read.tail

    def falls_short_of(self, stream: Stream) -> bool:
        """Whether the file is a copy made before the stream's last rows were written."""
        shared = min(len(self.head), len(stream.head))
        # A header proves nothing about half a row that follows it.
        telling = shared > LINE_HASH_BYTES or (shared > 0 and self.first_bytes.endswith(self.text_format.newline))
        return telling and self.head[:shared] == stream.head[:shared] and self.length() < stream.offset


def _line_hash(line: bytes) -> bytes:
    return zlib.crc32(line).to_bytes(4)[:LINE_HASH_BYTES]


class OpenFiles:
    """The files used last stay open, so that one that is moved or deleted can be read to its end."""

    def __init__(self) -> None:
        self._files: dict[Inode, Opened] = {}

    def get(self, file: FileStat, keep_place: bool = False) -> Opened:
        opened = self._files.pop(file.inode) if file.inode in self._files else Opened(file)
        self._files[file.inode] = opened
        if len(self._files) > MAX_OPEN_FILES:
            self.close(next(iter(self._files)))
        opened.refresh(keep_place)
        return opened

    def held(self, inode: Inode) -> Opened | None:
        return self._files.get(inode)

    def close(self, inode: Inode) -> None:
        if opened := self._files.pop(inode, None):
            opened.close()

    def keep(self, wanted: Callable[[Inode], bool]) -> None:
        for inode in [inode for inode in self._files if not wanted(inode)]:
            self.close(inode)
