"""Named arrays in the state: numpy's npz, cut into rows so that writing never copies a large pane whole.

A large array of numbers is compressed as Blosc does it: all the first bytes of its numbers, then all the second, and so
on. The high bytes hardly vary, so that is both smaller and quicker than compressing the numbers as they lie.
"""

import io
import sqlite3
from collections.abc import Callable, Mapping
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import zstandard
from numpy.lib import format as npy
from numpy.typing import NDArray

from flowminer.store.database import DamageError

Arrays = dict[str, NDArray[Any]]

PART_BYTES = 1 << 20
_LEAST_COMPRESSED = 256  # bytes
_PLAIN, _COMPRESSED = "npy", "zst"


def write_blob(database: sqlite3.Connection, name: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    # Not np.savez, which takes the names as keywords and so reserves some.
    parts = _Parts(database, name)
    with ZipFile(parts, "w") as archive:
        archive.comment = b"%d" % len(arrays)  # a zip's directory has no checksum, so it could lose an entry unnoticed
        for key, array in arrays.items():
            compresses = array.dtype.kind in "iuf" and array.nbytes >= _LEAST_COMPRESSED
            with archive.open(f"{key}.{_COMPRESSED if compresses else _PLAIN}", "w", force_zip64=True) as member:
                if compresses:
                    _compress(member, np.ascontiguousarray(array))
                else:
                    npy.write_array(member, array, allow_pickle=False)
    parts.insert()


def read_blob(database: sqlite3.Connection, name: str) -> Arrays:
    """Writable, aligned arrays."""
    blob = io.BytesIO()
    query = "SELECT CAST(data AS BLOB) FROM blobs WHERE name = ? ORDER BY part"
    blob.writelines(data for (data,) in database.execute(query, (name,)))
    if not _is_whole(blob):
        raise DamageError(f"the arrays {name!r} are missing or fail their checksum")
    with ZipFile(blob) as archive:
        readers: dict[str, Callable[[IO[bytes]], NDArray[Any]]] = {_PLAIN: npy.read_array, _COMPRESSED: _decompress}
        names = (name.rpartition(".") for name in archive.namelist())
        return {key: readers[kind](archive.open(f"{key}.{kind}")) for key, _, kind in names}


def _compress(file: IO[bytes], array: NDArray[Any]) -> None:
    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
    with zstandard.ZstdCompressor(level=1).stream_writer(file, closefd=False) as writer:
        for plane in _planes(array):
            writer.write(plane.copy().data)
            writer.flush()  # so that each has its own table of codes


def _decompress(file: IO[bytes]) -> NDArray[Any]:
    npy.read_magic(file)
    shape, _, dtype = npy.read_array_header_1_0(file)
    array = np.empty(shape, dtype)
    with zstandard.ZstdDecompressor().stream_reader(file) as reader:
        for plane in _planes(array):
            plane[:] = np.frombuffer(reader.read(len(plane)), np.uint8)
    return array


def _planes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view with a line for each byte of a number."""
    return array.reshape(-1, 1).view(np.uint8).T


def _is_whole(blob: io.BytesIO) -> bool:
    try:
        with ZipFile(blob) as archive:
            return archive.testzip() is None and archive.comment == b"%d" % len(archive.namelist())
    except MemoryError:
        raise
    except Exception:  # zipfile has half a dozen types of error for bad bytes
        return False


class _Parts:
    """A file that can only be written, and whose content becomes rows."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database, self._name = database, name
        self._part = bytearray()
        self._count = 0
        self._failed = False

    def write(self, data: bytes, /) -> int:
        rest = memoryview(data)
        # ZipFile writes on while an error unwinds, and by then SQLite may have ended the transaction.
        while rest and not self._failed:
            room = PART_BYTES - len(self._part)
            self._part += rest[:room]
            rest = rest[room:]
            if len(self._part) == PART_BYTES:
                self.insert()
        return len(data)

    def insert(self) -> None:
        try:
            self._database.execute("INSERT INTO blobs VALUES (?, ?, ?)", (self._name, self._count, self._part))
        except BaseException:
            self._failed = True
            raise
        self._part, self._count = bytearray(), self._count + 1

    def flush(self) -> None:
        """ZipFile asks for this, but a part ends only when it is full."""

    def close(self) -> None:
        """ZipFile does not close a file that it was given."""
