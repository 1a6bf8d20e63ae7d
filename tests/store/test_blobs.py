import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest

from flowminer.store.blobs import PART_BYTES, read_blob, write_blob
from flowminer.store.database import TABLES, DamageError


@pytest.fixture
def database():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(";".join(TABLES))
        yield database


def parts(database):
    return [data for (data,) in database.execute("SELECT data FROM blobs ORDER BY part")]


def test_arrays_come_back_as_they_were(database):
    arrays = {
        "long": np.random.default_rng(0).integers(-(2**63), 2**63, PART_BYTES // 2),
        "file": np.array([True, False, True]),
        "strided": np.arange(24, dtype=np.float32).reshape(4, 6).T[::2],
        "columns": np.linspace(-1, np.float32(1), 600).reshape(20, 30).T,
        "bytes": np.frombuffer(b"text" * 100, np.uint8),
        "scalar": np.array(7, np.uint64),
        "empty": np.zeros((0, 2), np.int16),
        "text/\xe9": np.array(["10.0.0.1", "\xe9"]),
        "record": np.ones(2, [("high", "u8"), ("low", "u2")]),
    }
    write_blob(database, "pane", arrays)
    decoded = read_blob(database, "pane")
    assert list(decoded) == list(arrays)
    assert max(map(len, parts(database))) == PART_BYTES
    for key, array in arrays.items():
        np.testing.assert_array_equal(decoded[key], array, strict=True)
        assert decoded[key].flags.writeable and decoded[key].flags.aligned


def test_small_numbers_take_little_more_than_their_bits(database):
    write_blob(database, "pane", {"codes": np.random.default_rng(0).integers(0, 2**12, 100_000)})
    assert sum(map(len, parts(database))) < 1.1 * 100_000 * 12 / 8


def test_objects_are_never_stored(database):
    with pytest.raises(ValueError, match="pickle"):
        write_blob(database, "pane", {"x": np.array([{}])})


def test_a_changed_or_missing_byte_is_noticed_or_changes_no_array(database):
    write_blob(database, "pane", {"a": np.arange(40), "b": np.arange(2)})
    (blob,) = parts(database)
    for place in range(len(blob)):
        flipped = (blob[:place] + bytes([blob[place] ^ bit]) + blob[place + 1 :] for bit in (1, 128))
        for damaged in (blob[:place], *flipped):
            database.execute("UPDATE blobs SET data = ?", (damaged,))
            with suppress(DamageError):
                found = {key: array.tolist() for key, array in read_blob(database, "pane").items()}
                assert found == {"a": list(range(40)), "b": [0, 1]}
