"""The pipeline as the daemon drives it: lines come in pieces, and the wall clock is an argument."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from flowminer.alerts.model import Alert
from flowminer.config import Config
from flowminer.engine.intake import select, stamp_time
from flowminer.engine.slider import Slider
from flowminer.engine.view import SeriesView, View
from flowminer.errors import InputError
from flowminer.files.chunk import Chunk
from flowminer.formats.layout import Layout
from flowminer.formats.reader import read_lines
from flowminer.windows.clock import Delivery
from flowminer.windows.shelf import Load, Shelf, State

log = logging.getLogger(__name__)

PAUSE_SECONDS = 2.0
# Seconds over which a stamped file has grown, before it counts as appended to and not as copied in: at first, and
# once some files have come whole.
_APPENDED_AFTER, _APPENDED_AFTER_ALL = 4.0, 120.0
_REJECTS_LOGGED_EVERY = 600.0
_PRUNE_EVERY = 600.0
_IDLE_SECONDS = 0.25  # between looks at the clocks while nothing is read


@dataclass(frozen=True)
class Snapshot:
    meta: State
    blobs: Shelf


@dataclass
class _Stream:
    layout: Layout
    modified: float  # when first read
    path: str
    lines: int = 0
    refused: bool = False


class Pipeline:
    def __init__(self, config: Config) -> None:
        self._slider = Slider(config, live=True)
        self._streams: dict[int, _Stream] = {}
        self._series_layouts: dict[str, Layout] = {}
        self._last_read: float | None = None
        self._unshown = False  # open panes have rows that no window has shown
        self._rejects_logged = self._pruned = float("-inf")
        self._looked: float | None = None  # when the clocks were last looked at, if nothing has changed since
        self.view = self._slider.view()

    def furthest_behind(self, waiting: Collection[str]) -> str:
        clock = self._slider.clock
        return min(waiting, key=lambda series: (clock.progress(series) if clock else 0, series))

    def ingest(self, chunk: Chunk, now: float) -> None:
        slider, self._looked = self._slider, None
        slider.roster.tick(now)
        if chunk.stream not in self._streams:
            inherited = self._series_layouts.get(chunk.series, Layout()).inherited()
            self._streams[chunk.stream] = _Stream(inherited, chunk.modified, chunk.path)
        stream = self._streams[chunk.stream]
        try:
            batch = read_lines(chunk.data, stream.layout, slider.config.reading, chunk.modified)
        except InputError as error:
            self._refuse(stream, chunk, error)
            return
        if stream.refused and len(batch.flows):
            stream.refused = False
            slider.account.refused.pop(stream.path, None)
        stamp = stamp_time(chunk.stamp, slider.config)
        flows = select(batch.flows, slider.config, stamp)
        self._log_rejects(slider.account.take(batch, len(flows), chunk.path, stream.lines), now)
        stream.layout, stream.lines = batch.layout, stream.lines + batch.lines
        if not len(batch.flows):
            return
        self._series_layouts[chunk.series] = batch.layout
        delivery = Delivery(chunk.series, now, stamp, chunk.stream, chunk.modified, flows.time is not None)
        if not len(flows):
            slider.pass_over(batch.flows, delivery)
            return
        limit = _APPENDED_AFTER if slider.counters.slides < 3 else _APPENDED_AFTER_ALL
        self._choose_clock(delivery, chunk.growing and chunk.modified - stream.modified > limit)
        slider.add(flows, delivery)
        slider.stale.note(chunk.series, flows, now)
        self._last_read, self._unshown = now, True

    def advance(self, now: float, waiting: Collection[str]) -> list[Alert]:
        """Close the panes that are due, and return the feed's new lines."""
        slider = self._slider
        if not waiting and self._looked is not None and 0 <= now - self._looked < _IDLE_SECONDS:
            return []
        self._looked, waiting = None if waiting else now, set(waiting)
        slider.roster.tick(now)
        slider.opening.expire(now)
        if abs(now - self._pruned) >= _PRUNE_EVERY:
            self._pruned = now
            slider.roster.prune(now)
            self._series_layouts = {name: held for name, held in self._series_layouts.items() if name in slider.roster}
        slider.stale.review(now, waiting, slider.config.accept_after)
        if slider.clock is not None:
            slides = slider.counters.slides
            slider.slide(slider.clock.due(now, waiting), now)
            self._last_read = now if self._last_read is None else self._last_read
            self._unshown |= slider.counters.slides > slides
            if self._unshown and not waiting and abs(now - self._last_read) >= PAUSE_SECONDS:
                self._unshown = False
                slider.show(provisionally=True, now=now)
        self.view = self._view(now)
        return slider.take_lines()

    def forget(self, streams_alive: Collection[int]) -> None:
        for number in self._streams.keys() - streams_alive:
            self._slider.account.refused.pop(self._streams.pop(number).path, None)

    def reconfigure(self, config: Config) -> None:
        self._slider.reconfigure(config, self._slider.config.weight)
        for stream in self._streams.values():
            stream.layout = Layout.restore(stream.layout.state(), config.reading)
        self._series_layouts = {
            series: Layout.restore(layout.state(), config.reading) for series, layout in self._series_layouts.items()
        }
        self._unshown, self._looked, self.view = True, None, self._view()

    def snapshot(self) -> Snapshot:
        shelf: Shelf = {}
        layouts = [*(stream.layout for stream in self._streams.values()), *self._series_layouts.values()]
        number = {layout: position for position, layout in enumerate(dict.fromkeys(layouts))}
        meta = {
            "slider": self._slider.save(shelf),
            "layouts": [layout.state() for layout in number],
            "streams": [[key, vars(held) | {"layout": number[held.layout]}] for key, held in self._streams.items()],
            "series_layouts": {series: number[layout] for series, layout in self._series_layouts.items()},
        }
        return Snapshot(meta, shelf)

    @staticmethod
    def restore(config: Config, meta: State, load: Load) -> Pipeline:
        pipeline = Pipeline(config)
        pipeline._slider.restore(meta["slider"], load)
        layouts = [Layout.restore(state, config.reading) for state in meta["layouts"]]
        pipeline._streams = {
            key: _Stream(**held | {"layout": layouts[held["layout"]]}) for key, held in meta["streams"]
        }
        pipeline._series_layouts = {series: layouts[number] for series, number in meta["series_layouts"].items()}
        pipeline._unshown, pipeline.view = True, pipeline._view()
        return pipeline

    def _choose_clock(self, delivery: Delivery, appended: bool) -> None:
        slider = self._slider
        name = slider.clock_for(delivery.timed, delivery.stamp is not None and not appended)
        was_learning = slider.clock is not None and slider.judge.learned < 1
        if slider.clock is None:
            slider.set_clock(name)
            log.info("windows follow the %s clock", name)
        elif (slider.clock.name, name) == ("stamp", "arrival") and appended:
            log.info("stamped files are being appended to, so windows now follow the arrival clock")
            slider.set_clock(name)
        elif name == "event" != slider.clock.name and not slider.has_incidents:
            log.info("%s has times, so windows now follow the event clock", delivery.series)
            slider.change_clock(name)
        elif slider.clock.name == "event" != name and not self._expects_times(delivery.now):
            log.info("only flows with no time are still coming, so windows now follow the %s clock", name)
            slider.change_clock(name)
        if slider.judge.learned < 1 and not was_learning:
            minutes = slider.config.learning / 60_000
            log.info("learning the baseline: incidents are judged after %g minutes of traffic", minutes)

    def _expects_times(self, now: float) -> bool:
        """Rows with no time cannot move the event clock, so it would stand still for good."""
        roster = self._slider.roster
        return any(series.timed and roster.silence(series, now) <= series.patience for series in roster)

    def _refuse(self, stream: _Stream, chunk: Chunk, error: InputError) -> None:
        account, lines = self._slider.account, chunk.data.count(b"\n")
        account.lines += lines
        account.rejected["no_header"] += lines
        stream.lines += lines
        if not stream.refused:
            stream.refused, account.refused[stream.path] = True, str(error)
            log.error("%s: %s", chunk.path, error)

    def _log_rejects(self, examples: list[str], now: float) -> None:
        if examples and abs(now - self._rejects_logged) >= _REJECTS_LOGGED_EVERY:
            self._rejects_logged = now
            for example in examples:
                log.warning("skipped %s", example)

    def _view(self, now: float | None = None) -> View:
        slider, stale = self._slider, self._slider.stale.series
        allowance = slider.clock.allowance if slider.clock else lambda series: 0
        series = [
            SeriesView(held.name, held.flows, held.last_read, allowance(held.name) / 1000, held.name in stale)
            for held in slider.roster
            if not held.succeeded or (now is not None and now - held.last_read <= held.patience)
        ]
        return replace(slider.view(), series=series)
