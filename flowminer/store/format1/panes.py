"""The series, the open panes and the window. One clock ruled them all: `event`, `stamp`, `arrival` or `rows`."""

from dataclasses import replace

import numpy as np

from flowminer.schema.columns import join
from flowminer.schema.times import DAY, SECOND
from flowminer.store.format1.origins import SeriesOfRows
from flowminer.store.format1.rows import Load, Old, pane_rows
from flowminer.windows.cadence import Cadence
from flowminer.windows.open_panes import OpenPanes
from flowminer.windows.panes import Clock, Pane, Total
from flowminer.windows.row_panes import RowPanes
from flowminer.windows.series import AllSeries, Series
from flowminer.windows.time_panes import TimePanes
from flowminer.windows.watermark import Watermark
from flowminer.windows.window import ROW_SLIDE, Stamps, Window

_NO_CAP = 1 << 60  # the rows were thinned already
_THINNED = (1, 1, 1)  # thresholds that mark a pane as an estimate, and leave its weights as they are
_USUAL_PERIOD = 300 * SECOND  # that format 1 assumed between stamped files, until a series had had two


class OldClock:
    def __init__(self, slider: Old, load: Load) -> None:
        self._slider, self._load = slider, load
        # There is none before the first row, nor just after a reload has changed the slide.
        self._old: Old = slider["clock"] or {"name": None, "last_end": None, "late": 0, "open": []}
        window, slide = slider["extents"]
        self.name: Clock | None = self._old["name"]
        self.late: int = self._old["late"]
        self.by_rows: bool = slide["rows"]
        self.slide: int = slide["size"]
        self.step = ROW_SLIDE if self.by_rows else self.slide
        self.span: int = window["size"] // self.slide * self.step
        self.last_at: int = slider["counters"]["at"]
        # The old `at` scale began at zero. Today's is the flows' time, until that is set back.
        end = self._old["last_end"] or next((point[0] for point in slider["picture"]["points"][-1:]), 0)
        self._closed_end = self._end_of(end)
        self.shift = 0 if self.by_rows or not self.last_at else self._closed_end - self.last_at
        self.period: int = min(self._old.get("periods", ()), default=_USUAL_PERIOD)
        self.everyone = AllSeries({each["name"]: self._series(each) for each in slider["roster"]})

    @property
    def appended(self) -> list[str]:
        """The series whose stamps do not date their rows."""
        return [each["name"] for each in self._slider["roster"] if self._is_appended(each)]

    @property
    def reached(self) -> dict[str, int]:
        """On the `at` scale, the time up to which each series' files had come."""
        return {
            name: series.high + max(series.period, self.span)
            for name, series in self.everyone.series.items()
            if series.watermark.high is not None and not self.by_rows
        }

    @property
    def last_open(self) -> int:
        """On the `at` scale, the end of the last pane that has rows, wild times aside."""
        now = self.last_at + self.shift
        if self.by_rows:
            return now + ROW_SLIDE * len(self._old["open"])
        ends = [(self._key(pane) + 1) * self.slide for pane in self._old["open"]]
        return max([now, *(end for end in ends if end < now + DAY)])

    def last_closed(self, name: str) -> int:
        """On the `at` scale, the end of a series' last pane."""
        series, now = self.everyone.series.get(name), self.last_at + self.shift
        if series is None or series.watermark.high is None or self.by_rows:
            return now
        pending = self._old.get("pending", {}).get(name)
        time = pending[0] - (series.period or self.period) if pending else series.high
        return min(now, (time // self.slide + 1) * self.slide)

    def time_panes(self) -> TimePanes | None:
        if self.name is None or self.by_rows:
            return None
        if self._old["last_end"] is None:
            return TimePanes(open=self._open(), not_before=self.last_at + self.shift if self.last_at else None)
        for name, series in self.everyone.series.items():
            if self.name == "stamp":
                series.closed_before = self.last_closed(name) // self.slide
            elif self.name == "arrival" or series.clock != "arrival":
                series.closed_before = self._closed_end // self.slide
        return TimePanes(open=self._open(), latest=self._closed_end // self.slide - 1)

    def row_panes(self) -> RowPanes | None:
        if self.name != "rows":
            return None
        first_open = min([self._old["rows"] // self.slide, *(pane["key"] for pane in self._old["open"])])
        return RowPanes(open=self._open(), rows=self._old["rows"], shift=self.last_at - first_open * ROW_SLIDE)

    def window(self, origins: SeriesOfRows) -> Window:
        panes = [self._closed(old, origins) for old in self._slider["window"]]
        stamps = {
            name: Stamps(self.last_closed(name), self.everyone.series[name].period or self.period)
            for pane in panes
            for name, clock in pane.clocks.items()
            if clock == "stamp"
        }
        panes = [pane for pane in panes if pane.parts]
        return Window(span=self.span, step=self.step, by_rows=self.by_rows, panes=tuple(panes), stamps=stamps)

    def _end_of(self, old_end: int) -> int:
        """A round of stamped files ended at its last stamp, where now that is in a pane."""
        return (old_end // self.slide + 1) * self.slide if self.name == "stamp" else old_end

    def _key(self, old: Old) -> int:
        """Of an open pane. That of a stamped file was its stamp."""
        return int(old["key"] // self.slide if self.name == "stamp" else old["key"])

    def _is_appended(self, old: Old) -> bool:
        is_stamped = old["stamp"] is not None and not old["timed"]
        return is_stamped and (old["appended"] or (self.name == "arrival" and not old["periods"]))

    def _series(self, old: Old) -> Series:
        clock: Clock = "event" if old["timed"] else "arrival" if not old["stamp"] or self._is_appended(old) else "stamp"
        mark = Watermark(high=old["stamp"] if clock == "stamp" else int(old["last_read"] * SECOND))
        if clock == "event":
            fields = self._old.get("marks", {}).get(old["name"], {})
            mark = Watermark(**{name: value for name, value in fields.items() if name != "began"})
        cadence = Cadence(
            first_read=old["first_read"],
            last_read=old["last_read"],
            gaps=[(seconds, when) for seconds, when in old["gaps"]],
            periods=old["periods"] if clock == "stamp" else [],
            seconds=old["cadence"],
        )
        return Series(
            name=old["name"],
            cadence=cadence,
            clock=clock,
            written=old["written"],
            flows=old["flows"],
            stale=old["lapsed"],
            watermark=mark,
        )

    def _clock_of(self, name: str) -> Clock:
        series = self.everyone.series.get(name)
        return "rows" if self.by_rows else series.clock if series else "event"

    def _open(self) -> OpenPanes:
        panes = OpenPanes()
        for old in self._old["open"]:
            key = self._key(old)
            time = old["key"] if self.name == "stamp" else key * self.slide
            for name, pieces in old["pieces"].items():
                for blob, _, rows in pieces:
                    flows = pane_rows(self._load(blob), self._slider["weight"], rows)
                    if flows.time is None and not self.by_rows:
                        flows = replace(flows, time=np.full(len(flows), time))
                    if len(flows):
                        panes.add(key, flows, name, self._clock_of(name), _NO_CAP)
            if old["stride"] > 1 and key in panes.panes:
                panes.panes[key] = {name: _estimated(pane) for name, pane in panes.panes[key].items()}
        return panes

    def _closed(self, old: Old, origins: SeriesOfRows) -> Pane:
        flows, at = pane_rows(self._load(old["flows"]), self._slider["weight"], old["rows"]), old["at"] + self.shift
        places = origins.of(flows, at)
        parts = [
            Pane.of(join([flows.where(places == place)]), origins.names[place], self._clock_of(origins.names[place]))
            for place in np.unique(places).tolist()
        ]
        pane = replace(Pane.merged(parts, _NO_CAP), end=self._end_of(old["end"]), at=at)
        return _estimated(pane) if old["stride"] > 1 else pane


def _estimated(pane: Pane) -> Pane:
    totals = (Total(t.source, t.flows, t.flows, t.bytes, t.packets, sampling=t.flows) for t in pane.totals)
    return replace(pane, totals=tuple(totals), thresholds=_THINNED)
