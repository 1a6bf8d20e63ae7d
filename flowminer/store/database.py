"""The state file's name, tables and format version, for the daemon and for those who only read it."""

import sqlite3
from pathlib import Path

from flowminer.errors import FlowminerError

FILE_NAME = "state.db"
FORMAT = 1

TABLES = (
    "CREATE TABLE records (key TEXT PRIMARY KEY, checksum INTEGER NOT NULL, value TEXT NOT NULL)",
    "CREATE TABLE blobs (name TEXT, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (name, part))",
    # `ended` is by the wall clock, and NULL while the incident is firing.
    "CREATE TABLE incidents (number INTEGER PRIMARY KEY, id TEXT NOT NULL, ended REAL, firing TEXT, resolved TEXT)",
    "CREATE INDEX incidents_by_end ON incidents (ended, id)",
)


def has_tables(database: sqlite3.Connection, folder: Path) -> bool:
    """False until the first commit. Refuses a format that this release does not know."""
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise FlowminerError(
            f"{folder}: the state is from a newer flowminer (format {found}; this one reads up to {FORMAT}). "
            "Upgrade, or use another state folder."
        )
    return bool(found)
