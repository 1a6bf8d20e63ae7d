"""When the main loop's panes go to the history."""

import time
from pathlib import Path

from flowminer.config.history import History
from flowminer.engine.live import PAUSE_SECONDS, Pipeline
from flowminer.engine.view import HistoryHealth
from flowminer.store.history.recorder import Recorder
from flowminer.store.history.segments import FOLDER_NAME

_FEW_OPEN_ROWS = 10_000  # are written after each commit; more, only when input pauses, as they will be written again


class HistoryFeed:
    """With the history off, it only empties the pipeline of its closed panes."""

    def __init__(self, pipeline: Pipeline, state_folder: Path | None) -> None:
        self._pipeline, self._state_folder = pipeline, state_folder
        self._recorder: Recorder | None = None
        self._flows, self._changed_at, self._shown = -1, 0.0, False

    def configure(self, settings: History | None) -> None:
        if settings is None or self._state_folder is None:
            self.stop()
        elif self._recorder is not None:
            self._recorder.keeper.configure(settings)
        else:
            recorder = Recorder(self._state_folder / FOLDER_NAME, settings, self._pipeline.state.history)
            recorder.open()
            recorder.keeper.start()
            self._recorder = recorder

    def stop(self) -> None:
        if self._recorder is not None:
            self._recorder.keeper.stop()
            self._recorder = None

    def health(self) -> HistoryHealth | None:
        """Safe to call from any thread."""
        return recorder.health() if (recorder := self._recorder) else None

    def collect(self, can_commit: bool) -> bool:
        """Returns whether panes have closed, which no query sees until they are committed."""
        panes, view = self._pipeline.take_closed(), self._pipeline.view
        if panes or view.flows != self._flows:
            self._shown = False
        if view.flows != self._flows:
            self._flows, self._changed_at = view.flows, time.monotonic()
        if self._recorder is not None:
            self._recorder.rtt_unit, self._recorder.keeper.flow_time = (
                view.rtt_unit,
                self._pipeline.flow_time(time.time()),
            )
            self._recorder.add(panes, can_commit)
        return bool(panes)

    def before_commit(self, can_commit: bool) -> None:
        self.collect(can_commit)
        if self._recorder is not None:
            self._recorder.write(can_commit)

    def after_commit(self) -> None:
        if self._recorder is not None:
            self._recorder.publish()

    def show_open(self, all_of_them: bool = False) -> None:
        """Call it while all that was read is committed."""
        if self._recorder is not None and not self._shown:
            paused = all_of_them or time.monotonic() - self._changed_at >= PAUSE_SECONDS
            if (panes := self._pipeline.open_panes(float("inf") if paused else _FEW_OPEN_ROWS)) is not None:
                self._recorder.show_open(panes)
                self._shown = True
