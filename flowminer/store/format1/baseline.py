"""The detector's memory. The old baseline was runs of steps, each an even sample of one pane with its true total."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from flowminer.detect.baseline import Baseline
from flowminer.detect.blocks import Block
from flowminer.detect.detector import Memory
from flowminer.detect.reference import Episode
from flowminer.detect.sources import Sources
from flowminer.records import Int64s
from flowminer.schema.fields import EXPORTER
from flowminer.schema.flows import Flows
from flowminer.schema.times import MINUTE
from flowminer.store.format1.origins import Copies, SeriesOfRows
from flowminer.store.format1.panes import OldClock
from flowminer.store.format1.rows import Load, Old, items_from, sampled_rows
from flowminer.windows.panes import MOST_EXPORTERS, Source, exporter_text

_PILED_UP = 3  # times the median rate: more rows in a step had been waiting in their file
_GAPS_KEPT = 12
_ROWS_A_MINUTE = 1500  # as in the rest of the recent past


class OldBaseline:
    def __init__(self, slider: Old, load: Load, clock: OldClock, origins: SeriesOfRows, copies: Copies) -> None:
        self._slider, self._load, self._clock, self._origins, self._copies = slider, load, clock, origins, copies
        judge = slider["judge"]
        self.episodes = [self._episode(old) for old in judge["episodes"]]
        self._runs = [name for tier in ("old", "recent", "present") for name in judge["baseline"][tier]]
        self._numbers: dict[Source, int] = {}
        self._seen: dict[int, tuple[int, int]] = {}  # of each source: its first and last `at`
        self._gaps: dict[str, list[tuple[int, int]]] = {}
        self._latest: int | None = None
        self.median_rate = self._median_rate()

    def memory(self) -> Memory:
        old, aging = self._slider["judge"]["baseline"], Baseline()
        for name in (*old["old"], *old["recent"]):  # they age as they would have if they had come today
            aging.add(*self._block(self._load(name)))
        # What was the past stays so. Today's present is longer, and could leave no past to judge it by.
        past = [Block.joined(aging.present).coarsened(MINUTE, _ROWS_A_MINUTE)] if aging.present else []
        present = [self._block(self._load(name)) for name in old["present"]]
        covered = max(old["covered"], aging.covered + sum(length for _, length in present))
        baseline = replace(
            aging, present=[block for block, _ in present], recent=[*aging.recent, *past], covered=covered, aged=covered
        )
        return Memory(sources=self._sources(), baseline=baseline, episodes=self.episodes, latest=self._latest)

    def _episode(self, old: Old) -> Episode:
        shift = self._clock.shift
        return Episode(
            kind=old["kind"],
            measure="flows",
            items=items_from(old["items"]),
            start=old["start"] + shift,
            end=old["end"] + shift,
            accepted=old["accepted"],
            alerted=True,
        )

    def _median_rate(self) -> float:
        """Rows a millisecond, before the incidents that are firing."""
        since = min((old["start"] for old in self._slider["judge"]["incidents"]), default=np.inf)
        rates = [
            rate
            for run in map(self._load, self._runs)
            for rate in (run["total"] / np.maximum(run["span"], 1))[run["at"] <= since].tolist()
        ]
        return float(np.quantile(rates, 0.5, method="lower")) if rates else np.inf

    def _spans(self, old: dict[str, NDArray[Any]]) -> Int64s:
        """The time that each step covers. Rows with no time had no rates, so a backlog was one short step."""
        spans: Int64s = old["span"]
        if self._clock.name in ("event", "rows"):
            return spans
        piled_up, judge = old["total"] > _PILED_UP * self.median_rate * spans, self._slider["judge"]
        for each in (*judge["episodes"], *judge["incidents"]):
            if each["kind"] == "surge":
                piled_up &= (old["at"] <= each["start"]) | (old["at"] > each.get("end", np.inf))
        return np.where(piled_up, old["total"] / self.median_rate, spans).astype(np.int64)

    def _block(self, old: dict[str, NDArray[Any]]) -> tuple[Block, int]:
        at, spans, names = old["at"] + self._clock.shift, self._spans(old), self._origins.names
        flows, steps = sampled_rows(old), np.repeat(np.arange(len(at)), old["sizes"])
        places, strides = self._origins.of(flows, int(at[0])), (old["total"] / np.maximum(old["sizes"], 1))[steps]
        flows, parts = self._copies.restored(
            replace(flows, numbers={"step": steps}), self._sources_of(flows, places), self._numbers
        )
        for number in np.unique(flows.numbers["source"]).tolist():
            self._seen[number] = self._seen.get(number, at)[0], at[-1]
        covered = []
        for step, (end, span) in enumerate(zip(at.tolist(), spans.tolist(), strict=True)):
            delivering = {names[place] for place in np.flatnonzero(self._origins.delivering(end)).tolist()}
            covered += [
                (step, number, span)
                for source, number in self._numbers.items()
                if source.series in delivering and number in self._seen
            ]
        rows = np.bincount(places * len(at) + steps, strides, len(names) * len(at)).reshape(len(names), -1)
        for name, own in zip(names, np.rint(rows).astype(int).tolist(), strict=True):
            gaps = [(span, count) for span, count in zip(spans.tolist(), own, strict=True) if count]
            self._gaps[name] = [*self._gaps.get(name, []), *gaps][-_GAPS_KEPT:]
        self._latest = int(at[-1])
        stride = (old["total"] / np.maximum(old["sizes"], 1))[flows.numbers["step"]] * parts
        covered_lines = np.array(covered, np.int64).reshape(-1, 3)
        return Block(at=at, end=old["end"], covered=covered_lines, flows=flows, stride=stride), int(spans.sum())

    def _sources_of(self, flows: Flows, places: NDArray[np.intp]) -> Int64s:
        pairs, pair_of = np.unique(places << 32 | flows.column(EXPORTER), return_inverse=True)
        numbers = []
        for pair in pairs.tolist():
            series, value = self._origins.names[pair >> 32], tuple(flows.values[pair & 0xFFFFFFFF].tolist())
            source = Source(series, exporter_text(value))
            if source not in self._numbers and len(self._numbers) >= MOST_EXPORTERS * len(self._origins.names):
                source = Source(series, "")
            numbers.append(self._numbers.setdefault(source, len(self._numbers)))
        return np.array(numbers, np.int64)[pair_of]

    def _sources(self) -> Sources:
        names: Sequence[str] = self._origins.names
        series: dict[str, Old] = {}
        for source, number in self._numbers.items():
            if number in self._seen:
                first, last = map(int, self._seen[number])
                own = series.setdefault(source.series, self._series(source.series, first))
                own["exporters"][source.exporter] = {
                    "number": number,
                    "sampling": 1.0,
                    "first": min(first, own["first"]),
                    "last": min(last, own["last"]),
                }
        # The rows of a series that another took over from count as its successor's. It must not become stale.
        for old in self._slider["roster"]:
            if old["succeeded"] and old["name"] not in names:
                series[old["name"]] = self._series(old["name"], 0) | {"successor": names[-1]}
        fields = {"series": series, "count": len(self._numbers), "unweighed_until": self._clock.last_open}
        return TypeAdapter(Sources).validate_python(fields)

    def _series(self, name: str, first: int) -> Old:
        last, gaps = self._clock.last_closed(name), self._gaps.get(name, [])
        return {"first": min(first, last), "last": last, "panes": _GAPS_KEPT, "gaps": gaps, "exporters": {}}
