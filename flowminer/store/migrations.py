"""Brings an older state up to today's format."""

import sqlite3
from collections.abc import Callable

from flowminer.store import format1
from flowminer.store.database import FORMAT

# Each step turns the format of its number into the next. It works on plain JSON values and arrays, and uses none of
# today's record types, since those will change again.
STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {
    1: format1.upgrade,
}


def migrate(database: sqlite3.Connection, found: int) -> None:
    """Runs inside the caller's transaction."""
    for number in range(found, FORMAT):
        STEPS[number](database)
    database.execute(f"PRAGMA user_version = {FORMAT}")
