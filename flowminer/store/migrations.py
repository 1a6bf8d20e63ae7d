"""Brings an older state up to today's format."""

import sqlite3
from collections.abc import Callable

from flowminer.store.database import FORMAT
from flowminer.store.format1 import tables

# Each step turns the format of its number into the next. A step should work on plain JSON values and arrays, since
# record types change again. The first builds today's engine state, so later steps must accept that as well.
STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {
    1: tables.upgrade,
    2: lambda database: None,  # format 3 may compress arrays and records, and reads plain ones as before
}


def migrate(database: sqlite3.Connection, found: int) -> None:
    """Runs inside the caller's transaction."""
    for number in range(found, FORMAT):
        STEPS[number](database)
    database.execute(f"PRAGMA user_version = {FORMAT}")
