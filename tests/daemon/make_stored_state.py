"""Stores a state of today's format, which every later release must be able to continue from.

    python -m tests.daemon.make_stored_state

Run it when the format number rises, or an unreleased format changes. Keep the files of released formats.
"""

import lzma
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from flowminer.store.blobs import read_blob, write_blob
from flowminer.store.database import FILE_NAME, FORMAT, format_of, read_rows, write_rows
from tests.daemon.process import HEADER, START, Daemon, flows

FOLDER = Path(__file__).parent / "stored"
HOME = Path("/srv/flowminer")
FLOOD = range(600, 900)
# The state is from the middle of the flood and of a pane.
BEFORE = HEADER + flows(0, 725, FLOOD)
AFTER = flows(725, 1300, FLOOD)


def write_before(daemon):
    """With the same size and mtime each time, as a file has after a restore from backup."""
    daemon.write(BEFORE)
    os.utime(daemon.file, (START, START))


def relocate(state, old, new):
    """The state knows files by their paths, which differ between where it is made and where it is used."""
    # On the raw rows, since a Store would migrate the file.
    with closing(sqlite3.connect(state / FILE_NAME)) as database, database:
        write_rows(database, [(key, value.replace(str(old), str(new))) for key, value in read_rows(database).items()])
        if format_of(database, state) == 1:
            return
        for (name,) in database.execute("SELECT DISTINCT name FROM blobs").fetchall():  # a pane's parts name a series
            arrays = read_blob(database, name)
            arrays["fields"] = np.frombuffer(arrays["fields"].tobytes().replace(bytes(old), bytes(new)), np.uint8)
            database.execute("DELETE FROM blobs WHERE name = ?", (name,))
            write_blob(database, name, arrays)


def main():
    with tempfile.TemporaryDirectory(prefix="flowminer-") as folder, Daemon(Path(folder)) as daemon:
        write_before(daemon)
        daemon.start()
        daemon.until(lambda: daemon.metric("flows_total") == BEFORE.count("\n") - 1 and daemon.feed(kind="surge"))
        assert daemon.stop() == 0
        relocate(daemon.state, daemon.folder, HOME)
        with closing(sqlite3.connect(daemon.state / FILE_NAME, isolation_level=None)) as database:
            database.execute("UPDATE incidents SET firing = replace(firing, ?, ?)", (folder, str(HOME)))
            database.execute("VACUUM")
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"format{FORMAT}.db.xz").write_bytes(lzma.compress((daemon.state / FILE_NAME).read_bytes()))


if __name__ == "__main__":
    main()
