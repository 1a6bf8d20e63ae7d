"""The one path from panes to alerts: each slide mines the window, and judges what is new."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from flowminer.alerts.evidence import Context
from flowminer.alerts.frequent import FrequentAlerts, FrequentState
from flowminer.alerts.incidents import Incidents, IncidentsState, settings_of
from flowminer.alerts.input import review_fields, source_text
from flowminer.alerts.ledger import Ledger, LedgerState
from flowminer.alerts.limits import Limits, LimitsState
from flowminer.alerts.model import Span
from flowminer.alerts.watches import Watches, WatchesState
from flowminer.config import Config
from flowminer.config.values import Extent
from flowminer.detect.detector import Detector, Memory
from flowminer.engine.intake import Account
from flowminer.engine.trends import Found, Traffic, Trends
from flowminer.engine.view import View
from flowminer.errors import FlowminerError
from flowminer.formats.reader import REASONS
from flowminer.mining.limits import TooManyPatterns
from flowminer.mining.transactions import needed
from flowminer.projection.projector import Map, Projector
from flowminer.schema.names import Names
from flowminer.schema.patterns import Items
from flowminer.schema.times import time_text
from flowminer.windows.panes import Pane
from flowminer.windows.window import ROW_SLIDE, Window

log = logging.getLogger(__name__)


@dataclass
class EngineState:
    account: Account = field(default_factory=Account)
    window: Window | None = None
    ledger: LedgerState = field(default_factory=LedgerState)
    frequent: FrequentState = field(default_factory=FrequentState)
    limits: LimitsState = field(default_factory=LimitsState)
    watches: WatchesState = field(default_factory=WatchesState)
    detector: Memory = field(default_factory=Memory)
    incidents: IncidentsState = field(default_factory=IncidentsState)
    traffic: Traffic = field(default_factory=Traffic)
    slides: int = 0
    rows: int = 0  # in closed panes
    thinned: int = 0
    late: int = 0  # too late for any window and for the baseline, or with a wild time


@dataclass(frozen=True)
class _Shown:
    """The window that was mined last."""

    span: Span | None = None
    window: Window | None = None
    total: int = 1
    found: Found | None = None
    provisional: bool = False


class Engine:
    def __init__(self, config: Config, state: EngineState, live: bool, spread: Map = map) -> None:
        self.state, self._live, self._spread = state, live, spread
        self.ledger = Ledger(state.ledger, config)
        self._watches = Watches(state.watches)
        self.frequent = FrequentAlerts(state.frequent, config, self.ledger, self._watches)
        self.detector = Detector(state.detector, settings_of(config), config.learning)
        self._incidents = Incidents(state.incidents, self.detector, self.ledger)
        self._trends = Trends(state.traffic, whole_run=not live)
        self._shown = _Shown()
        self._unlearned: list[str] = []
        self._counts = WeakKeyDictionary[Pane, dict[Items, int]]()
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.config = self.ledger.config = self.frequent.config = config
        self.detector.configure(settings_of(config), config.learning)
        self._limits = Limits(self.state.limits, config, self.ledger, self._watches)
        self._names = Names(config.names)
        self._projector = Projector(config.watch_encoding, self.frequent.lowest_support, self._spread)

    def set_extents(self, window: Extent, slide: Extent) -> None:
        """Another window keeps the panes. Another slide starts an empty one."""
        step, old = ROW_SLIDE if slide.rows else slide.size, self.state.window
        span = window.size // slide.size * step
        keeps = old is not None and (old.step, old.by_rows) == (step, slide.rows)
        self.state.window = replace(old, span=span).slid([]) if old and keeps else Window(span, step, slide.rows)

    def slide(self, pane: Pane, whole: bool = True, now: float | None = None) -> None:
        """A pane that is not `whole` holds latecomers: they join the window, but not the baseline."""
        state, before = self.state, self.state.window
        assert before is not None
        window = state.window = before.slid([pane])
        advance = pane.at - before.panes[-1].at if before.panes else before.step
        state.thinned, state.rows = state.thinned + pane.rows - pane.kept, state.rows + pane.rows
        if not whole:
            return
        if not self.detector.takes(pane):
            state.late += pane.rows
            return
        state.slides += 1
        span = self._span(window)
        self._set_time(window, now)
        if pane in window.panes:
            self._watches.slide(self._context(window, [pane]))
            self._mine(window, span, alert=advance > 0)
            self._limits.observe(window, span, state.account.found)
        self._trends.add_pane(pane, max(advance, 0), learning=self.detector.learned < 1)
        if advance > 0:
            self._trends.add_patterns(self._shown.found, self._shown.total)
        self._judge(pane, window, span)

    def show(self, unfinished: list[Pane], now: float | None = None) -> None:
        """Mine the window again for the view. With open panes it is provisional, and gives the first alerts."""
        if self.state.window is not None and (window := self.state.window.slid(unfinished)).panes:
            first = bool(unfinished) and not self.frequent.state.started
            if first:
                self._watches.slide(self._context(window, []))
                self._set_time(window, now)
            self._mine(window, self._span(window, sum(pane.rows for pane in unfinished)), alert=first)
            self._shown = replace(self._shown, provisional=bool(unfinished))

    def view(self) -> View:
        shown, state, account, config = self._shown, self.state, self.state.account, self.config
        return View(
            clock=shown.window.clock if shown.window else None,
            window=shown.span,
            provisional=shown.provisional,
            weight=config.weight,
            min_support=max(float(config.support), (config.min_count or 0) / shown.total if shown.span else 0),
            patterns=self._trends.patterns(shown.found, shown.total, self._names),
            pattern_total=len(shown.found.maximal) if shown.found else 0,
            firing=list(self.ledger.firing.values()),
            history=state.ledger.history,
            mutes=self.ledger.mutes,
            learned=self.detector.learned,
            traffic=self._trends.traffic(state.window is not None and not state.window.by_rows),
            coverage=self._trends.coverage,
            unlearned=self._unlearned,
            resampled=state.detector.sources.resampled,
            shortened=state.detector.shortened,
            shortened_to=self.detector.shortened_to,
            names=config.names,
            rtt_unit=account.rtt_unit,
            unknown_fields=account.unknown(config.schema_fields),
            unfollowed=state.incidents.over_limit,
            unit=account.unit,
            flows=account.flows,
            rejected={reason: account.rejected[reason] for reason in REASONS},
            ignored=account.ignored,
            other_logs=account.other_logs,
            late=state.late,
            thinned=state.thinned,
            slides=state.slides,
            crowded_series=state.detector.sources.crowded,
            refused_files=dict(account.refused),
            warnings=dict(account.warnings),
        )

    def _judge(self, pane: Pane, window: Window, span: Span) -> None:
        learning = self.detector.learned < 1
        if (due := self.detector.add(pane, window.step, has_rates=not window.by_rows)) is not None:
            comparison, panes = due
            self._incidents.judge(comparison, self._context(window, panes), span)
            if self.detector.learned == 1:
                self._unlearned = [source_text(source) for source in self.detector.unlearned(comparison)]
                review_fields(comparison, self.state.detector.sources.named, self.ledger, span)
        if learning and self.detector.learned == 1 and self._live:
            log.info(
                "the baseline is learned; from %s on, incidents are judged", "now" if window.by_rows else span["end"]
            )

    def _context(self, window: Window, panes: list[Pane]) -> Context:
        return Context(self.config, self._names, window, panes, self.state.account.rtt_unit, self._counts)

    def _set_time(self, window: Window, now: float | None) -> None:
        self.ledger.set_time(int(now * 1000) if window.by_rows and now else window.end, time_text(window.end))

    def _span(self, window: Window, open_rows: int = 0) -> Span:
        span = Span(start=time_text(window.start), end=time_text(window.end), flows=window.total("flows"))
        if window.by_rows:
            last = self.state.rows + open_rows
            span["rows"] = [last - window.rows + 1, last]
        if self.config.weight != "flows":
            span["weight"], span["total"] = self.config.weight, self._projector.total(window)
        if window.estimated:
            span["estimated"] = True
        return span

    def _mine(self, window: Window, span: Span, alert: bool) -> None:
        total = max(1, span.get("total", span["flows"]))
        least = self.config.least_count(total)
        lowest = min(least, max(needed(self.frequent.lowest_support, total), self.config.min_count or 1))
        try:
            projection = self._projector.project(window, lowest, self.frequent.patterns)
            maximal = projection.mine(least)
            self._shown = _Shown(span, window, total, Found(projection, maximal, self.config.max_patterns))
            if alert:
                self.frequent.observe(projection, maximal, total, span)
        except (TooManyPatterns, FlowminerError) as error:  # incidents must still be judged
            if self._shown.span is None or self._shown.found is not None:
                log.warning("no patterns from the window that ends at %s on: %s", span["end"], error)
            self._shown = _Shown(span, window, total)
