"""The history of incidents, which the daemon writes and `flowminer incidents` reads."""

import json
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from flowminer.alerts.model import Alert
from flowminer.delivery.feed import feed_line
from flowminer.errors import FlowminerError
from flowminer.store.database import FILE_NAME, has_tables

KEPT_SECONDS = 30 * 86400
KEPT_INCIDENTS = 5000


@dataclass(frozen=True)
class Incident:
    firing: Alert
    resolved: Alert | None


def write_incidents(database: sqlite3.Connection, alerts: Iterable[Alert], now: float) -> None:
    """Adds feed lines to the history and prunes it, inside the caller's transaction."""
    for alert in alerts:
        if alert["kind"] == "frequent":
            continue
        query = "SELECT number, firing FROM incidents WHERE ended IS NULL AND id = ?"
        number, line = database.execute(query, (alert["id"],)).fetchone() or (None, "")
        if alert["status"] == "resolved":
            query = "UPDATE incidents SET ended = ?, resolved = ? WHERE number = ?"
            database.execute(query, (now, feed_line(alert), number))
        elif number is None:
            database.execute("INSERT INTO incidents (id, firing) VALUES (?, ?)", (alert["id"], feed_line(alert)))
        else:
            # It fires again only because a mute began or ended; the incident keeps its start and its evidence.
            first: Alert = json.loads(line)
            first.pop("muted", None)
            if "muted" in alert:
                first["muted"] = alert["muted"]
            database.execute("UPDATE incidents SET firing = ? WHERE number = ?", (feed_line(first), number))
    database.execute("DELETE FROM incidents WHERE ended < ?", (now - KEPT_SECONDS,))
    database.execute(
        "DELETE FROM incidents WHERE number IN "
        "(SELECT number FROM incidents WHERE ended IS NOT NULL ORDER BY ended DESC, number DESC LIMIT -1 OFFSET ?)",
        (KEPT_INCIDENTS,),
    )


def read_incidents(state_dir: Path, alert_id: str | None = None) -> list[Incident]:
    """Newest first. `alert_id` may be the start of an id."""
    file = state_dir / FILE_NAME
    try:
        file.stat()  # SQLite would not say why it cannot open the file
        # Not `mode=ro`: whoever opens the file first after a crash has to roll back the unfinished commit.
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", uri=True, timeout=30)) as database:
            database.execute("PRAGMA query_only = ON")
            if not has_tables(database, state_dir):
                return []
            rows = database.execute(
                "SELECT firing, resolved FROM incidents "
                "WHERE (ended IS NULL OR ended >= ?) AND instr(id, ?) = 1 ORDER BY number DESC",
                (time.time() - KEPT_SECONDS, (alert_id or "").encode(errors="replace").decode()),
            ).fetchall()
        return [Incident(json.loads(firing), json.loads(resolved or "null")) for firing, resolved in rows]
    except (FileNotFoundError, NotADirectoryError):
        raise FlowminerError(f"{state_dir}: no state here. Give the state folder of `flowminer run`.") from None
    except OSError as error:
        raise FlowminerError(f"{file}: {error.strerror}") from None
    except (sqlite3.Error, ValueError) as error:
        raise FlowminerError(f"{file}: cannot read the history: {error}") from None
