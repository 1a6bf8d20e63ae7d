"""From flows to alerts: the clock closes panes, and each slide mines and judges the window."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from flowminer.alerts.frequent import FrequentAlerts
from flowminer.alerts.judge.evidence import Setting
from flowminer.alerts.judge.judge import Judge
from flowminer.alerts.ledger import Ledger
from flowminer.alerts.model import Alert, Span
from flowminer.alerts.stale import StaleAlerts
from flowminer.config import Config
from flowminer.config.values import Extent
from flowminer.engine.intake import Account
from flowminer.engine.opening import Opening
from flowminer.engine.picture import Picture
from flowminer.engine.view import View
from flowminer.errors import FlowminerError
from flowminer.formats.reader import REASONS
from flowminer.mining.limits import TooManyPatterns
from flowminer.mining.transactions import needed
from flowminer.projection.projection import Items, Map, Projection, Projector, least_count
from flowminer.schema.flows import Flows
from flowminer.schema.names import Names
from flowminer.windows.clock import ArrivalClock, Clock, Closed, Delivery, RowClock
from flowminer.windows.event_clock import EventClock
from flowminer.windows.series import Roster
from flowminer.windows.shelf import Load, Shelf, State
from flowminer.windows.stamp_clock import StampClock
from flowminer.windows.window import Window, time_text

log = logging.getLogger(__name__)

CLOCKS: dict[str, type[Clock]] = {clock.name: clock for clock in (EventClock, StampClock, ArrivalClock, RowClock)}


@dataclass(frozen=True)
class _Shown:
    """The window that was mined last."""

    span: Span | None = None
    total: int = 1
    patterns: list[tuple[Items, int]] = field(default_factory=list)
    pattern_total: int = 0
    projection: Projection | None = None
    provisional: bool = False


@dataclass
class _Counters:
    slides: int = 0
    thinned: int = 0
    rows: int = 0  # in closed panes
    late: int = 0  # on earlier clocks
    at: int = 0  # of the last pane, from which a new clock goes on
    remade_until: int | None = None  # the windows up to this end have had their frequent alerts


class Slider:
    def __init__(self, config: Config, live: bool, spread: Map = map) -> None:
        self.config, self._live, self._spread = config, live, spread
        self.account = Account()
        self.roster = Roster()
        self.ledger = Ledger(config)
        self.frequent = FrequentAlerts(config, self.ledger)
        self.judge = Judge(config, self.ledger)
        self.stale = StaleAlerts(self.roster, self.ledger)
        self.clock: Clock | None = None
        self.counters = _Counters()
        self._window = Window(1, 1, stretches=False)
        self._extents = config.extents(rows=False)
        self._picture = Picture(whole_run=not live)
        self._shown = _Shown()
        self.opening = Opening()
        if not live:  # stored files are merged before any pane closes
            self.opening.end()
        self._configure(config)

    def add(self, flows: Flows, delivery: Delivery) -> None:
        clock = self.clock or self.set_clock(self.clock_for(flows.time is not None, delivery.stamp is not None))
        was_replaced = delivery.series in self.roster and self.roster[delivery.series].succeeded
        joins = self.roster.heard(delivery, len(flows))
        if joins and not clock.has_rates and self._live:
            self.roster.succeed_namesakes(delivery.series, delivery.now)
        if (joins or was_replaced) and clock.missed(flows, delivery):  # what was learned so far lacks this series
            if self.opening.is_over:
                self.judge.start_over()
            else:
                self.counters.remade_until = self.counters.remade_until or clock.last_end
                clock = self._open_again(clock.name)
        self.opening.keep(flows, delivery, self.config.max_pane_flows)
        clock.add(flows, delivery)

    def pass_over(self, flows: Flows, delivery: Delivery) -> None:
        """A series whose flows are all left out is not silent, and holds no pane back."""
        if delivery.series in self.roster:
            self.roster.heard(delivery, 0)
            if self.clock is not None:
                self.clock.pass_over(flows, delivery)

    def clock_for(self, timed: bool, stamped: bool) -> str:
        config = self.config
        if config.extents(rows=False)[0].rows:
            return "rows"
        if timed or stamped:
            return "event" if timed else "stamp"
        if not self._live and (config.window or config.slide):
            log.warning("the flows have no time, so windows are of 20000 rows; set another with --window 5000rows")
        return "arrival" if self._live else "rows"

    def set_clock(self, name: str, extents: tuple[Extent, Extent] | None = None) -> Clock:
        self._retire_clock()
        self._extents = extents or self.config.extents(rows=name == "rows")
        if name == "rows" and not self._extents[0].rows:
            self._extents = Config().extents(rows=True)
        clock = self.clock = CLOCKS[name](
            *self._extents, self.config.max_pane_flows, self.config.max_lateness, self.roster
        )
        clock.last_at = self.counters.at
        self._window = Window(clock.span, clock.step, stretches=name != "rows")
        return clock

    def change_clock(self, name: str) -> None:
        """Between event time and none. What one clock taught is no measure for the other, so it is learned again."""
        assert self.clock is not None
        if name == "event" and not self.opening.is_over:
            self.counters.remade_until = None
            self._open_again(name)
            return
        self._forget_baseline()  # the open panes hold all that piled up, and must not be judged
        self.set_clock(name)
        self._forget_baseline()

    @property
    def has_incidents(self) -> bool:
        return any(alert["kind"] not in ("frequent", "stale") for alert in self.ledger.firing.values())

    def slide(self, closed: Iterable[Closed], now: float | None = None) -> None:
        for pane, whole in ((entry.pane, entry.whole) for entry in closed):
            assert self.clock is not None
            gap = pane.at - self._window.panes[-1].at if self._window.panes else self.clock.step
            self.counters.thinned += pane.rows - pane.kept
            self.counters.rows += pane.rows
            self._window = self._window.slid([pane])
            if not whole:
                continue
            self.counters.slides += 1
            self.counters.at = pane.at
            span = self._span(self._window)
            self._set_time(self._window, now)
            remade = self.counters.remade_until is not None and pane.end <= self.counters.remade_until
            if not remade:
                self.counters.remade_until = None
            self._mine(self._window, span, alert=not remade)
            self._picture.add_pane(pane, max(gap, 1))
            self._picture.add_patterns(self._shown.patterns, self._shown.total, self._shown.projection)
            learning = self.judge.learned < 1
            timed = self.clock.name in ("event", "stamp")
            setting = Setting(self.config, self._names, self._window, self.account.rtt_unit, timed)
            self.judge.observe(pane, self.clock.has_rates, setting, span, self.stale.excuse)
            if not self.opening.is_over and any(alert["kind"] != "frequent" for alert in self.ledger.firing.values()):
                self.opening.end()
            if learning and self.judge.learned == 1 and self._live:
                log.info("the baseline is learned; from %s on, incidents are judged", span["end"])

    def show(self, provisionally: bool, now: float | None = None) -> None:
        """Mine the window again for the view. A provisional window has the open panes too, and gives first alerts."""
        unfinished = self.clock.unfinished() if self.clock and provisionally else []
        window = self._window.slid(unfinished)
        if window.panes:
            first = bool(unfinished) and not self.frequent.started
            if first:
                self._set_time(window, now)
            self._mine(window, self._span(window, sum(pane.rows for pane in unfinished)), alert=first)
            self._shown = replace(self._shown, provisional=bool(unfinished))

    def take_lines(self) -> list[Alert]:
        return self.ledger.take_lines()

    def view(self) -> View:
        shown, clock, account = self._shown, self.clock, self.account
        return View(
            clock=clock.name if clock else None,
            window=shown.span,
            provisional=shown.provisional,
            weight=self.config.weight,
            min_support=max(
                float(self.config.support), (self.config.min_count or 0) / shown.total if shown.span else 0
            ),
            patterns=self._picture.patterns(shown.patterns, shown.total, self._names),
            pattern_total=shown.pattern_total,
            firing=list(self.ledger.firing.values()),
            history=self.ledger.history,
            learned=self.judge.learned,
            traffic=self._picture.traffic(clock is not None and clock.name != "rows"),
            rtt_unit=account.rtt_unit,
            flows=account.flows,
            rejected={reason: account.rejected[reason] for reason in REASONS},
            ignored=account.ignored,
            late=self.counters.late + (clock.late if clock else 0),
            thinned=self.counters.thinned,
            slides=self.counters.slides,
            refused_files=dict(account.refused),
        )

    def reconfigure(self, config: Config, weight: str) -> None:
        """`weight` is what the panes so far were weighed by."""
        clock = self.clock
        if clock is not None:
            window, slide = extents = config.extents(clock.name == "rows")
            if weight != config.weight or slide != self._extents[1]:
                self._retire_clock()  # the next flows start another
                self._shown = self._shown if weight == config.weight else _Shown()
            elif extents != self._extents:
                self._extents, clock.span = extents, window.size // slide.size * clock.step
                self._window = replace(self._window, span=clock.span).slid([])
        self._configure(config)
        self.ledger.review_mutes()
        self.show(provisionally=False)

    def _forget_baseline(self) -> None:
        if not self.has_incidents:  # they need it to resolve
            self.judge = Judge(self.config, self.ledger)

    def _open_again(self, name: str) -> Clock:
        """Forget what was made of the first reads, and put them in panes again."""
        self.clock, self.judge, self._picture = None, Judge(self.config, self.ledger), Picture(whole_run=False)
        clock = self.set_clock(name, self._extents)
        for flows, delivery in self.opening.reads:
            if delivery.series in self.roster:
                clock.add(flows, delivery)
        return clock

    def _retire_clock(self) -> None:
        if self.clock is not None:
            self.slide(self.clock.due_before(None))
            self.counters.late += self.clock.late
            self.counters.remade_until = None
            self.opening.end()
            self.clock, self._window = None, replace(self._window, panes=())

    def _configure(self, config: Config) -> None:
        self.config = self.ledger.config = self.frequent.config = self.judge.config = config
        self._names = Names(config.names)
        self._projector = Projector(config.encoding, self.frequent.lowest_support, self._spread)
        if self.clock is not None:
            self.clock.open.cap, self.clock.max_lateness = config.max_pane_flows, config.max_lateness

    def _set_time(self, window: Window, now: float | None) -> None:
        nominal = self.clock is not None and self.clock.name == "rows"
        self.ledger.set_time(int(now * 1000) if nominal and now else window.end, time_text(window.end))

    def _span(self, window: Window, open_rows: int = 0) -> Span:
        span = Span(start=time_text(window.start), end=time_text(window.end), flows=window.rows)
        if not window.stretches:
            last = self.counters.rows + open_rows
            span["start"] = time_text(min(window.panes[0].end, window.end - window.step))
            span["rows"] = [last - window.rows + 1, last]
        if self.config.weight != "flows":
            span["weight"], span["total"] = self.config.weight, window.total
        if window.estimated:
            span["estimated"] = True
        return span

    def _mine(self, window: Window, span: Span, alert: bool) -> None:
        total = max(1, window.total)
        least = least_count(self.config, total)
        lowest = min(least, max(needed(self.frequent.lowest_support, total), self.config.min_count or 1))
        try:
            projection = self._projector.project(window.panes, lowest, self.frequent.patterns)
            maximal = projection.mine(least)
            largest = projection.largest(maximal, self.config.max_patterns)
            self._shown = _Shown(span, total, largest, len(maximal), projection)
            if alert:
                self.frequent.observe(projection, maximal, total, span)
        except (TooManyPatterns, FlowminerError) as error:  # incidents must still be judged
            if self._shown.span is None or self._shown.projection is not None:
                log.warning("no patterns from the window that ends at %s on: %s", span["end"], error)
            self._shown = _Shown(span, total)

    def save(self, shelf: Shelf) -> State:
        return {
            "account": vars(self.account),
            "counters": vars(self.counters),
            "weight": self.config.weight,
            "roster": self.roster.save(),
            "ledger": self.ledger.save(),
            "frequent": self.frequent.save(),
            "judge": self.judge.save(shelf),
            "stale": self.stale.save(shelf),
            "picture": self._picture.save(),
            "opening": self.opening.save(shelf),
            "extents": [vars(extent) for extent in self._extents],
            "clock": self.clock and self.clock.save(shelf) | {"name": self.clock.name},
            "window": self._window.save(shelf),
        }

    def restore(self, state: State, load: Load) -> None:
        self.account = Account(**state["account"] | {"rejected": Counter(state["account"]["rejected"])})
        self.counters = _Counters(**state["counters"])
        self.roster.restore(state["roster"])
        self.ledger.restore(state["ledger"])
        self.frequent.restore(state["frequent"])
        self.judge.restore(state["judge"], load)
        self.stale.restore(state["stale"], load)
        self._picture.restore(state["picture"])
        self.opening.restore(state["opening"], load)
        if state["clock"]:
            window, slide = (Extent(**extent) for extent in state["extents"])
            self.set_clock(state["clock"]["name"], (window, slide)).restore(state["clock"], load)
            self._window = self._window.restored(state["window"], load)
        self.reconfigure(self.config, state["weight"])
