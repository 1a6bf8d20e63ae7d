"""The engine over the time in question, from files or from the daemon's history."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from flowminer.alerts.history import Incident, paired
from flowminer.batch.datasets import Progress
from flowminer.batch.explanation.observation import FOLLOWED_FOR, LEEWAY, Observation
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


Findings = tuple[Observation, list[Incident], list[Incident], Account]  # with the incidents that were raised, and found
_NO_TIME = "explain needs flows with a time, and windows of time"


def _time_of(text: str, config: Config, now: int, last: int | None) -> int:
    """A time of day is the last one in the input."""
    try:
        return typed_time(text, config.reading, now, latest=now if last is None else min(now, last + LEEWAY))
    except ValueError as error:
        raise UsageError(f"--at: {error}") from None


class _Replay(LocalReplay):
    def __init__(self, config: Config, where: Filter, at: str, progress: Progress | None) -> None:
        super().__init__(config, progress)
        self._where, self._at = where, at
        self._observe(None)  # a mistake in the time is told before the files are read

    def _observe(self, last: int | None) -> None:
        at = _time_of(self._at, self.config, int(time.time() * SECOND), last)
        self.observation = Observation(self._where, at, self.config, last)

    def panes(self, plan: Plan) -> Iterator[Pane]:
        if plan.cutter.slide.rows:
            raise InputError(_NO_TIME)
        self._observe((max(plan.rows) + 1) * plan.cutter.slide.size - 1 if plan.rows else None)
        return self.observation.watched(super().panes(plan), self.engine.detector)


def from_files(config: Config, where: Filter, at: str, progress: Progress | None) -> Findings:
    replay = _Replay(config, where, at, progress)
    incidents = paired(list(replay.alerts()), replay.view().firing)
    return replay.observation, incidents, incidents, replay.engine.state.account


def from_history(state_dir: Path, config: Config, where: Filter, at: str) -> Findings:
    """The incidents are those that the daemon raised. Only the reason for none is worked out again."""
    history, raised = HistoryFlows(state_dir, config, config.reading), read_incidents(state_dir)
    # Such incidents are dated by counts of rows, which no time of the history matches.
    if config.extents(rows=False)[1].rows or any("rows" in each.alert["window"] for each in raised[:1]):
        raise InputError(_NO_TIME)
    snapshot = history.snapshot
    fields = tuple(
        dict.fromkeys((*config.reading.fields, *snapshot.fields))
    )  # an incident may name any of the daemon's
    everything = replace(history.selection, fields=fields, times=True, extra=(SERIES,))
    first, last = snapshot.period or (None, None)
    observation = Observation(where, _time_of(at, config, history.present(at), last), config, last)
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
    observation.first = first
    return observation, raised, paired(engine.ledger.take_lines(), engine.ledger.firing.values()), history.account


def _panes(snapshot: Snapshot, selection: Selection, length: int) -> Iterator[Pane]:
    frames, by_time = list(snapshot.frames(selection)), dict[int, list[Pane]]()
    for frame in pl.concat(frames, how="diagonal").partition_by(SERIES) if frames else ():
        flows = snapshot.converted(frame, selection)
        assert flows.time is not None
        for key, some in by_key(flows.time // length, flows):
            by_time.setdefault(key, []).append(Pane.of(some, frame[SERIES][0]))
    for key in sorted(by_time):
        yield replace(Pane.merged(by_time[key], _ROWS_TODAY), end=(key + 1) * length, at=(key + 1) * length)
