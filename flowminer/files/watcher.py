"""Wakes the scan early when something is written. The periodic scan is the truth, so a failure here only costs time."""

import logging
import os
import threading
from collections.abc import Callable, Sequence

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from flowminer.files.paths import is_glob

log = logging.getLogger(__name__)

RENEW_SECONDS = 5.0

# Not opened or closed, which our own reads would raise.
_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]

_Folder = tuple[str, bool, int]  # path, recursive, inode


class Watcher:
    """`wake` is called from another thread with the paths that were written, and should only note them."""

    def __init__(self, paths: Sequence[str], wake: Callable[[list[str]], None]) -> None:
        self._paths = list(paths)
        self._renew = threading.Event()
        self._handler = _Handler(wake, self._renew.set)
        self._stopping = False
        self._thread: threading.Thread | None = None
        self._observer: BaseObserver | None = None
        self._folders: set[_Folder] = set()
        self._warned: set[str] = set()

    def start(self) -> None:
        self._stopping = False
        self._watch()
        self._thread = threading.Thread(target=self._keep_watching, name="watcher", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._renew.set()
        if self._thread:
            self._thread.join()
        self._unwatch()

    def set_paths(self, paths: Sequence[str]) -> None:
        self._paths = list(paths)
        self._renew.set()

    def _keep_watching(self) -> None:
        while not self._stopping:
            self._renew.wait(RENEW_SECONDS)
            self._renew.clear()
            if not self._stopping and self._watch():
                self._handler.wake([])  # for what was written while nothing watched

    def _watch(self) -> bool:
        """Starts over if the folders are not those watched, as when one was deleted and made again."""
        folders = {folder for path in self._paths for folder in _folders_of(path)}
        alive = self._observer is not None and all(emitter.is_alive() for emitter in self._observer.emitters)
        if alive and folders == self._folders:
            return False
        self._unwatch()
        self._observer, self._folders = Observer(), folders
        self._observer.start()
        for path, recursive, _ in folders:
            try:
                self._observer.schedule(self._handler, path, recursive=recursive, event_filter=_WRITES)
            except OSError as error:
                if path not in self._warned:
                    log.warning("cannot watch %r (%s); new rows there wait for the periodic scan", path, error.strerror)
                    self._warned.add(path)
        return True

    def _unwatch(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()
        self._observer = None


class _Handler(events.FileSystemEventHandler):
    def __init__(self, wake: Callable[[list[str]], None], renew: Callable[[], None]) -> None:
        self._wake, self._renew = wake, renew

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if event.is_directory:
            self._renew()
        self.wake([os.fsdecode(path) for path in (event.src_path, event.dest_path) if path])

    def wake(self, paths: list[str]) -> None:
        try:
            self._wake(paths)
        except Exception:  # it would end watchdog's thread
            log.exception("waking the scan failed")


def _folders_of(path: str) -> set[_Folder]:
    """The nearest folders that exist: for a link, its own and its target's."""
    folders = set()
    for name in {os.path.abspath(path), os.path.realpath(path)}:
        folder = name
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        below = os.path.dirname(os.path.relpath(name, folder))
        try:
            folders.add(
                (os.path.realpath(folder), folder == name or is_glob(below.split(os.sep)[0]), os.stat(folder).st_ino)
            )
        except OSError:
            continue
    return folders
