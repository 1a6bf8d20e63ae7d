import io
import json
import lzma
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from flowminer.delivery.delivery import DeliveryRecord
from flowminer.delivery.feed import FeedRecord
from flowminer.delivery.feed_file import Mark
from flowminer.delivery.notice import Notice
from flowminer.delivery.outbox import OutboxRecord
from flowminer.files.lifecycle import Boundary, Growth, Lifecycle, Presence, Progress, Role
from flowminer.files.stream import FileStat, Position, StreamRecord
from flowminer.store.database import FILE_NAME, FORMAT, write_rows
from flowminer.store.incidents import read_incidents
from flowminer.store.migrations import STEPS
from flowminer.store.store import UnreadableError
from tests.daemon.make_stored_state import FOLDER
from tests.store.states import state


@pytest.fixture
def file(folder):
    folder.mkdir()
    (folder / FILE_NAME).write_bytes(lzma.decompress((FOLDER / "format1.db.xz").read_bytes()))
    return folder / FILE_NAME


def put(file, rows):
    with closing(sqlite3.connect(file)) as database, database:
        write_rows(database, rows.items())


def query(file, statement):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement).fetchall()


def test_every_older_format_has_a_step():
    assert list(STEPS) == list(range(1, FORMAT))


def test_format_1_keeps_its_offsets_feed_outboxes_and_history(reopen, folder, file):
    streams = [
        [3, "", "/in/\udce9.csv", 7, 8, 90, 1000, 80, "+/8=", 5, 0b000101101],
        [5, "/in/a.csv", "/in/a.csv.1", 7, 9, 91, 1001, 81, "", 6, 0b111010110, 11, 12],
    ]
    notice = json.dumps(["ab", {"dstIP": "10.0.0.1"}, {"summary": "x"}, 1.5, None, False])
    rows = {"feed/mark": "[1, 2, 3, 4]", "feed/line/10": '{"seq": 2}', "feed/line/9": '{"seq": 1}'}
    rows |= {"outbox/k1/firing/ab": notice, "outbox/k1/queue/4": notice, "outbox/k2/firing/ab": notice}
    put(file, rows | {"tailer": json.dumps({"next": 6, "streams": streams})})
    history = read_incidents(folder)
    assert len(history) == 1 and query(file, "PRAGMA user_version") == [(1,)]

    migrated = reopen().state
    assert migrated.tailer.next_id == 6
    assert migrated.tailer.streams == {
        3: StreamRecord(
            "/in/\udce9.csv",
            FileStat("/in/\udce9.csv", (7, 8), 90, 1000),
            Position(80, b"\xfb\xff", 5, has_rows=True),
            Lifecycle(Presence.SETTLED, Progress.DONE, growth=Growth.BY_BLOCKS),
            (),
        ),
        5: StreamRecord(
            "/in/a.csv",
            FileStat("/in/a.csv.1", (7, 9), 91, 1001),
            Position(81, b"", 6, began_mid_line=True),
            Lifecycle(Presence.GONE, Progress.UNKNOWN, Boundary.FRAGMENT, Growth.BY_BYTES, Role.COPY),
            (11, 12),
        ),
    }
    assert migrated.feed == FeedRecord(Mark(1, 2, 3, 4), {9: '{"seq": 1}', 10: '{"seq": 2}'})
    sent = Notice("ab", {"dstIP": "10.0.0.1"}, {"summary": "x"}, 1.5)
    outboxes = {"k1": OutboxRecord({"ab": sent}, {4: sent}), "k2": OutboxRecord({"ab": sent}, {})}
    assert migrated.delivery == DeliveryRecord(True, outboxes)
    assert reopen().state == migrated and read_incidents(folder) == history

    # The step's keys are those of a commit, or this would leave some of its rows behind.
    reopen().commit(state(migrated.pipeline), None, [])
    assert reopen().state == state(migrated.pipeline)


def test_format_2_keeps_its_records_and_arrays(reopen, folder, file):
    file.write_bytes(lzma.decompress((FOLDER / "format2.db.xz").read_bytes()))
    records, blobs = query(file, "SELECT key, value FROM records"), query(file, "SELECT name, data FROM blobs")
    store = reopen()
    assert store.state.pipeline == json.loads(dict(records)['["pipeline"]']) and blobs
    for name, data in blobs:
        np.testing.assert_equal(store.load(name), dict(np.load(io.BytesIO(data))))
    assert query(file, "PRAGMA user_version") == [(FORMAT,)] and query(file, "PRAGMA page_size") == [(4096,)]


@pytest.mark.slow
def test_a_kill_in_mid_migration_leaves_the_old_state_whole(reopen, folder, file):
    before = file.read_bytes()
    script = """
import os, pathlib, signal, sys
from flowminer.store import migrations, store

def step_and_die(database, step=migrations.STEPS[1]):
    database.execute("PRAGMA cache_size = 1")  # so that the changes reach the file
    step(database)
    os.kill(os.getpid(), signal.SIGKILL)

migrations.STEPS[1] = step_and_die
store.Store(pathlib.Path(sys.argv[1])).open()
"""
    assert subprocess.run([sys.executable, "-c", script, folder]).returncode == -signal.SIGKILL
    assert file.read_bytes() != before
    assert len(read_incidents(folder)) == 1 and file.read_bytes() == before
    assert reopen().state.tailer.next_id == 2


@pytest.mark.parametrize("tailer", ['{"streams": []}', '{"next": "many", "streams": []}'])
def test_an_old_record_of_the_wrong_shape_is_left_alone(reopen, folder, file, tailer):
    put(file, {"tailer": tailer})
    before = file.read_bytes()
    with pytest.raises(UnreadableError, match="next"):
        reopen()
    assert file.read_bytes() == before and not list(folder.glob("damaged-*"))


def test_damage_found_by_the_migration_keeps_the_history(reopen, folder, file):
    query(file, "UPDATE blobs SET data = zeroblob(length(data))")
    before, (incident,) = file.read_bytes(), read_incidents(folder)
    assert reopen().state is None
    assert [aside.read_bytes() for aside in folder.glob("damaged-*")] == [before]
    assert [each.firing for each in read_incidents(folder)] == [incident.firing]
