"""The engine over the time in question, from files or from the daemon's history."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from flowminer.alerts.history import Incident, paired
from flowminer.batch.datasets import Progress
from flowminer.batch.explanation.observation import FOLLOWED_FOR, Observation
from flowminer.batch.history import HistoryFlows
from flowminer.batch.plan import Plan
from flowminer.batch.replay import LocalReplay
from flowminer.config import Config
from flowminer.config.times import typed_time
from flowminer.config.values import Extent
from flowminer.detect.baseline import OLD_STEP
from flowminer.engine.engine import Engine, EngineState
from flowminer.engine.intake import Account
from flowminer.errors import InputError, UsageError
from flowminer.schema.filters import Filter
from flowminer.schema.times import DAY, HOUR, MINUTE, SECOND
from flowminer.store.history.columns import SERIES
from flowminer.store.history.reader import Selection, Snapshot
from flowminer.store.incidents import read_incidents
from flowminer.windows.open_panes import by_key
from flowminer.windows.panes import Pane

# Of the history: the hours that the baseline needs to set earlier days apart from today, and those days.
_TODAY, _IN_DETAIL = 4 * HOUR, 20 * MINUTE
_EARLIER_DAYS, _AROUND = (28, 21, 14, 7, 6, 5, 4, 3, 2, 1), 40 * MINUTE
_ROWS_TODAY, _ROWS_OF_A_DAY = 3_000_000, 50_000
_SLIDE = 10 * SECOND


def _time_of(text: str, config: Config, latest: int | None) -> int:
    """A time of day is the last one in the input."""
    now = int(time.time() * SECOND)
    try:
        return typed_time(text, config.reading, now, latest=now if latest is None else min(now, latest))
    except ValueError as error:
        raise UsageError(f"--at: {error}") from None


class _Replay(LocalReplay):
    def __init__(self, config: Config, where: Filter, at: str, progress: Progress | None) -> None:
        super().__init__(config, progress)
        self._at, self.observation = at, Observation(where, _time_of(at, config, None))

    def panes(self, plan: Plan) -> Iterator[Pane]:
        if plan.cutter.slide.rows:
            raise InputError("explain needs flows with a time, and windows of time")
        latest = (max(plan.rows) + 1) * plan.cutter.slide.size if plan.rows else None
        self.observation = Observation(self.observation.where, _time_of(self._at, self.config, latest))
        return self.observation.watched(super().panes(plan), self.engine.detector)


def from_files(
    config: Config, where: Filter, at: str, progress: Progress | None
) -> tuple[Observation, list[Incident], Account]:
    replay = _Replay(config, where, at, progress)
    incidents = paired(list(replay.alerts()), replay.view().firing)
    return replay.observation, incidents, replay.engine.state.account


def from_history(
    state_dir: Path, config: Config, where: Filter, at: str
) -> tuple[Observation, list[Incident], Account]:
    """The incidents are those that the daemon raised. Only the reason for none is worked out again."""
    history = HistoryFlows(state_dir, config, config.reading)
    snapshot, everything = history.snapshot, replace(history.selection, times=True, extra=(SERIES,))
    observation = Observation(where, _time_of(at, config, snapshot.period[1] if snapshot.period else None))
    engine, start = Engine(config, EngineState(), live=False), observation.at // OLD_STEP * OLD_STEP

    def panes(since: int, until: int, length: int, rows: int) -> Iterator[Pane]:
        selection = snapshot.within(replace(everything, period=(since, until - 1)), rows)
        history.account.estimated |= since > start - DAY / 2 and snapshot.is_estimate(selection)
        return _panes(snapshot, selection, length)

    for then in (start - days * DAY for days in _EARLIER_DAYS):
        for pane in panes(then - _AROUND, then + _AROUND, OLD_STEP, _ROWS_OF_A_DAY):
            engine.detector.add(pane, OLD_STEP, has_rates=True)
    for since, until, length in (
        (start - _TODAY, start - _IN_DETAIL, MINUTE),
        (start - _IN_DETAIL, observation.at + FOLLOWED_FOR // 3, _SLIDE),
    ):
        engine.set_extents(Extent(MINUTE), Extent(length))
        for pane in observation.watched(panes(since, until, length, _ROWS_TODAY), engine.detector):
            engine.slide(pane)
    if snapshot.period:
        observation.first = snapshot.period[0]
    return observation, read_incidents(state_dir), history.account


def _panes(snapshot: Snapshot, selection: Selection, length: int) -> Iterator[Pane]:
    frames, by_time = list(snapshot.frames(selection)), dict[int, list[Pane]]()
    for frame in pl.concat(frames, how="diagonal").partition_by(SERIES) if frames else ():
        flows = snapshot.converted(frame, selection)
        assert flows.time is not None
        for key, some in by_key(flows.time // length, flows):
            by_time.setdefault(key, []).append(Pane.of(some, frame[SERIES][0]))
    for key in sorted(by_time):
        yield replace(Pane.merged(by_time[key], _ROWS_TODAY), end=(key + 1) * length, at=(key + 1) * length)
