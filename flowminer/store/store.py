"""The locked state folder. Each commit is one SQLite transaction that writes only what changed.

The journal is a rollback journal, not a write-ahead log. Most bytes are new panes, which it writes once where a log
would write them twice, and it lets the state be read when the disk has no room left.
"""

import fcntl
import logging
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from flowminer.alerts.model import Alert
from flowminer.errors import FlowminerError
from flowminer.store.blobs import Arrays, decode, encode
from flowminer.store.database import FILE_NAME, FORMAT, TABLES, has_tables
from flowminer.store.incidents import write_incidents

log = logging.getLogger(__name__)

KEPT_DAMAGED = 3
_PAGE_BYTES = 16384
_SPARE_PAGES = (256 << 20) // _PAGE_BYTES
_SETTINGS = f"""
    PRAGMA page_size = {_PAGE_BYTES};
    PRAGMA journal_mode = TRUNCATE;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = OFF;
"""
# These speak of the machine. Any other error from SQLite speaks of the file's content.
_NOT_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


class StoreError(FlowminerError):
    """The state cannot be read or written just now; what is on disk is intact."""


def is_damage(error: Exception) -> bool:
    """Whether an error met while using the state is the fault of its content."""
    if isinstance(error, OSError | MemoryError | StoreError):
        return False
    return getattr(error, "sqlite_errorcode", 0) & 0xFF not in _NOT_DAMAGE


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.records: Mapping[str, str] = {}  # as last committed; empty at a first start
        self._file = folder / FILE_NAME
        self._blob_names: set[str] = set()
        self._lock: int | None = None
        self._database: sqlite3.Connection | None = None

    def open(self) -> None:
        try:
            self._connect()
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from None

    def close(self) -> None:
        self._disconnect()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def load(self, name: str) -> Arrays:
        rows = self._connect().execute("SELECT data FROM blobs WHERE name = ? ORDER BY part", (name,))
        return decode(data for (data,) in rows)

    def commit(
        self, records: Mapping[str, str], blobs: Mapping[str, Callable[[], Arrays]] | None, alerts: Iterable[Alert]
    ) -> None:
        """Makes these the whole state, or raises StoreError and changes nothing. With no `blobs`, they stay."""
        try:
            database = self._connect()
            database.execute("BEGIN IMMEDIATE")
            if not has_tables(database, self.folder):
                for statement in (*TABLES, f"PRAGMA user_version = {FORMAT}"):
                    database.execute(statement)
            self._write_records(database, records)
            write_incidents(database, alerts, time.time())
            if blobs is not None:
                self._write_blobs(database, blobs)
            database.execute("COMMIT")
        except (OSError, sqlite3.Error) as error:
            # The next commit starts from what is really on disk, even if that is nothing any more.
            self._disconnect()
            raise self._failure(error) from None
        self.records = dict(records)
        if blobs is not None:
            self._blob_names = set(blobs)
            _shrink(database)

    def set_aside(self, why: Exception) -> None:
        """Keeps the damaged file for inspection, and leaves the store empty."""
        self._disconnect()
        self.records, self._blob_names = {}, set()
        aside = self.folder / f"damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.db"
        try:
            self._file.rename(aside)
            for old in sorted(self.folder.glob("damaged-*.db"))[:-KEPT_DAMAGED]:
                old.unlink()
        except OSError as error:
            raise self._failure(error) from None
        log.error("The state is damaged (%s). It was set aside as %s, and a new one begins.", why, aside)

    def _failure(self, error: OSError | sqlite3.Error) -> StoreError:
        return StoreError(f"cannot keep state in {self.folder}: {getattr(error, 'strerror', None) or error}")

    def _take_lock(self) -> None:
        """Locks the folder itself, which takes no disk space and leaves no file that someone might tidy away."""
        with suppress(FileExistsError):  # if that is no folder, opening it says so
            self.folder.mkdir(mode=0o700, parents=True)
        if self._lock is not None and os.path.samestat(os.fstat(self._lock), self.folder.stat()):
            return
        self.close()
        lock = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise StoreError(f"{self.folder} is in use by another flowminer; each needs its own state folder") from None
        self._lock = lock

    def _connect(self) -> sqlite3.Connection:
        if self._database is not None:
            return self._database
        self._take_lock()
        try:
            return self._read()
        except (sqlite3.Error, ValueError) as error:
            if not is_damage(error):
                self._disconnect()
                raise
            self.set_aside(error)
            return self._read()

    def _read(self) -> sqlite3.Connection:
        database = self._database = sqlite3.connect(self._file, timeout=1, isolation_level=None)
        database.executescript(_SETTINGS)
        self.records, self._blob_names = {}, set()
        if not has_tables(database, self.folder):
            return database
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise ValueError("the file fails SQLite's check")
        rows = database.execute("SELECT key, checksum, value FROM records").fetchall()
        if any(checksum != _checksum(key, value) for key, checksum, value in rows):
            raise ValueError("a record fails its checksum")
        self.records = {key: value for key, _, value in rows}
        self._blob_names = {name for (name,) in database.execute("SELECT DISTINCT name FROM blobs")}
        return database

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _write_records(self, database: sqlite3.Connection, records: Mapping[str, str]) -> None:
        database.executemany("DELETE FROM records WHERE key = ?", zip(self.records.keys() - records.keys()))
        database.executemany(
            "REPLACE INTO records VALUES (?, ?, ?)",
            ((key, _checksum(key, value), value) for key, value in records.items() if self.records.get(key) != value),
        )

    def _write_blobs(self, database: sqlite3.Connection, blobs: Mapping[str, Callable[[], Arrays]]) -> None:
        for name in sorted(blobs.keys() - self._blob_names):
            parts = ((name, number, part) for number, part in enumerate(encode(blobs[name]())))
            database.executemany("INSERT INTO blobs VALUES (?, ?, ?)", parts)
        # Delete last: a page that is freed and filled in one transaction has to be copied to the journal first.
        database.executemany("DELETE FROM blobs WHERE name = ?", zip(self._blob_names - blobs.keys()))


def _shrink(database: sqlite3.Connection) -> None:
    """Gives back the room that a flood took, once what is left is small enough to be copied quickly."""
    try:
        (free,) = database.execute("PRAGMA freelist_count").fetchone()
        (pages,) = database.execute("PRAGMA page_count").fetchone()
        if free > _SPARE_PAGES and free > 4 * (pages - free):
            database.execute("VACUUM")
    except sqlite3.Error as error:
        log.debug("The state file was not shrunk: %s", error)


def _checksum(key: str, value: str) -> int:
    return zlib.crc32(f"{key}\n{value}".encode())
