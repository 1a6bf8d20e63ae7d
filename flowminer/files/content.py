"""A file's content by offset, whether it is plain, compressed, nfcapd's or a pipe."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import BinaryIO

from flowminer.files import nfdump

# Flow files shrink 5 to 30 times. A small file may inflate freely, as one of repeated rows does.
MAX_INFLATION = 200
FREE_INFLATION_BYTES = 128 << 20

MAGIC_BYTES = 10
LOOK_BACK_BYTES = 4096  # this much before a released offset can still be read at no cost

_PIECE_BYTES = 1 << 18
_ZSTD_FEED_BYTES = 512  # zstandard has no cap on a call's output, and these can hold 16 MiB


class ContentError(Exception):
    """The rest of the content cannot be read. The message does not name the file."""


class TruncatedError(ContentError):
    """An archive stops short, perhaps because it is still being written."""


class Content:
    """A plain file."""

    compressed = False
    error: ContentError | None = None  # why a read came back short, unless the content simply ends there

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def read(self, offset: int, size: int) -> bytes:
        """Fewer than `size` bytes only at the end."""
        self.file.seek(offset)
        return self.file.read(size)

    def release(self, offset: int) -> None:
        """Promises that nothing before `offset` is wanted soon."""


class Sequential(Content):
    """An archive, an nfcapd file or a pipe. Reading before the released offset starts over, which a pipe cannot."""

    def __init__(self, file: BinaryIO, head: bytes) -> None:
        super().__init__(file)
        self._inflate = next((inflate for magic, inflate in _ARCHIVES if re.match(magic, head, re.S)), None)
        self.compressed = self._inflate is not None or re.match(nfdump.MAGIC, head) is not None
        self._begin(head)

    def read(self, offset: int, size: int) -> bytes:
        if offset < self._start:
            self.file.seek(0)
            self._begin(b"")
        self._fill(offset + size)
        return bytes(memoryview(self._buffer)[offset - self._start : offset - self._start + size])

    def release(self, offset: int) -> None:
        self._released = offset
        self._trim()

    def _begin(self, head: bytes) -> None:
        self._source = _Source(self.file, head)
        source = io.BufferedReader(self._source)
        self._pieces = _as_text(self._inflate(source), None) if self._inflate else _as_text(_pieces(source), self.file)
        self._buffer = bytearray()
        self._start = self._released = 0
        self.error = None

    def _trim(self) -> None:
        spare = max(0, min(self._released - LOOK_BACK_BYTES - self._start, len(self._buffer)))
        del self._buffer[:spare]
        self._start += spare

    def _fill(self, end: int) -> None:
        while self.error is None and self._start + len(self._buffer) < end:
            try:
                piece = next(self._pieces, None)
            except EOFError:
                self.error = TruncatedError("the archive is cut short")
                return
            except nfdump.NfdumpError as error:
                self.error = TruncatedError(f"nfdump cannot read all of it ({error})")
                return
            except (OSError, zlib.error, lzma.LZMAError, ContentError) as error:
                if isinstance(error, OSError) and error.errno:
                    raise
                self.error = ContentError(f"the archive is damaged ({error})")
                return
            if piece is None:
                return
            self._buffer += piece
            self._trim()
            most = max(FREE_INFLATION_BYTES, MAX_INFLATION * self._source.count)
            if self._inflate and self._start + len(self._buffer) > most:
                self.error = ContentError(f"inflates more than {MAX_INFLATION} times, which no flow file does")


def open_content(file: BinaryIO) -> Content:
    """Tells compression by the first bytes."""
    has_size = file.seekable() and file.seek(0, os.SEEK_END) > 0  # a device can seek, but has no end
    if has_size:
        file.seek(0)
    head = file.read(MAGIC_BYTES)
    sequential = Sequential(file, head)
    return Content(file) if has_size and not sequential.compressed else sequential


class _Source(io.RawIOBase):
    """Puts back the bytes that were read for the magic, and counts what is taken."""

    def __init__(self, file: BinaryIO, head: bytes) -> None:
        self._file, self._head, self.count = file, head, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data, self._head = self._head or self._file.read(len(buffer)), b""
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


def _pieces(file: io.BufferedIOBase) -> Iterator[bytes]:
    # read1, since read would throw away what it had when it came to damage.
    while piece := file.read1(_PIECE_BYTES):
        yield piece


def _as_text(pieces: Iterator[bytes], file: BinaryIO | None) -> Iterator[bytes]:
    first = next(filter(None, pieces), b"")
    content = chain([first], pieces)
    yield from nfdump.csv_pieces(content, file) if re.match(nfdump.MAGIC, first) else content


def _zstd_pieces(file: BinaryIO) -> Iterator[bytes]:
    # zstandard's own stream reader takes a truncated frame for the end.
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    data = file.read(_ZSTD_FEED_BYTES)
    while data:
        frame = decompressor.decompressobj()
        while not frame.eof:
            if not data:
                raise EOFError
            try:
                yield frame.decompress(data)
            except zstandard.ZstdError as error:
                raise ContentError(error) from error
            data = frame.unused_data or file.read(_ZSTD_FEED_BYTES)


_ARCHIVES: list[tuple[bytes, Callable[[BinaryIO], Iterator[bytes]]]] = [
    (rb"\x1f\x8b", lambda file: _pieces(gzip.GzipFile(fileobj=file))),
    (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd_pieces),
    (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", lambda file: _pieces(bz2.BZ2File(file))),
    (rb"\xfd7zXZ\x00", lambda file: _pieces(lzma.LZMAFile(file))),  # noqa: SIM115
]
