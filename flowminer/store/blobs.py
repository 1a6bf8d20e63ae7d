"""Named arrays in the state: numpy's npz, cut into rows so that writing never copies a large pane whole."""

import io
import sqlite3
from collections.abc import Mapping
from typing import Any
from zipfile import ZipFile

from numpy.lib.format import read_array, write_array
from numpy.typing import NDArray

from flowminer.store.database import DamageError

Arrays = dict[str, NDArray[Any]]

PART_BYTES = 1 << 20


def write_blob(database: sqlite3.Connection, name: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    # Not np.savez, which takes the names as keywords and so reserves some.
    parts = _Parts(database, name)
    with ZipFile(parts, "w") as archive:
        archive.comment = b"%d" % len(arrays)  # a zip's directory has no checksum, so it could lose an entry unnoticed
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)
    parts.insert()


def read_blob(database: sqlite3.Connection, name: str) -> Arrays:
    """Writable, aligned arrays."""
    blob = io.BytesIO()
    query = "SELECT CAST(data AS BLOB) FROM blobs WHERE name = ? ORDER BY part"
    blob.writelines(data for (data,) in database.execute(query, (name,)))
    if not _is_whole(blob):
        raise DamageError(f"the arrays {name!r} are missing or fail their checksum")
    with ZipFile(blob) as archive:
        return {
            key.removesuffix(".npy"): read_array(archive.open(key), allow_pickle=False) for key in archive.namelist()
        }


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
