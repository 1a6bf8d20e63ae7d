"""The sliding window over closed panes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from flowminer.schema.flows import Measure
from flowminer.schema.times import MINUTE
from flowminer.windows.panes import Clock, Pane

THIN_WINDOW_FLOWS = 200  # below this, shares rest on a flow or two, so the window stretches back
LONGEST_STRETCH = 60  # windows
ROW_SLIDE = 10_000  # the milliseconds that a slide of rows counts as
_USUAL_PERIOD = 5 * MINUTE  # between stamped files, until a series has had two
_PERIODS_KEPT = 2.5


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

    @property
    def end(self) -> int:
        return self.panes[-1].end

    @property
    def start(self) -> int:
        if self.by_rows:
            return min(self.panes[0].end, self.end - self.step)
        return self.end - max(self.span, self.panes[-1].at - self.panes[0].at + self.step)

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
        for pane in self.panes:
            rows.update({clock: pane.rows for clock in pane.clocks.values()})
        clock = rows.most_common(1)[0][0]
        return "arrival" if clock == "rows" and not self.by_rows else clock

    def length_for(self, pane: Pane) -> int:
        """The time over which the window has the rows of a pane's series."""
        return max([self.end - self.start, *(self.stamps[name].period for name in pane.clocks if name in self.stamps)])

    def total(self, measure: Measure) -> int:
        return sum(pane.total(measure) for pane in self.panes)

    def slid(self, new: Iterable[Pane]) -> Window:
        """The window with these panes too, which may be late, and without those that have fallen out.

        A stamped file stands for the time until the next, so the latest of each series stays while it is current.
        """
        panes, stamps = list(self.panes), dict(self.stamps)
        for pane in new:
            panes.append(pane)
            for series in (series for series, clock in pane.clocks.items() if clock == "stamp"):
                if (known := stamps.get(series)) is None or pane.at > known.latest:
                    stamps[series] = Stamps(pane.at, pane.at - known.latest if known else _USUAL_PERIOD)
        panes.sort(key=lambda pane: pane.at)
        if not panes:
            return self
        now, rows, first = panes[-1].at, 0, len(panes)
        while first:
            pane = panes[first - 1]
            thin = not self.by_rows and rows < THIN_WINDOW_FLOWS and now - pane.at < LONGEST_STRETCH * self.span
            if now - pane.at >= self.span and not thin and pane.at != panes[first].at:
                break
            rows += pane.rows
            first -= 1
        current = {
            name: known.latest for name, known in stamps.items() if now - known.latest < _PERIODS_KEPT * known.period
        }
        older = [
            pane.only(names)
            for pane in panes[:first]
            if (names := [s for s in pane.clocks if current.get(s) == pane.at])
        ]
        remembered = {name: known for name, known in stamps.items() if now - known.latest < 100 * known.period}
        return replace(self, panes=(*older, *panes[first:]), stamps=remembered)
