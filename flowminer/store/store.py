"""The locked state folder. Each commit is one SQLite transaction that writes only what changed.

The journal is a rollback journal, not a write-ahead log. Most bytes are new panes, which it writes once where a log
would write them twice, and it lets the state be read when the disk has no room left.
"""

import fcntl
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from flowminer.alerts.model import Alert
from flowminer.errors import FlowminerError
from flowminer.store import records
from flowminer.store.blobs import Arrays, read_blob, write_blob
from flowminer.store.database import FILE_NAME, FORMAT, TABLES, DamageError, format_of, read_rows, write_rows
from flowminer.store.incidents import carry_incidents, write_incidents
from flowminer.store.migrations import migrate
from flowminer.store.records import State

log = logging.getLogger(__name__)

KEPT_DAMAGED = 3
_PAGE_BYTES = 4096  # each commit changes a few bytes in about ten pages, and writes each of them twice
_SPARE_PAGES = (256 << 20) // _PAGE_BYTES
_SETTINGS = f"""
    PRAGMA page_size = {_PAGE_BYTES};
    PRAGMA journal_mode = TRUNCATE;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = OFF;
"""
# These speak of the machine. Any other error from SQLite in checking the file speaks of its content.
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


class UnreadableError(FlowminerError):
    """The state is as it was written, yet this release cannot make sense of it."""

    def __init__(self, folder: Path, why: Exception) -> None:
        super().__init__(
            f"cannot read the state in {folder}: {records.explain(why)}. It is not damaged, so it was left alone: "
            "it is from a newer flowminer, or this is a bug. Run the release that wrote it, or use another folder."
        )


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state: State | None = None  # as last committed; None at a first start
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
        """Raises DamageError if the arrays are not as they were written."""
        try:
            return read_blob(self._connect(), name)
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def commit(self, state: State, blobs: Mapping[str, Callable[[], Arrays]] | None, alerts: Iterable[Alert]) -> None:
        """Makes these the whole state, or raises StoreError and changes nothing. With no `blobs`, they stay."""
        try:
            database = self._connect()
            database.execute("BEGIN IMMEDIATE")
            self._create_tables(database)
            write_rows(database, records.changes(self.state, state))
            write_incidents(database, alerts, time.time())
            if blobs is not None:
                self._write_blobs(database, blobs)
            database.execute("COMMIT")
        except (OSError, sqlite3.Error) as error:
            # The next commit starts from what is really on disk, even if that is nothing any more.
            self._disconnect()
            raise self._failure(error) from None
        self.state = state
        if blobs is not None:
            self._blob_names = set(blobs)
            _shrink(database)

    def set_aside(self, why: DamageError) -> None:
        """Keeps the damaged file for inspection, and leaves the store with nothing but the incident history."""
        self._disconnect()
        self.state, self._blob_names = None, set()
        aside = self.folder / f"damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.db"
        try:
            self._file.rename(aside)
            for old in sorted(self.folder.glob("damaged-*.db"))[:-KEPT_DAMAGED]:
                old.unlink()
        except OSError as error:
            raise self._failure(error) from None
        log.error("The state is damaged (%s). It was set aside as %s, and a new one begins.", why, aside)
        try:
            database = self._open_file()
            database.execute("BEGIN IMMEDIATE")
            self._create_tables(database)
            count = carry_incidents(aside, database, time.time())
            database.execute("COMMIT")
            log.warning("%d incident(s) of its history could be read, and were carried over.", count)
        except sqlite3.Error as error:
            log.error("Its incident history could not be carried over: %s", error)
        finally:
            self._disconnect()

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
        except DamageError as error:
            self.set_aside(error)
            return self._read()

    def _open_file(self) -> sqlite3.Connection:
        self._database = sqlite3.connect(self._file, timeout=1, isolation_level=None)
        self._database.executescript(_SETTINGS)
        return self._database

    def _read(self) -> sqlite3.Connection:
        self.state, self._blob_names = None, set()
        try:
            database, found, rows = self._check()
            if found:
                self.state = self._decode(database, found, rows)
                self._blob_names = {name for (name,) in database.execute("SELECT DISTINCT name FROM blobs")}
        except BaseException:
            self._disconnect()  # which rolls back a migration
            raise
        return database

    def _check(self) -> tuple[sqlite3.Connection, int, dict[str, str]]:
        """The open file, its format and its rows of records, if all are undamaged."""
        try:
            database = self._open_file()
            found = format_of(database, self.folder)
            if found and database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise DamageError("the file fails SQLite's check")
            return database, found, read_rows(database) if found else {}
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if _is_of_the_machine(error):
                raise
            raise DamageError(error) from None

    def _decode(self, database: sqlite3.Connection, found: int, rows: dict[str, str]) -> State | None:
        try:
            if found == FORMAT:
                return records.decode(rows)
            database.execute("BEGIN IMMEDIATE")
            migrate(database, found)
            state = records.decode(read_rows(database))  # before the commit, so that a failure keeps the old state
            database.execute("COMMIT")
        except Exception as error:
            if isinstance(error, DamageError) or _is_of_the_machine(error):
                raise
            raise UnreadableError(self.folder, error) from None
        _vacuum(database)  # which also gives it today's size of page
        log.info("The state in %s was migrated from format %d to %d.", self.folder, found, FORMAT)
        return state

    def _create_tables(self, database: sqlite3.Connection) -> None:
        if not format_of(database, self.folder):
            for statement in (*TABLES, f"PRAGMA user_version = {FORMAT}"):
                database.execute(statement)

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _write_blobs(self, database: sqlite3.Connection, blobs: Mapping[str, Callable[[], Arrays]]) -> None:
        for name in sorted(blobs.keys() - self._blob_names):
            write_blob(database, name, blobs[name]())
        # Delete last: a page that is freed and filled in one transaction has to be copied to the journal first.
        database.executemany("DELETE FROM blobs WHERE name = ?", zip(self._blob_names - blobs.keys()))


def _shrink(database: sqlite3.Connection) -> None:
    """Gives back the room that a flood took, once what is left is small enough to be copied quickly."""
    with suppress(sqlite3.Error):  # the next commit meets it too, and reports it
        (free,) = database.execute("PRAGMA freelist_count").fetchone()
        (pages,) = database.execute("PRAGMA page_count").fetchone()
        if free > _SPARE_PAGES and free > 4 * (pages - free):
            _vacuum(database)


def _vacuum(database: sqlite3.Connection) -> None:
    try:
        database.execute("VACUUM")
    except sqlite3.Error as error:
        log.debug("The state file was not shrunk: %s", error)


def _is_of_the_machine(error: Exception) -> bool:
    return isinstance(error, OSError | MemoryError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE
