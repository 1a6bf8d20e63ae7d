"""The state file's name, tables and format version, for the daemon and for those who only read it."""

import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path

import zstandard

from flowminer.errors import FlowminerError

FILE_NAME = "state.db"
FORMAT = 3
_LEAST_COMPRESSED = 2000  # characters of a record; a shorter one shares its page with others anyway

TABLES = (
    "CREATE TABLE records (key TEXT PRIMARY KEY, checksum INTEGER NOT NULL, value TEXT NOT NULL)",
    "CREATE TABLE blobs (name TEXT, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (name, part))",
    # `ended` is by the wall clock, and NULL while the incident is firing.
    # `carried` marks one that was carried over from a damaged state.
    "CREATE TABLE incidents (number INTEGER PRIMARY KEY, id TEXT NOT NULL, ended REAL, firing TEXT, resolved TEXT, "
    "carried INTEGER NOT NULL DEFAULT 0)",
    "CREATE INDEX incidents_by_end ON incidents (ended, id)",
)


class DamageError(Exception):
    """The file does not hold what was written to it. Only a checksum or SQLite can tell that."""


def format_of(database: sqlite3.Connection, folder: Path) -> int:
    """0 until the first commit. Refuses a format that this release does not know."""
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise FlowminerError(
            f"{folder}: the state is from a newer flowminer (format {found}; this one reads up to {FORMAT}). "
            "Upgrade, or use another state folder."
        )
    return int(found)


def read_rows(database: sqlite3.Connection) -> dict[str, str]:
    """The table of records, of any format."""
    query = "SELECT key, checksum, value FROM records"
    rows = [(key, stored, _text(value)) for key, stored, value in database.execute(query)]
    if any(stored != checksum(key, value) for key, stored, value in rows):
        raise DamageError("a record fails its checksum")
    return {key: value for key, _, value in rows}


def write_rows(database: sqlite3.Connection, rows: Iterable[tuple[str, str | None]]) -> None:
    """A value of None deletes its row. A row that has its value already is not written."""
    for key, value in rows:
        if value is None:
            database.execute("DELETE FROM records WHERE key = ?", (key,))
        else:
            database.execute(
                "INSERT INTO records VALUES (?1, ?2, ?3) "
                "ON CONFLICT (key) DO UPDATE SET checksum = ?2, value = ?3 WHERE value != ?3",
                (key, checksum(key, value), _stored(value)),
            )


def checksum(key: str, value: str) -> int:
    return zlib.crc32(f"{key}\n{value}".encode())


def _stored(value: str) -> str | bytes:
    return value if len(value) < _LEAST_COMPRESSED else zstandard.compress(value.encode(), level=1)


def _text(stored: str | bytes) -> str:
    if not isinstance(stored, bytes):
        return stored
    try:
        return zstandard.ZstdDecompressor().stream_reader(stored).read().decode()  # which trusts no stated size
    except (zstandard.ZstdError, UnicodeDecodeError):
        raise DamageError("a record cannot be decompressed") from None
