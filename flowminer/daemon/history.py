"""When the main loop's panes go to the history."""

import time
from pathlib import Path

from flowminer.config.history import History
from flowminer.engine.live import Pipeline
from flowminer.engine.view import HistoryHealth
from flowminer.store.history.recorder import Recorder
from flowminer.store.history.segments import FOLDER_NAME

_FEW_ROWS = 10_000  # are written in some milliseconds


class HistoryFeed:
    """With the history off, it only drops the panes that wait."""

    def __init__(self, pipeline: Pipeline, state_folder: Path | None) -> None:
        self._pipeline, self._state_folder = pipeline, state_folder
        self._recorder: Recorder | None = None
        self._shown_flows: int | None = None  # how many had been read when the open panes were last written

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

    def before_commit(self, can_commit: bool, last: bool) -> None:
        """Many rows stay in the state, which has them anyway, so that they hold up no page."""
        if last or self._recorder is None or self._recorder.waiting_rows <= _FEW_ROWS:
            self._write(can_commit)

    def after_step(self, can_commit: bool, has_committed: bool) -> bool:
        """Returns whether there are closed panes that no query sees until the next commit."""
        recorder, waiting = self._recorder, len(self._pipeline.state.history.waiting)
        if recorder is None or has_committed or recorder.fills_a_file(recorder.waiting_rows, waiting):
            self._write(can_commit)
        if recorder is not None:
            recorder.keeper.flow_time = self._pipeline.flow_time(time.time())
        return recorder is not None and waiting > 0

    def after_commit(self) -> None:
        if self._recorder is not None:
            self._recorder.publish()

    def show_open(self, all_of_them: bool = False) -> None:
        """Call it while all that was read is committed. Many rows wait for a pause, as they will be written again."""
        pipeline = self._pipeline
        if self._recorder is not None and self._shown_flows != pipeline.view.flows:
            most = float("inf") if all_of_them or pipeline.is_paused(time.time()) else _FEW_ROWS
            if (panes := pipeline.open_panes(most)) is not None:
                self._recorder.rtt_unit = pipeline.view.rtt_unit
                self._recorder.show_open(panes)
                self._shown_flows = pipeline.view.flows

    def _write(self, can_commit: bool) -> None:
        if self._recorder is None:
            self._pipeline.state.history.waiting.clear()
        elif self._pipeline.state.history.waiting:
            self._recorder.rtt_unit, self._shown_flows = self._pipeline.view.rtt_unit, None
            self._recorder.write(can_commit)
