"""Adding the daemon's panes to the history, so that a kill doubles no row and a failure stops nothing else.

A closed pane waits in the state until it is written. Its file is published after the commit that no longer has it. A
start publishes what was committed and removes the rest, whose rows are still waiting or are read again.
"""

from __future__ import annotations

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from flowminer.config.history import History
from flowminer.engine.recording import Recording
from flowminer.engine.view import HistoryHealth
from flowminer.errors import FlowminerError
from flowminer.schema.times import SECOND, time_text
from flowminer.store.history import segments
from flowminer.store.history.keeper import Keeper
from flowminer.store.history.rows import divided, period_of, rows_of
from flowminer.store.history.segments import FILE_ERRORS, UNPUBLISHED, Name, Segment
from flowminer.store.history.upkeep import MOST_ROWS, most_rows
from flowminer.windows.panes import Pane

log = logging.getLogger(__name__)

# Left free for the state, without which a restart would page again: so many bytes, or this part of a small disk.
_RESERVED_BYTES, _RESERVED_PART = 512 << 20, 0.1
_MOST_NEW_ROWS = MOST_ROWS // 2  # of a file: a network so busy has little memory to spare for thinning it
_MOST_PANES = 5000  # that wait to be written
_MOST_UNPUBLISHED = 20  # files, while the state cannot be saved. No upkeep holds them to the limit


class Recorder:
    def __init__(self, folder: Path, settings: History, state: Recording) -> None:
        self.folder, self.state = folder, state
        self.keeper = Keeper(folder, settings)
        self.rtt_unit: str | None = None
        self._unpublished: list[Segment] = []
        self._opened = False
        self._error: str | None = None
        self._lost = 0

    def health(self) -> HistoryHealth:
        """Safe to call from any thread."""
        health = self.keeper.health()
        return replace(health, trouble=self._error or health.trouble, lost=self._lost)

    def open(self) -> None:
        self._attempt(lambda: None)

    @property
    def waiting_rows(self) -> int:
        return sum(pane.kept for pane in self.state.waiting)

    def fills_a_file(self, rows: int, panes: int) -> bool:
        return 2 * rows >= most_rows(self.keeper.settings.max_size) or panes >= _MOST_PANES

    def write(self, can_commit: bool) -> None:
        """All the panes that wait."""
        waiting, self.state.waiting = self.state.waiting, []
        panes, rows = [], 0
        for pane in waiting:
            if pane.kept:
                panes.append(pane)
                rows += pane.kept
            if self.fills_a_file(rows, len(panes)) or pane is waiting[-1]:
                self._write_closed(panes, can_commit)
                panes, rows = [], 0

    def publish(self) -> None:
        """After a commit."""

        def publish() -> None:
            self._remove_open()
            while self._unpublished:
                self.keeper.publish(self._unpublished[0])
                del self._unpublished[0]

        if self._unpublished:
            self._attempt(publish, is_a_write=False)

    def show_open(self, panes: Sequence[Pane]) -> None:
        """So that a query has the newest rows too. All that has closed must have been committed."""

        def show() -> None:
            written = self._write(map(segments.open_name, count(time.time_ns())), panes) if panes else []
            self._remove_open()
            for file in written:
                segments.publish(file.path)

        if not (self.state.waiting or self._unpublished):
            self._attempt(show, is_a_write=bool(panes))

    def _write_closed(self, panes: Sequence[Pane], can_commit: bool) -> None:
        state = self.state

        def write() -> None:
            if not can_commit and len(self._unpublished) >= _MOST_UNPUBLISHED:
                raise FlowminerError("the state cannot be saved")
            if written := self._write((str(Name(number, number)) for number in count(state.written + 1)), panes):
                self._unpublished += written
                state.written, state.missing = state.written + len(written), []

        if panes and not self._attempt(write):
            self._lost += sum(pane.rows for pane in panes)
            starts, ends = zip(period_of(panes, _now()), *state.missing, strict=True)
            state.missing = [(min(starts), max(ends))]

    def _attempt(self, work: Callable[[], None], is_a_write: bool = True) -> bool:
        try:
            if not (self._opened and self.folder.is_dir()):
                self._recover()
            work()
        except (Exception, *FILE_ERRORS) as error:  # even a bug here must not stop the paging
            reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            if self._error is None:
                is_a_bug = not isinstance(error, (*FILE_ERRORS, FlowminerError))
                log.error("The history has stopped: %s. Alerting goes on.", reason, exc_info=is_a_bug)
            self._error = f"the history in {self.folder} has stopped: {reason}"
            return False
        if self._error is not None and is_a_write:
            log.info("The history is being written again.")
            self._error = None
        return True

    def _write(self, names: Iterator[str], panes: Sequence[Pane]) -> list[Segment]:
        """All of their rows, or none."""
        disk = shutil.disk_usage(self.folder)
        if disk.free < min(_RESERVED_BYTES, _RESERVED_PART * disk.total):
            raise FlowminerError(f"only {disk.free >> 20} MiB of the disk are free, which are left for the state")
        with self.keeper.writing:
            rows, notes = rows_of(panes, _now(), self.state.known_until)
            notes = replace(notes, missing=tuple(self.state.missing), rtt_unit=self.rtt_unit)
            written: list[Segment] = []
            try:
                for some in divided(rows, _MOST_NEW_ROWS):
                    written.append(Segment.write(self.folder / next(names), some, notes))
            except BaseException:
                for file in written:
                    segments.discard(file.path)
                raise
        return written

    def _remove_open(self) -> None:
        for name in filter(segments.is_open_name, os.listdir(self.folder)):
            os.unlink(self.folder / name)

    def _recover(self) -> None:
        state, self._unpublished = self.state, []
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.folder.chmod(0o700)
        for file in sorted(self.folder.glob(f"*{UNPUBLISHED}")):
            name = Name.parse(file.stem)
            if name and not name.generation and name.last <= state.written:
                self._remove_open()
                segments.publish(file.with_name(file.stem))
            else:
                file.unlink()
        files = self.keeper.load()
        if (last := max((name.last for name in segments.current(os.listdir(self.folder))), default=0)) > state.written:
            # The state is new, or from a backup, so the input is about to be read a second time.
            state.written = last
            with suppress(ValueError):
                state.known_until = min(_now(), max(file.contents.period[1] for file in files))
                log.warning(
                    "The history is ahead of the state. Only flows after %s are added.", time_text(state.known_until)
                )
        if state.known_until is not None or not state.written:
            self._remove_open()
        self._opened = True


def _now() -> int:
    return int(time.time() * SECOND)
