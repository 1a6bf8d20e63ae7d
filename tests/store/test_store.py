import resource
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from flowminer.errors import FlowminerError
from flowminer.store import incidents as history
from flowminer.store import store
from flowminer.store.database import FORMAT, DamageError, write_rows
from flowminer.store.incidents import read_incidents
from flowminer.store.store import Store, StoreError, UnreadableError
from tests.delivery.receivers import alert
from tests.store.states import state as saved


def pane(size=10):
    return lambda: {"codes": np.random.default_rng(0).integers(0, 2**63, size)}


def test_a_commit_writes_new_names_only_and_deletes_the_unlisted(reopen):
    reopen().commit(saved({"a": "1", "b": "2"}), {"old": pane(), "kept": pane(3)}, [])
    reopen().commit(saved({"a": "3"}), {"kept": lambda: pytest.fail("written twice"), "new": pane(5)}, [])
    reopen().commit(saved({"a": "4"}), None, [])
    state = reopen()
    assert state.state.pipeline == {"a": "4"}
    assert [len(state.load(name)["codes"]) for name in ("kept", "new")] == [3, 5]
    with pytest.raises(DamageError, match="missing"):
        state.load("old")


def test_the_folder_is_locked(reopen, folder):
    reopen()
    with pytest.raises(StoreError, match="in use by another flowminer"):
        Store(folder).open()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"offset=100", b"offset=900"),
        lambda data: data[:20000] + bytes(30000) + data[50000:],
    ],
)
def test_a_damaged_file_is_set_aside(reopen, folder, caplog, damage):
    reopen().commit(saved({"a": "offset=100"}), {"pane": pane(50_000)}, [])
    damaged = damage((folder / "state.db").read_bytes())
    (folder / "state.db").write_bytes(damaged)
    for year in range(2001, 2006):
        (folder / f"damaged-{year}.db").touch()
    state = reopen()
    aside = sorted(folder.glob("damaged-*"))
    assert state.state is None and len(aside) == store.KEPT_DAMAGED
    assert aside[-1].read_bytes() == damaged and str(aside[-1]) in caplog.text
    state.commit(saved({"a": "1"}), {}, [])


def test_a_newer_format_is_refused_and_left_alone(reopen, folder):
    reopen().commit(saved({"a": "1"}), {}, [])
    with closing(sqlite3.connect(folder / "state.db")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = (folder / "state.db").read_bytes()
    for use in (reopen, lambda: read_incidents(folder)):
        with pytest.raises(FlowminerError, match="newer flowminer"):
            use()
    assert (folder / "state.db").read_bytes() == before


def test_a_commit_that_finds_no_room_changes_nothing_and_can_be_repeated(reopen, folder):
    state = reopen()
    state.commit(saved({"a": "1"}), {"small": pane()}, [])
    state._database.execute("PRAGMA max_page_count = 20")
    larger = (saved({"a": "2"}), {"large": pane(1_000_000)}, [alert()])
    with pytest.raises(StoreError, match="full"):
        state.commit(*larger)
    assert len(state.load("small")["codes"]) == 10 and state.state.pipeline == {"a": "1"} and not read_incidents(folder)
    state.commit(*larger)
    assert reopen().state.pipeline == {"a": "2"} and len(read_incidents(folder)) == 1


def test_the_state_opens_when_nothing_can_be_written(reopen):
    reopen().commit(saved({"a": "1"}), {}, [])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        records = reopen().state.pipeline
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert records == {"a": "1"}


def test_a_folder_deleted_while_running_is_written_again_whole(reopen, folder):
    state = reopen()
    state.commit(saved({"a": "1", "b": "1"}), {"pane": pane()}, [])
    shutil.rmtree(folder)
    with pytest.raises(StoreError):
        state.commit(saved({"a": "1", "b": "2"}), {"pane": pane()}, [])
    state.commit(saved({"a": "1", "b": "2"}), {"pane": pane()}, [])
    state = reopen()
    assert state.state.pipeline == {"a": "1", "b": "2"} and len(state.load("pane")["codes"]) == 10


def test_the_file_shrinks_after_a_flood(reopen, folder, monkeypatch):
    monkeypatch.setattr(store, "_SPARE_PAGES", 10)
    state = reopen()
    state.commit(saved(), {"flood": pane(1_000_000)}, [])
    state.commit(saved(), {"calm": pane()}, [])
    assert (folder / "state.db").stat().st_size < 500_000


def test_history_pairs_lines_newest_first(reopen, folder):
    state = reopen()
    assert read_incidents(folder) == []
    state.commit(
        saved(),
        {},
        [alert("ab", seq=1), alert("f", kind="frequent", severity="info"), alert("cab", seq=2, kind="stale")],
    )
    state.commit(saved(), {}, [alert("ab", seq=3, muted="backup"), alert("ab", "resolved", seq=4), alert("ab", seq=5)])
    found = read_incidents(folder)
    assert [(each.firing["seq"], each.resolved and each.resolved["seq"]) for each in found] == [
        (5, None),
        (2, None),
        (1, 4),
    ]
    assert found[2].firing["muted"] == "backup"
    assert [each.firing["seq"] for each in read_incidents(folder, "a")] == [5, 1]
    assert read_incidents(folder, "%") == []


def test_history_is_bounded_in_number_and_age_but_keeps_what_is_firing(reopen, folder, monkeypatch):
    monkeypatch.setattr(history, "KEPT_INCIDENTS", 2)
    state = reopen()
    state.commit(
        saved(), {}, [alert("open"), *(alert(name, status) for name in "abc" for status in ("firing", "resolved"))]
    )
    assert [each.firing["id"] for each in read_incidents(folder)] == ["c", "b", "open"]
    later = time.time() + 31 * 86400
    with monkeypatch.context() as future:
        future.setattr(time, "time", lambda: later)
        assert len(read_incidents(folder)) == 1
        state.commit(saved(), {}, [])
    assert len(read_incidents(folder)) == 1


def test_history_of_a_folder_with_no_state_is_an_error_that_creates_nothing(tmp_path):
    with pytest.raises(FlowminerError, match="no state here"):
        read_incidents(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "value", "place"),
    [
        ('["tailer", "next_id"]', '"many"', "tailer.next_id"),
        ('["tailer", "next_id"]', None, "tailer.next_id"),
        ('["tailer", "streams", 1]', "[1, 2]", "tailer.streams.1"),
        ('["feed", "added_later"]', "1", "feed.added_later"),
        ("no path", "1", "JSONDecodeError"),
    ],
)
def test_a_record_of_the_wrong_shape_is_no_damage(reopen, folder, key, value, place):
    reopen().commit(saved(), {}, [alert()])
    with closing(sqlite3.connect(folder / "state.db")) as database, database:
        write_rows(database, [(key, value)])
    before = (folder / "state.db").read_bytes()
    with pytest.raises(UnreadableError, match=f"{place}.*left alone"):
        reopen()
    assert (folder / "state.db").read_bytes() == before and not list(folder.glob("damaged-*"))


def test_the_history_outlives_damage_and_nothing_in_it_stays_firing(reopen, folder):
    over = [alert("over"), alert("over", "resolved", reason="recovered")]
    reopen().commit(saved("offset=100"), {}, [*over, alert("torn", summary="torn here"), alert("open")])
    data = (folder / "state.db").read_bytes()
    (folder / "state.db").write_bytes(data.replace(b"offset=100", b"offset=900").replace(b"torn here", b'torn"\xffere'))
    assert reopen().state is None
    interrupted, recovered = read_incidents(folder)
    assert [recovered.firing, recovered.resolved] == over
    assert interrupted.firing == alert("open") and interrupted.resolved["reason"] == "interrupted"

    # The files are read again, and give one of the incidents again.
    reopen().commit(saved(), {}, [alert("open"), alert("over", time="2026-01-02T00:00:00Z")])
    assert [(each.firing["id"], each.resolved is None) for each in read_incidents(folder)] == [
        ("over", True),
        ("open", True),
        ("over", False),
    ]


@pytest.mark.parametrize("cut_short", [False, True])
def test_a_bad_page_of_the_history_costs_only_its_own_incidents(reopen, folder, cut_short):
    state = reopen()
    state.commit(saved(), {}, [alert(f"id{number:03}", summary="x" * 1000) for number in range(200)])
    data = (folder / "state.db").read_bytes()
    start = data.index(b'"id": "id100"') // 16384 * 16384
    damaged = data[:start] + (b"" if cut_short else bytes(16384) + data[start + 16384 :])
    (folder / "state.db").write_bytes(damaged)
    reopen()
    kept = [f"id{number:03}" for number in range(200) if b'"id": "id%03d"' % number in damaged]
    assert [each.firing["id"] for each in reversed(read_incidents(folder))] == kept and len(kept) > 80


def test_a_commit_with_no_change_writes_nothing(reopen, folder):
    state = reopen()
    state.commit(saved({"a": [1]}), {"pane": pane()}, [])
    before = (folder / "state.db").read_bytes()
    state.commit(saved({"a": [1]}), {"pane": pane()}, [])
    assert (folder / "state.db").read_bytes() == before


@pytest.mark.parametrize("damage", ["substr(value, 1, 20)", "zeroblob(length(value))"])
def test_a_long_record_is_compressed_and_damage_to_it_is_found(reopen, folder, damage):
    reopen().commit(saved({"a": "\udce9 long" * 5000}), {}, [])
    assert reopen().state.pipeline == {"a": "\udce9 long" * 5000}
    with closing(sqlite3.connect(folder / "state.db")) as database, database:
        assert database.execute("SELECT max(length(value)) FROM records").fetchone() < (500,)
        database.execute(f"UPDATE records SET value = {damage} WHERE typeof(value) = 'blob'")
    assert reopen().state is None and list(folder.glob("damaged-*"))
