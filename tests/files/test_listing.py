"""Among many files, a scan looks at few, and still finds every change."""

import glob
import os

import pytest

from flowminer.files import listing
from flowminer.files.discovery import find_files
from tests.files.following import HEADER, append, rows
from tests.files.test_discovery import make

OLD_FILES = 300


@pytest.fixture
def archive(follower, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "CHECKS_PER_SECOND", 10)
    monkeypatch.setattr(listing, "LEAST_CHECKS", 10)
    monkeypatch.setattr(listing, "RECENT_ENTRIES", 5)
    files = [tmp_path / f"{number // 10}" / f"flows-{number:04}.csv" for number in range(OLD_FILES)]
    for number, file in enumerate(files):
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(HEADER + rows(number, number + 1))
        os.utime(file, (number, number))
    assert follower.poll().count(b"\n") == OLD_FILES
    assert follower.poll(5) == b""
    return files


def test_a_scan_looks_at_few_files_and_at_the_one_that_was_written(follower, archive, monkeypatch):
    looked_at, real_stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **how: looked_at.append(path) or real_stat(path, **how))
    append(archive[200], rows(0, 1))
    follower.tailer.scan(follower.now + 1, [str(archive[200])])
    assert follower.drain() == rows(0, 1)
    assert len(looked_at) < OLD_FILES / 5


def test_changes_are_found_with_no_events(follower, archive):
    append(archive[17], rows(1000, 1001))
    archive[40].with_name("new.csv").write_bytes(HEADER + rows(1001, 1002))
    archive[50].rename(archive[290].with_name(archive[50].name))
    archive[60].unlink()
    found = b"".join(follower.poll() for _ in range(OLD_FILES // 10 + 1))
    assert sorted(found.splitlines()) == rows(1000, 1002).splitlines()
    assert follower.tailer.files == OLD_FILES
    follower.restart()
    assert follower.poll() == b""


@pytest.mark.parametrize(
    "pattern", ["*/*.csv", "**/*.csv", "a/**/x.csv", "**/b/**/*.csv", "?/b/[xy].csv", "*/.h/*.csv", "*/b/../x.csv"]
)
def test_a_glob_matches_as_python_s_does(tmp_path, monkeypatch, pattern):
    make(tmp_path, "x.csv", "a/x.csv", "a/b/x.csv", "a/b/c/y.csv", "a/.h/x.csv", "a/.x.csv", "c/x.log", "b/b/y.csv")
    monkeypatch.chdir(tmp_path)
    matches = {os.path.normpath(match) for match in glob.glob(pattern, recursive=True)}
    assert sorted(map(str, find_files([pattern]))) == sorted(matches)
