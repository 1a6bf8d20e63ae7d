"""The sliding window over closed panes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from flowminer.schema.flows import Measure
from flowminer.schema.times import MINUTE
from flowminer.windows.panes import Clock, Pane

THIN_WINDOW_FLOWS = 200  # below this, shares rest on a flow or two, so the window stretches back
LONGEST_STRETCH = 60  # windows
ROW_SLIDE = 10_000  # the milliseconds that a slide of rows counts as
_USUAL_PERIOD = 5 * MINUTE  # between stamped files, until a series has had two
_PERIODS_KEPT = 2.5
_LONGEST_LAG = 15 * MINUTE  # a series that is further behind is not in the window


class Stamps(NamedTuple):
    latest: int  # on the `at` scale
    period: int


@dataclass(frozen=True, eq=False)
class Window:
    span: int  # on the panes' `at` scale
    step: int
    by_rows: bool
    panes: tuple[Pane, ...] = ()  # oldest first
    stamps: Mapping[str, Stamps] = field(default_factory=dict)  # of the series whose rows take their file's stamp
    lags: Mapping[str, int] = field(default_factory=dict)  # how far behind the others a series' panes have come
    older: int = 0  # the first so many panes are there only as the latest of such series

    @property
    def end(self) -> int:
        return self.panes[-1].end

    @property
    def start(self) -> int:
        if self.by_rows:
            return min(self.panes[0].end, self.end - self.step)
        stamped = (number for number in range(self.older) if "stamp" in self.panes[number].clocks.values())
        return self.end - self._length_from(next(stamped, self.older))

    @property
    def estimated(self) -> bool:
        return any(pane.thresholds for pane in self.panes)

    @property
    def rows(self) -> int:
        return sum(pane.rows for pane in self.panes)

    @property
    def clock(self) -> Clock:
        """Where most of its rows got their time."""
        rows: Counter[Clock] = Counter()
        for pane in self.panes[self.older :]:
            rows.update(dict.fromkeys(pane.clocks.values(), pane.rows))
        clock = rows.most_common(1)[0][0]
        return "arrival" if clock == "rows" and not self.by_rows else clock

    def length_for(self, pane: Pane) -> int:
        """The time over which the window has the rows of a pane's series."""
        periods = (self.stamps[name].period for name in pane.clocks if name in self.stamps)
        return max([self._length_from(self.older), *periods])

    def total(self, measure: Measure) -> int:
        return sum([pane.measured[measure] for pane in self.panes])

    def slid(self, new: Iterable[Pane]) -> Window:
        """The window with these panes too, which may be late, and without those that have fallen out.

        A stamped file stands for the time until the next, and a series that lags has not stopped. So the latest rows
        of each stay while they are current.
        """
        panes, stamps, lags = list(self.panes), dict(self.stamps), dict(self.lags)
        latest = {series: pane.at for pane in panes for series in pane.clocks}
        now = panes[-1].at if panes else None
        for pane in new:
            panes.append(pane)
            now = pane.at if now is None else max(now, pane.at)
            for series, clock in pane.clocks.items():
                known, is_latest = stamps.get(series), pane.at > latest.get(series, pane.at - 1)
                if clock == "stamp" and (known is None or pane.at > known.latest):
                    stamps[series] = Stamps(pane.at, pane.at - known.latest if known else _USUAL_PERIOD)
                elif clock != "stamp" and is_latest and pane.at < now:
                    lags[series] = max(lags.get(series, 0), now - pane.at)
                latest[series] = pane.at if is_latest else latest[series]
        if now is None:
            return self
        panes.sort(key=attrgetter("at"))
        first = self._first_current(panes)
        lags = {
            s: lag for s, lag in lags.items() if now - latest[s] < min(_PERIODS_KEPT * lag, _LONGEST_LAG) + self.span
        }
        since = {series: latest[series] - self.span + 1 for series in lags}
        since |= {s: known.latest for s, known in stamps.items() if now - known.latest < _PERIODS_KEPT * known.period}
        older = [
            pane.only(names)
            for pane in panes[:first]
            if (names := [series for series in pane.clocks if series in since and pane.at >= since[series]])
        ]
        stamps = {series: known for series, known in stamps.items() if now - known.latest < 100 * known.period}
        return Window(self.span, self.step, self.by_rows, (*older, *panes[first:]), stamps, lags, len(older))

    def _first_current(self, panes: Sequence[Pane]) -> int:
        """The place of the first pane of the window that ends with the last of these."""
        now, rows, first = panes[-1].at, 0, len(panes)
        while first:
            pane = panes[first - 1]
            thin = not self.by_rows and rows < THIN_WINDOW_FLOWS and now - pane.at < LONGEST_STRETCH * self.span
            if now - pane.at >= self.span and not thin and pane.at != panes[first].at:
                break
            rows += pane.rows
            first -= 1
        return first

    def _length_from(self, first: int) -> int:
        return max(self.span, self.panes[-1].at - self.panes[first].at + self.step)
