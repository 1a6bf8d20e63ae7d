import errno
import shutil
import threading

import pytest

from flowminer.files import watcher as watching
from flowminer.files.watcher import Watcher
from tests.files.following import append


@pytest.fixture
def watch():
    watchers = []

    def start(*paths):
        woken = threading.Event()
        watchers.append(Watcher([str(path) for path in paths], lambda paths: woken.set()))
        watchers[-1].start()
        return watchers[-1], woken

    yield start
    for watcher in watchers:
        watcher.stop()


def writing_wakes(path, woken):
    """Three times running, since renewing the watch also wakes."""
    for _ in range(3):
        while woken.wait(0.05):
            woken.clear()
        append(path, b"x\n")
        if not woken.wait(5):
            return False
    return True


@pytest.mark.parametrize("path", ["", "a/flows.csv", "*/*.csv", "link.csv"])
def test_a_write_wakes_and_a_read_does_not(watch, tmp_path, path):
    (tmp_path / "a").mkdir()
    file = tmp_path / "a" / "flows.csv"
    file.touch()
    (tmp_path / "link.csv").symlink_to(file)
    _, woken = watch(tmp_path / path)
    file.read_bytes()
    assert not woken.wait(0.1)
    assert writing_wakes(file, woken)


def test_a_folder_that_comes_late_and_is_made_again(watch, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "RENEW_SECONDS", 0.02)
    folder = tmp_path / "in"
    _, woken = watch(folder)
    for _ in range(2):
        folder.mkdir()
        assert writing_wakes(folder / "flows.csv", woken)
        shutil.rmtree(folder)


def test_new_paths(watch, tmp_path):
    watcher, woken = watch()
    watcher.set_paths([str(tmp_path)])
    assert writing_wakes(tmp_path / "flows.csv", woken)


def test_no_watches_left(watch, tmp_path, monkeypatch, caplog):
    def refuse(*args, **keywords):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(watching.Observer, "schedule", refuse)
    watch(tmp_path)
    assert "inotify watch limit reached" in caplog.text
