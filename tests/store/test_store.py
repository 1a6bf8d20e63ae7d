import resource
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from flowminer.errors import FlowminerError
from flowminer.store import blobs, store
from flowminer.store import incidents as history
from flowminer.store.incidents import read_incidents
from flowminer.store.store import Store, StoreError
from tests.delivery.receivers import alert


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state ?#%"


@pytest.fixture
def reopen(folder):
    opened = []

    def reopen():
        if opened:
            opened.pop().close()
        opened.append(Store(folder))
        opened[0].open()
        return opened[0]

    yield reopen
    opened[0].close()


def pane(size=10):
    return lambda: {"codes": np.arange(size)}


def test_arrays_come_back_as_they_were():
    arrays = {
        "long": np.arange(blobs.PART_BYTES // 2),
        "odd": np.array([True, False, True]),
        "strided": np.arange(24, dtype=np.float32).reshape(4, 6).T[::2],
        "scalar": np.array(7, np.uint64),
        "empty": np.zeros((0, 2), np.int16),
        "text": np.array(["10.0.0.1", "\xe9"]),
        "record": np.ones(2, [("high", "u8"), ("low", "u2")]),
    }
    decoded = blobs.decode(blobs.encode(arrays))
    assert list(decoded) == list(arrays)
    for key, array in arrays.items():
        np.testing.assert_array_equal(decoded[key], array, strict=True)
        assert decoded[key].flags.writeable and decoded[key].flags.aligned


def test_objects_are_never_stored():
    with pytest.raises(TypeError):
        list(blobs.encode({"x": np.array([{}])}))


def test_any_changed_or_missing_byte_of_a_blob_is_noticed():
    (blob,) = blobs.encode(pane(3)())
    for place in range(len(blob)):
        for damaged in (blob[:place], blob[:place] + bytes([blob[place] ^ 1]) + blob[place + 1 :]):
            with pytest.raises(ValueError, match="checksum"):
                blobs.decode([damaged])


def test_a_commit_writes_new_names_only_and_deletes_the_unlisted(reopen):
    reopen().commit({"a": "1", "b": "2"}, {"old": pane(), "kept": pane(3)}, [])
    reopen().commit({"a": "3"}, {"kept": lambda: pytest.fail("written twice"), "new": pane(5)}, [])
    reopen().commit({"a": "4"}, None, [])
    state = reopen()
    assert state.records == {"a": "4"}
    assert [len(state.load(name)["codes"]) for name in ("kept", "new")] == [3, 5]
    with pytest.raises(ValueError, match="missing"):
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
    reopen().commit({"a": "offset=100"}, {"pane": pane(50_000)}, [])
    damaged = damage((folder / "state.db").read_bytes())
    (folder / "state.db").write_bytes(damaged)
    for year in range(2001, 2006):
        (folder / f"damaged-{year}.db").touch()
    state = reopen()
    aside = sorted(folder.glob("damaged-*"))
    assert state.records == {} and len(aside) == store.KEPT_DAMAGED
    assert aside[-1].read_bytes() == damaged and str(aside[-1]) in caplog.text
    state.commit({"a": "1"}, {}, [])


def test_a_newer_format_is_refused_and_left_alone(reopen, folder):
    reopen().commit({"a": "1"}, {}, [])
    with closing(sqlite3.connect(folder / "state.db")) as database:
        database.execute("PRAGMA user_version = 2")
    before = (folder / "state.db").read_bytes()
    for use in (reopen, lambda: read_incidents(folder)):
        with pytest.raises(FlowminerError, match="newer flowminer"):
            use()
    assert (folder / "state.db").read_bytes() == before


def test_a_commit_that_finds_no_room_changes_nothing_and_can_be_repeated(reopen, folder):
    state = reopen()
    state.commit({"a": "1"}, {"small": pane()}, [])
    state._database.execute("PRAGMA max_page_count = 20")
    larger = ({"a": "2"}, {"large": pane(1_000_000)}, [alert()])
    with pytest.raises(StoreError, match="full"):
        state.commit(*larger)
    assert len(state.load("small")["codes"]) == 10 and state.records == {"a": "1"} and not read_incidents(folder)
    state.commit(*larger)
    assert reopen().records == {"a": "2"} and len(read_incidents(folder)) == 1


def test_the_state_opens_when_nothing_can_be_written(reopen):
    reopen().commit({"a": "1"}, {}, [])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        records = reopen().records
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert records == {"a": "1"}


def test_a_folder_deleted_while_running_is_written_again_whole(reopen, folder):
    state = reopen()
    state.commit({"a": "1", "b": "1"}, {"pane": pane()}, [])
    shutil.rmtree(folder)
    with pytest.raises(StoreError):
        state.commit({"a": "1", "b": "2"}, {"pane": pane()}, [])
    state.commit({"a": "1", "b": "2"}, {"pane": pane()}, [])
    state = reopen()
    assert state.records == {"a": "1", "b": "2"} and len(state.load("pane")["codes"]) == 10


def test_the_file_shrinks_after_a_flood(reopen, folder, monkeypatch):
    monkeypatch.setattr(store, "_SPARE_PAGES", 10)
    state = reopen()
    state.commit({}, {"flood": pane(1_000_000)}, [])
    state.commit({}, {"calm": pane()}, [])
    assert (folder / "state.db").stat().st_size < 500_000


def test_history_pairs_lines_newest_first(reopen, folder):
    state = reopen()
    assert read_incidents(folder) == []
    state.commit({}, {}, [alert("ab", seq=1), alert("f", kind="frequent"), alert("cab", seq=2, kind="stale")])
    state.commit({}, {}, [alert("ab", seq=3, muted="backup"), alert("ab", "resolved", seq=4), alert("ab", seq=5)])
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
    state.commit({}, {}, [alert("open"), *(alert(name, status) for name in "abc" for status in ("firing", "resolved"))])
    assert [each.firing["id"] for each in read_incidents(folder)] == ["c", "b", "open"]
    later = time.time() + 31 * 86400
    with monkeypatch.context() as future:
        future.setattr(time, "time", lambda: later)
        assert len(read_incidents(folder)) == 1
        state.commit({}, {}, [])
    assert len(read_incidents(folder)) == 1


def test_history_of_a_folder_with_no_state_is_an_error_that_creates_nothing(tmp_path):
    with pytest.raises(FlowminerError, match="no state here"):
        read_incidents(tmp_path)
    assert not list(tmp_path.iterdir())
