import errno
import gzip
import os
import shutil
from datetime import UTC, datetime

import pytest
import zstandard

from flowminer.files import content, opened
from flowminer.files.lines import MAX_LINE_BYTES
from tests.files.following import HEADER, append, compress, open_under, rows

TEXT = HEADER + rows(0, 50)


def test_a_folder_that_comes_later(follow, tmp_path):
    follower = follow(tmp_path / "in")
    assert follower.poll() == b""
    (tmp_path / "in").mkdir()
    file = tmp_path / "in" / "flows_20260101T0005Z.csv"
    file.write_bytes(TEXT)
    follower.scan()
    assert (follower.tailer.files, follower.tailer.unread_bytes) == (1, len(TEXT))
    chunk = follower.tailer.read(str(tmp_path / "in" / "flows.csv"))
    assert (chunk.path, chunk.data, chunk.stamp) == (str(file), TEXT, datetime(2026, 1, 1, 0, 5, tzinfo=UTC))
    assert chunk.modified == pytest.approx(file.stat().st_mtime, abs=1e-3)
    assert follower.tailer.unread_bytes == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        TEXT.decode().encode("utf-16"),
        ("\ufeff" + TEXT.decode()).encode("utf-16-be"),
        TEXT.decode().encode("utf-8-sig"),
        TEXT.replace(b"\n", b"\r"),
        TEXT.replace(b"\n", b"\r\n"),
        gzip.compress(TEXT[:700], mtime=0) + gzip.compress(TEXT[700:], mtime=0),
        zstandard.compress(TEXT[:700]) + zstandard.compress(TEXT[700:]),
    ],
    ids=["plain", "utf-16", "utf-16-be", "bom", "cr", "crlf", "gzip", "zstd"],
)
def test_byte_by_byte_with_restarts(follower, live, data):
    for at in range(len(data)):
        append(live, data[at : at + 1])
        follower.poll()
        if at % 97 == 0:
            follower.restart()
    assert b"".join(chunk.data for chunk in follower.chunks).replace(b"\r\n", b"\n") == TEXT
    assert {chunk.stream for chunk in follower.chunks} == {follower.chunks[0].stream}


def test_an_archive_is_inflated_once(follower, live, monkeypatch):
    live.write_bytes(HEADER + rows(0, 30000))
    size = compress(live).stat().st_size
    taken, readinto = [], content._Source.readinto
    monkeypatch.setattr(content._Source, "readinto", lambda *args: taken.append(readinto(*args)) or taken[-1])
    got = b""
    follower.scan()
    while chunk := follower.tailer.read(str(live), 20000):
        got += chunk.data
        follower.scan()
    assert got == HEADER + rows(0, 30000)
    assert size <= sum(taken) < size * 1.5


@pytest.mark.parametrize(
    "names",
    [
        ["a.csv", "b.csv"],
        ["a/flows.csv", "b/flows.csv"],
        ["flows-202601010000.csv", "flows-202601010005.csv"],
        ["flows-202601010000.csv.gz", "flows-202601010005.csv.gz"],
        ["flows.csv.2.gz", "flows.csv.1", "flows.csv"],
    ],
    ids=str,
)
@pytest.mark.parametrize("arrival", ["together", "in turn", "each deleted"])
def test_equal_rows_under_other_names_count_again(follower, tmp_path, names, arrival):
    got = b""
    for number, name in enumerate(names):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(gzip.compress(TEXT) if name.endswith(".gz") else TEXT)
        os.utime(file, (number, number))
        if arrival != "together":
            got += follower.poll()
        if arrival == "each deleted":
            follower.restart()  # lets go of the inode, so that the next file may reuse it
            file.unlink()
    assert got + follower.poll() == rows(0, 50) * len(names)


def test_files_that_share_their_first_rows(follower, live):
    live.with_name("flows.csv.1").write_bytes(HEADER + rows(0, 1000) + rows(2000, 2010))
    live.write_bytes(HEADER + rows(0, 1500))
    assert follower.poll() == rows(0, 1000) + rows(2000, 2010) + rows(0, 1500)


def test_zeek_archives_its_log_in_another_folder(follower, tmp_path):
    (tmp_path / "current").mkdir()
    (tmp_path / "2026-01-01").mkdir()
    log = tmp_path / "current" / "conn.log"
    log.write_bytes(TEXT)
    assert follower.poll() == rows(0, 50)
    log = log.rename(log.with_name("conn.2026-01-01-00-00-00.log"))
    append(log, rows(50, 60))
    (tmp_path / "2026-01-01" / "conn.00:00:00-01:00:00.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    assert follower.poll() == rows(50, 60)
    log.unlink()
    assert follower.poll() == b""


def test_a_file_moved_from_another_file_system(follower, live, tmp_path):
    live.write_bytes(TEXT)
    follower.poll()
    (tmp_path / "done").mkdir()
    shutil.copy2(live, tmp_path / "done")
    live.unlink()
    assert follower.poll() == b""


def test_thousands_of_files_take_few_descriptors(follower, tmp_path):
    for number in range(2000):
        (tmp_path / f"probe{number % 200}-{1767225600 + number}.csv").write_bytes(HEADER + rows(number, number + 1))
    assert sorted(follower.poll().splitlines()) == sorted(rows(0, 2000).splitlines())
    assert len(open_under(tmp_path)) <= opened.MAX_OPEN_FILES
    follower.restart()
    assert follower.poll() == b""
    assert open_under(tmp_path) == []


def test_links_are_read_once_and_resolved_at_each_scan(follow, tmp_path):
    inside, outside = tmp_path / "in", tmp_path / "out"
    inside.mkdir()
    outside.mkdir()
    (inside / "a.csv").write_bytes(TEXT)
    (inside / "current.csv").symlink_to("a.csv")
    (inside / "loop").symlink_to(".")
    os.link(inside / "a.csv", inside / "b.csv")
    follower = follow(inside, inside / "current.csv")
    assert follower.poll() == rows(0, 50)
    for start in (50, 60):
        (outside / f"{start}.csv").write_bytes(HEADER + rows(start, start + 10))
        (inside / "current.csv").unlink()
        (inside / "current.csv").symlink_to(outside / f"{start}.csv")
        assert follower.poll() == rows(start, start + 10)


def test_a_file_that_is_unreadable_for_a_while(follower, live, tmp_path, monkeypatch, caplog):
    live.write_bytes(TEXT)
    (tmp_path / "other.csv").write_bytes(HEADER + rows(50, 60))
    real_open = os.open

    def deny(path, *args):  # permission bits do not stop root
        if path == str(live):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *args)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", deny)
        assert follower.poll() + follower.poll() + follower.poll() == rows(50, 60)
    assert follower.tailer.unreadable == {str(live): "Permission denied"}
    assert len(caplog.records) == 1
    assert follower.poll() == rows(0, 50)
    assert follower.tailer.unreadable == {}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PAR1\x15\n\x04", "Parquet"),
        (gzip.compress(HEADER)[:-4], "cut short"),
        (gzip.compress(HEADER) + b"junk", "damaged"),
        (zstandard.compress(b"x" * (65 << 20)), "no line end"),
        (zstandard.compress(bytes(65 << 20)), "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_reported_once_and_the_rest_go_on(follower, live, caplog, data, message):
    bad = live.with_name("flows.csv.1")
    bad.write_bytes(data)
    live.write_bytes(HEADER.upper() + rows(0, 5))
    assert b"".join(follower.poll(30) for _ in range(4)) == HEADER.upper() + rows(0, 5)
    assert message in follower.tailer.unreadable[str(bad)]
    assert len(caplog.records) == 1


def test_a_pipe_is_reported_and_never_opened(follow, live):
    os.mkfifo(live)
    follower = follow(live)
    assert follower.poll() == b""
    assert "pipe" in follower.tailer.unreadable[str(live)]


def test_an_over_long_line_costs_only_itself(follower, live):
    live.write_bytes(TEXT + b"x" * (3 << 20))
    assert follower.poll() == rows(0, 50)
    append(live, b"x\n" + rows(50, 60))
    assert follower.poll(limit=1000) == b"x" * (MAX_LINE_BYTES + 1) + b"\n" + rows(50, 60)


def test_gone_files_are_forgotten_in_time(follower, live):
    live.write_bytes(TEXT)
    follower.poll()
    live.unlink()
    follower.poll()
    follower.poll(600)
    assert follower.tailer.streams() == {1}
    follower.poll(3600)
    assert follower.tailer.streams() == set()


def test_a_path_taken_away_and_given_back(follower, live):
    live.write_bytes(TEXT + rows(50, 55))
    follower.scan()
    assert follower.tailer.read(str(live), len(TEXT)).data == TEXT
    follower.tailer.set_paths([])
    assert follower.poll() + follower.poll(7200) == b""
    follower.tailer.set_paths(follower.paths)
    assert follower.poll() == rows(50, 55)


def test_a_named_file_brings_none_of_its_past(follow, live):
    old = live.with_name("flows.csv.1")
    old.write_bytes(HEADER + rows(50, 60))
    live.write_bytes(TEXT)
    follower = follow(live)
    assert follower.poll() == rows(0, 50)
    compress(old)
    assert follower.poll() == b""


def test_our_own_files_are_not_read(follow, tmp_path):
    (tmp_path / "state").mkdir()
    for name in ("feed.jsonl", "feed.jsonl.1", "state/flows.csv"):
        (tmp_path / name).write_bytes(TEXT)
    assert follow(tmp_path, exclude=[tmp_path / "feed.jsonl", tmp_path / "state"]).poll() == b""


def test_a_file_compressed_between_its_discovery_and_its_first_read(follower, live):
    live.write_bytes(TEXT)
    follower.scan()
    compress(live)
    assert follower.poll() + follower.poll() == rows(0, 50)
