"""Stretches that read as NULs, as on a network share or after a crash."""

import os
import shutil
import tempfile
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowminer.files.holes import BLOCK_BYTES, HOLE_WAIT_SECONDS, MAX_HOLES
from tests.files.following import HEADER, Follower, append, compress, open_under, rows

TEXT = HEADER + rows(0, 300)


def at(row):
    return len(HEADER + rows(0, row))


def with_hole(text, start, end):
    return text[:start] + bytes(end - start) + text[end:]


def fill(path, text, start=0, end=None):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(text[start:end])


def overdue(follower):
    return follower.poll() + follower.poll(HOLE_WAIT_SECONDS)


@pytest.mark.parametrize(
    "hole",
    [(at(2), at(5)), (at(250) + 9, at(260) + 20), (at(290) + 9, len(TEXT)), (BLOCK_BYTES - 2, BLOCK_BYTES)],
    ids=["in the head", "in mid-row", "at the end", "the edge of a page"],
)
def test_a_prompt_fill_keeps_the_order_and_raises_no_warning(follower, live, caplog, hole):
    live.write_bytes(with_hole(TEXT, *hole))
    got = follower.poll() + follower.poll(HOLE_WAIT_SECONDS - 1)
    assert follower.tailer.unread_bytes == 0
    fill(live, TEXT)
    assert got + follower.poll() == rows(0, 300)
    assert not caplog.records


@pytest.mark.parametrize("first", [2, 280])
@pytest.mark.parametrize("then", [None, compress, lambda live: live.rename(f"{live}.1")])
def test_a_late_fill_gives_its_rows_once(follower, live, first, then):
    live.write_bytes(with_hole(TEXT, at(first) + 9, at(first + 10) - 9))
    assert overdue(follower) == rows(0, first) + rows(first + 10, 300)
    follower.restart()
    fill(live, TEXT + rows(300, 305))
    if then:
        then(live)
    assert sorted(follower.poll().splitlines()) == sorted((rows(first, first + 10) + rows(300, 305)).splitlines())
    assert follower.poll() == b"" and follower.tailer.unreadable == {}


@pytest.mark.parametrize("end", [at(20), len(TEXT)])
def test_a_fill_that_changes_neither_size_nor_mtime(follower, live, end):
    live.write_bytes(with_hole(TEXT, at(10), end))
    overdue(follower)
    follower.poll(60)
    status = live.stat()
    fill(live, TEXT)
    os.utime(live, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert follower.poll() == TEXT[at(10) : end]


def test_a_crash_hole_is_reported_once_and_costs_only_its_own_rows(follower, live, caplog):
    live.write_bytes(TEXT + rows(300, 301)[:20] + bytes(3 << 20))
    assert overdue(follower) + follower.poll(7200) == rows(0, 300)
    assert f"byte {len(TEXT)} read as NULs" in follower.tailer.unreadable[str(live)]
    append(live, rows(400, 410))
    assert follower.poll() == rows(400, 410)
    assert follower.poll() == b"" and str(live) in follower.tailer.unreadable and len(caplog.records) == 1


def test_a_hole_in_a_file_long_unchanged_is_not_waited_for(follower, live):
    live.write_bytes(with_hole(with_hole(TEXT, at(10), at(20)), at(30), at(40)))
    os.utime(live, (1, 1))
    assert follower.poll() == rows(0, 10) + rows(20, 30) + rows(40, 300)


def test_a_deleted_file_that_ends_in_a_hole_is_closed(follower, live, tmp_path, caplog):
    live.write_bytes(TEXT + bytes(100))
    follower.poll()
    live.unlink()
    assert overdue(follower) + follower.poll() == b""
    assert open_under(tmp_path) == [] and "NULs" in caplog.text


def test_holes_share_one_wait_and_those_past_the_limit_are_left_to_the_parser(follower, live):
    live.write_bytes(HEADER + b"".join(rows(n, n + 1) + bytes(20) + b"\n" for n in range(MAX_HOLES + 3)))
    got = overdue(follower)
    assert got.replace(bytes(20) + b"\n", b"") == rows(0, MAX_HOLES + 3) and got.count(bytes(20)) == 3


def test_a_stray_nul_is_no_hole(follower, live):
    live.write_bytes(with_hole(TEXT, at(10) + 3, at(10) + 5))
    assert HEADER + follower.poll() == live.read_bytes()


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_a_hole_in_utf_16(follower, live, codec):
    text = ("\ufeff" + TEXT.decode()).encode(codec)
    live.write_bytes(with_hole(text, 2 + 2 * at(10), 2 + 2 * at(20)))
    assert overdue(follower) == rows(0, 10) + rows(20, 300)
    fill(live, text)
    assert follower.poll() == rows(10, 20)


def test_a_hole_after_a_last_line_that_was_handed_on(follower, live):
    live.write_bytes(TEXT[: at(10) - 1])
    assert follower.poll() + follower.poll(5) == rows(0, 10)
    append(live, bytes(at(20) - at(10) + 1) + rows(20, 300))
    assert overdue(follower) == rows(20, 300)
    fill(live, TEXT)
    assert follower.poll() == rows(10, 20)


def test_copytruncate_takes_the_hole_along_and_leaves_a_leading_run(follower, live):
    live.write_bytes(with_hole(TEXT, at(1), at(297)))
    assert overdue(follower) == rows(0, 1) + rows(297, 300)
    shutil.copy(live, f"{live}.1")
    live.write_bytes(bytes(len(TEXT)) + rows(300, 310))
    assert follower.poll() + follower.poll() == rows(300, 310)
    assert list(follower.tailer.unreadable) == [f"{live}.1"]


@pytest.mark.slow
@settings(max_examples=150, deadline=None)
@given(st.data())
def test_writes_that_arrive_in_any_order_give_each_row_once(data):
    # Each write has at least 8 bytes, since fewer NULs are no hole.
    places = st.tuples(st.integers(1, 149), st.integers(0, 40))
    shifts = dict(data.draw(st.lists(places, max_size=10)))
    cuts = [at(0), *(at(2 * row) + shifts[row] for row in sorted(shifts)), len(TEXT)]
    with tempfile.TemporaryDirectory() as folder:
        live, follower, got = Path(folder, "flows.csv"), Follower(folder), b""
        live.write_bytes(HEADER)
        for start, end in data.draw(st.permutations(list(pairwise(cuts)))):
            fill(live, TEXT, start, end)
            for step in data.draw(st.lists(st.sampled_from(["restart", 0, HOLE_WAIT_SECONDS]), max_size=3)):
                if step == "restart":
                    follower.restart()
                else:
                    got += follower.poll(step, data.draw(st.sampled_from([1, 1000, 1 << 20])))
        got += follower.poll() + follower.poll()
        follower.tailer.close()
    assert sorted(got.splitlines()) == sorted(rows(0, 300).splitlines())
    assert follower.tailer.unreadable == {}
