"""The history of incidents, which the daemon writes and `flowminer incidents` reads."""

import json
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flowminer.alerts.history import Incident
from flowminer.alerts.ledger import with_marks_of
from flowminer.alerts.model import Alert, is_incident
from flowminer.delivery.feed import feed_line
from flowminer.errors import FlowminerError
from flowminer.store.database import FILE_NAME, format_of

KEPT_SECONDS = 30 * 86400
KEPT_INCIDENTS = 5000
INTERRUPTED = "interrupted"  # the reason of an incident that was firing when its state was set aside


def write_incidents(database: sqlite3.Connection, alerts: Iterable[Alert], now: float) -> None:
    """Adds feed lines to the history and prunes it, inside the caller's transaction."""
    for alert in filter(is_incident, alerts):
        query = "SELECT number, firing FROM incidents WHERE ended IS NULL AND id = ?"
        number, line = database.execute(query, (alert["id"],)).fetchone() or (None, "")
        if alert["status"] == "resolved" and number is None:  # a watch that fired before watches had a history
            query = "INSERT INTO incidents (id, ended, firing, resolved) VALUES (?1, ?2, ?3, ?3)"
            database.execute(query, (alert["id"], now, feed_line(alert)))
        elif alert["status"] == "resolved":
            query = "UPDATE incidents SET ended = ?, resolved = ? WHERE number = ?"
            database.execute(query, (now, feed_line(alert), number))
        elif number is None:
            # The files are read again after damage, and may give an incident that was carried over.
            query = "DELETE FROM incidents WHERE carried AND id = ? AND json_extract(firing, '$.time') = ?"
            database.execute(query, (alert["id"], alert["time"]))
            database.execute("INSERT INTO incidents (id, firing) VALUES (?, ?)", (alert["id"], feed_line(alert)))
        else:
            # It fires again as its severity rises, a mute begins or ends, or it is acknowledged. It keeps its start.
            first: Alert = json.loads(line)
            if alert["severity"] != first["severity"]:
                first = alert | {"time": first["time"]}
            first = with_marks_of(alert, first)
            database.execute("UPDATE incidents SET firing = ? WHERE number = ?", (feed_line(first), number))
    database.execute("DELETE FROM incidents WHERE ended < ?", (now - KEPT_SECONDS,))
    database.execute(
        "DELETE FROM incidents WHERE number IN "
        "(SELECT number FROM incidents WHERE ended IS NOT NULL ORDER BY ended DESC, number DESC LIMIT -1 OFFSET ?)",
        (KEPT_INCIDENTS,),
    )


def carry_incidents(damaged: Path, database: sqlite3.Connection, now: float) -> int:
    """Copies the incidents that can still be read, inside the caller's transaction, and returns their number.

    The new state knows of no firing alert and would never end one, so those that were firing end here.
    """
    ending = {"status": "resolved", "reason": INTERRUPTED, "time": f"{datetime.fromtimestamp(now, UTC):%FT%TZ}"}
    count = 0
    for ended, firing, resolved in _readable_rows(damaged):
        try:
            first = _parse_line(firing)
            last = _parse_line(resolved) if resolved else first | ending
            row = (first["id"], float(ended or now), json.dumps(first), json.dumps(last))
        except (KeyError, TypeError, ValueError):
            continue  # the damage is in this row
        database.execute("INSERT INTO incidents (id, ended, firing, resolved, carried) VALUES (?, ?, ?, ?, 1)", row)
        count += 1
    return count


def _parse_line(text: bytes) -> dict[str, Any]:
    """The history has no checksums, so this checks what its readers rely on."""
    line: dict[str, Any] = json.loads(text.decode("ascii"))
    datetime.fromisoformat(line["time"])
    if not Alert.__required_keys__ <= line.keys():
        raise ValueError("a key is missing")
    return line


def _readable_rows(damaged: Path) -> list[Any]:
    """Row by row, so that a bad page costs only its own. Either the table or its index may tell which there are."""
    numbers: set[int] = set()
    rows: list[Any] = []
    uri = f"{damaged.absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
        database.text_factory = bytes
        database.execute("PRAGMA writable_schema = ON")  # or SQLite refuses the whole of a file that is cut short
        for way in ("INDEXED BY incidents_by_end", "NOT INDEXED", "NOT INDEXED ORDER BY number DESC"):
            with suppress(sqlite3.Error):
                numbers.update(number for (number,) in database.execute(f"SELECT number FROM incidents {way}"))
        for number in sorted(numbers):
            with suppress(sqlite3.Error):
                rows += database.execute("SELECT ended, firing, resolved FROM incidents WHERE number = ?", (number,))
    return rows


def read_incidents(state_dir: Path, alert_id: str | None = None, most: int | None = None) -> list[Incident]:
    """Newest first. `alert_id` may be the start of an id. The columns read here are the same in every format."""
    file = state_dir / FILE_NAME
    try:
        file.stat()  # SQLite would not say why it cannot open the file
        # Not `mode=ro`: whoever opens the file first after a crash has to roll back the unfinished commit.
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", uri=True, timeout=30)) as database:
            database.execute("PRAGMA query_only = ON")
            if not format_of(database, state_dir):
                return []
            rows = database.execute(
                "SELECT firing, resolved FROM incidents "
                "WHERE (ended IS NULL OR ended >= ?) AND instr(id, ?) = 1 ORDER BY number DESC LIMIT ?",
                (time.time() - KEPT_SECONDS, (alert_id or "").encode(errors="replace").decode(), most or -1),
            ).fetchall()
        return [Incident(json.loads(firing), json.loads(resolved or "null")) for firing, resolved in rows]
    except (FileNotFoundError, NotADirectoryError):
        raise FlowminerError(f"{state_dir}: no state here. Give the state folder of `flowminer run`.") from None
    except OSError as error:
        raise FlowminerError(f"{file}: {error.strerror}") from None
    except (sqlite3.Error, ValueError) as error:
        raise FlowminerError(f"{file}: cannot read the history: {error}") from None
