"""The thread that does the history's upkeep."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from flowminer.config.history import History
from flowminer.engine.view import HistoryHealth
from flowminer.schema.times import SECOND
from flowminer.store.history import segments, upkeep
from flowminer.store.history.segments import FILE_ERRORS, Name, Segment

log = logging.getLogger(__name__)

_IDLE_SECONDS = 60.0
_RETRY_SECONDS = 10.0
_STOP_SECONDS = 2.0  # a rewrite that is cut off is cleared away at the next start
_DAMAGED = ".damaged"


class Keeper:
    def __init__(self, folder: Path, settings: History) -> None:
        self.folder, self.settings = folder, settings
        self.flow_time: int | None = None  # how far the flows have come; `keep` counts back from it
        self.writing = threading.Lock()  # files are written one at a time, so that their needs of memory do not add up
        self._files: list[Segment] = []
        self._damaged: list[str] = []
        self._error: str | None = None
        # After a rewrite that failed halfway. A merge across a file that is not on the list would hide its rows.
        self._is_stale = False
        self._lock = threading.Lock()  # held while the folder and the list of files differ
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
        self._wake.set()
        self._thread.join(_STOP_SECONDS)

    def configure(self, settings: History) -> None:
        self.settings = settings
        self._wake.set()

    def health(self) -> HistoryHealth:
        files = self._files
        damage = f"{self._damaged[-1]} in {self.folder} cannot be read; delete it" if self._damaged else None
        return HistoryHealth(
            self.folder,
            size=sum(file.size for file in files),
            oldest=min((file.contents.period[0] for file in files), default=None),
            newest=self.flow_time,
            thinned_until=max((end for file in files for _, end in file.contents.notes.thinned), default=None),
            trouble=self._error or damage,
        )

    def load(self) -> list[Segment]:
        """Also removes the files that a merge had replaced when it failed, or the daemon was killed."""
        with self._lock:
            names, files = os.listdir(self.folder), []
            kept = set(map(str, segments.current(names)))
            for name in sorted(filter(Name.parse, names)):
                if name not in kept:
                    os.unlink(self.folder / name)
                    continue
                try:
                    files.append(Segment.read(self.folder / name))
                except FILE_ERRORS as error:
                    self._set_aside(upkeep.DamagedFileError(self.folder / name, error))
            self._files, self._is_stale = files, False
        self._wake.set()
        return files

    def publish(self, file: Segment) -> None:
        with self._lock:
            segments.publish(file.path)
            self._files = [*self._files, file]
        self._wake.set()

    def tidy(self) -> None:
        """Until there is nothing to do."""
        self._damaged = sorted(path.name for path in self.folder.glob(f"*{_DAMAGED}"))
        while not self._stopping.is_set():
            if self._is_stale:
                self.load()
            now = self.flow_time and min(self.flow_time, int(time.time() * SECOND))
            if (task := upkeep.next_rewrite(self._files, self.settings.max_size, self.settings.keep, now)) is None:
                return
            self._is_stale = True
            try:
                with self.writing:
                    new = upkeep.rewrite(task)
                self._replace(task.old, new)
            except upkeep.DamagedFileError as error:
                self._set_aside(error)
            except FileNotFoundError:
                if not (gone := sum(not file.path.exists() for file in task.old)):
                    raise
                log.warning("%d file(s) of the history were removed by something else.", gone)

    def _replace(self, old: Sequence[Segment], new: Segment | None) -> None:
        with self._lock:
            if self._stopping.is_set():  # another keeper may have the folder by now
                return
            if new is not None:
                segments.publish(new.path, durably=True)
            for file in old:
                file.path.unlink(missing_ok=True)
            files = [file for file in self._files if file not in old] + ([new] if new else [])
            self._files, self._is_stale = sorted(files, key=lambda file: file.path.name), False

    def _set_aside(self, error: upkeep.DamagedFileError) -> None:
        log.error("%s cannot be read, and is left out of the history: %s", error.path, error)
        self._damaged = [*self._damaged, error.path.rename(error.path.with_name(error.path.name + _DAMAGED)).name]

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                self.tidy()
            except (Exception, *FILE_ERRORS) as error:  # the daemon must go on paging, and say what is wrong
                message = f"the history in {self.folder} cannot be kept within its limits: {error}"
                if self._error is None:
                    log.error("%s", message, exc_info=not isinstance(error, OSError))
                self._error = message
                self._stopping.wait(_RETRY_SECONDS)
            else:
                self._error = None
                self._wake.wait(_IDLE_SECONDS)
