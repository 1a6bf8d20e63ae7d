import gzip
import os
import shutil
import subprocess

import pytest

from flowminer.files import rotation
from tests.files.following import HEADER, append, compress, open_under, rows


@pytest.fixture(params=["folder", "file", "glob"])
def follower(request, follow, tmp_path, live):
    """Every case holds whichever way the PATH names the file. Ten rows are already read."""
    live.write_bytes(HEADER + rows(0, 10))
    follower = follow({"folder": tmp_path, "file": live, "glob": tmp_path / "*.csv"}[request.param])
    assert follower.poll() == rows(0, 10)
    os.utime(live, (1, 1))  # as time would: later files have later mtimes
    follower.scan()
    return follower


def rotated(live, suffix=".1"):
    return live.with_name(live.name + suffix)


@pytest.mark.parametrize("name", ["flows.csv.1", "flows.csv-20260101", "flows-20260101.csv", "kept.bak"])
def test_the_writer_goes_on_after_a_rename(follower, live, name):
    old = live.rename(live.with_name(name))
    live.write_bytes(HEADER + rows(20, 30))
    append(old, rows(10, 15))
    assert follower.poll() == rows(10, 15) + rows(20, 30)
    append(old, rows(15, 20))
    assert follower.poll() == rows(15, 20)
    assert follower.poll() == b""
    assert [chunk.stream for chunk in follower.chunks] == [1, 1, 2, 1]
    assert {chunk.series for chunk in follower.chunks} == {str(live)}


@pytest.mark.parametrize("stopped", [False, True])
def test_two_rotations_between_scans(follower, live, stopped):
    if stopped:
        follower.restart()
    append(live, rows(10, 20))
    compress(live.rename(rotated(live, ".2")))
    rotated(live).write_bytes(HEADER + rows(20, 30))
    live.write_bytes(HEADER + rows(30, 40))
    assert follower.poll() == rows(10, 40)


@pytest.mark.parametrize("header", [HEADER, b""])
@pytest.mark.parametrize("regrown", [21, 500])
def test_copytruncate(follower, live, header, regrown):
    append(live, rows(10, 20))
    shutil.copy(live, rotated(live))
    live.write_bytes(header + rows(20, regrown))
    assert follower.poll() == rows(10, regrown)
    assert [(chunk.stream, chunk.series) for chunk in follower.chunks[1:]] == [(1, str(live)), (2, str(live))]


def test_rows_read_between_the_copy_and_the_truncation(follower, live):
    shutil.copy(live, rotated(live))
    append(live, rows(10, 20))
    assert follower.poll() == rows(10, 20)
    live.write_bytes(rows(20, 30))
    assert follower.poll() == rows(20, 30)
    compress(rotated(live))
    follower.restart()
    assert follower.poll() == b""


def test_a_truncation_between_the_scan_and_the_read(follower, live):
    append(live, rows(10, 20))
    follower.scan()
    shutil.copy(live, rotated(live))
    live.write_bytes(HEADER + rows(20, 100))
    assert follower.drain() == b""
    assert follower.poll() == rows(10, 100)


@pytest.mark.parametrize("cut", range(1, len(rows(10, 11))))
def test_a_row_that_copytruncate_cuts_in_two(follower, live, cut):
    append(live, rows(10, 11)[:cut])
    shutil.copy(live, rotated(live))
    live.write_bytes(rows(10, 12)[cut:])
    assert follower.poll() == rows(10, 12)


def test_a_nul_run_after_copytruncate(follower, live):
    with open(live, "r+b", buffering=0) as writer:
        writer.truncate(0)
        writer.seek(100 << 20)
        writer.write(rows(10, 20))
        assert follower.poll() == rows(10, 20)
        writer.write(rows(20, 30))
        assert follower.poll() == rows(20, 30)


def test_compression_caught_at_every_stage(follower, live):
    append(live, rows(10, 3000))
    old = live.rename(rotated(live))
    packed = gzip.compress(old.read_bytes())
    got = b""
    for length in [0, 1, 5, 30, 200, len(packed) // 2, len(packed) - 1, len(packed)]:
        rotated(live, ".1.gz").write_bytes(packed[:length])
        follower.restart()
        follower.scan()
        got += follower.tailer.read(str(live), 1000).data
    old.unlink()
    follower.restart()
    assert got + follower.poll() == rows(10, 3000)


def test_a_deleted_file_is_read_to_its_end_and_closed(follower, live, tmp_path):
    with open(live, "ab") as writer:
        live.unlink()
        writer.write(rows(10, 20)[:-1])
    assert follower.poll() == rows(10, 20)
    assert open_under(tmp_path) == []


def test_a_file_replaced_by_a_longer_copy(follower, live):
    live.with_name(".next").write_bytes(HEADER + rows(0, 20))
    live.with_name(".next").rename(live)
    assert follower.poll() == rows(10, 20)


def test_an_inode_reused_for_other_rows_under_the_same_header(follower, live):
    follower.restart()
    live.write_bytes(HEADER + rows(10, 30))
    assert follower.poll() == rows(10, 30)


@pytest.mark.parametrize("shifts", [(1, 0), (1, 1 << 40)], ids=["device", "device and inode"])
def test_a_remount_changes_the_numbers(follower, live, shifts):
    saved = follower.save()
    stream = saved.streams[1]
    device, number = stream.file.inode
    saved.streams[1] = stream._replace(file=stream.file._replace(inode=(device + shifts[0], number + shifts[1])))
    follower.restart(saved)
    append(live, rows(10, 20))
    assert follower.poll() == rows(10, 20)


@pytest.mark.parametrize(
    "options",
    ["create", "copytruncate", "create\ncompress", "copytruncate\ncompress\ndelaycompress", "create\nextension .csv"],
)
def test_the_real_logrotate(follower, live, tmp_path, program, options):
    config = tmp_path / ".logrotate"
    owner = "su root root" if os.getuid() == 0 else ""
    config.write_text(f"{live} {{\nrotate 9\n{owner}\n{options}\n}}\n")
    config.chmod(0o644)
    got = b""
    for turn in range(1, 6):
        append(live, rows(turn * 2000 - 1990, turn * 2000 + 10))
        with subprocess.Popen([program("logrotate"), "-f", "-s", tmp_path / ".status", config]) as logrotate:
            while turn % 2 and logrotate.poll() is None:
                got += follower.poll(0.001, limit=4096)
        assert logrotate.returncode == 0
        follower.restart()
    assert sorted((got + follower.poll()).splitlines()) == sorted(rows(10, 10010).splitlines())


def test_two_truncations_that_cut_rows_at_the_same_place(follower, live):
    first, second = rows(10, 11), rows(20, 21)
    append(live, first[:-3])
    shutil.copy(live, rotated(live, ".2"))
    rotated(live).write_bytes(first[-3:] + rows(11, 20) + second[:-3])
    live.write_bytes(second[-3:])
    assert follower.poll() == rows(10, 21)


def test_a_file_of_only_a_header_is_not_taken_for_the_copy(follower, live):
    compress(live.rename(rotated(live, ".2")))
    rotated(live).write_bytes(HEADER)
    assert follower.poll() == b""


def test_a_copy_that_gets_its_first_bytes_while_it_is_compared(follower, live, monkeypatch):
    rotated(live).touch()
    repeats = rotation.repeats

    def copy_first(*files):
        shutil.copy(live, rotated(live))
        return repeats(*files)

    monkeypatch.setattr(rotation, "repeats", copy_first)
    assert follower.poll() == b""
