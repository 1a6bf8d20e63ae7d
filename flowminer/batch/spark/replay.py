"""`replay` on a cluster: executors turn files into panes, and the driver judges them in order."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import groupby
from operator import itemgetter

from flowminer.alerts.judge.judge import Judge
from flowminer.batch.replay import Replay, Survey, closings
from flowminer.batch.spark import building
from flowminer.batch.spark.archive import Archive, Key, Receipts
from flowminer.batch.spark.outline import Outline, Range, Sketch
from flowminer.batch.spark.panes import RemotePane, Shards, shard_starts
from flowminer.batch.spark.session import Rdd, for_executors, plain_failures
from flowminer.config import Config
from flowminer.engine.slider import Slider
from flowminer.projection.projection import Projector
from flowminer.projection.tally import Tally
from flowminer.schema.flows import Flows
from flowminer.windows.clock import Clock, Closed
from flowminer.windows.panes import Pane
from flowminer.windows.window import Window


class _ExactProjector(Projector):
    """Summaries are small, so no item need be forgotten. None may be: in them a prefix also stands as a value."""

    def _tally(self, panes: Sequence[Pane], error: Fraction) -> Tally:
        return super()._tally(panes, Fraction(0))


class _Slider(Slider):
    def _configure(self, config: Config) -> None:
        super()._configure(config)
        self._projector = _ExactProjector(config.encoding, Fraction(0))


class _AbsentJudge(Judge):
    """The clock runs to its end before any pane is judged. This notes what the judge would have been told, and when."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self.fresh_starts: set[int] = set()

    def start_over(self) -> None:
        self.fresh_starts.add(len(self._outline.closed))


class SparkReplay(Replay):
    def __init__(self, config: Config, master: str) -> None:
        self._archive = Archive(config.paths, master)
        self._slider = _Slider(config, live=False)
        self._config = for_executors(config)
        slide = config.extents(rows=False)[1]
        self._slide = None if slide.rows else slide.size
        self._batches: list[tuple[Key, Sketch]] = []
        self._firsts = [0]  # each batch's first position
        self._of_file: dict[str, range] = {}  # its batches

    def _surveys(self) -> list[Survey]:
        with plain_failures():
            digest = partial(building.sketch, self._slide)
            self._slider.account, sketches = self._archive.scan(self._config, True, digest, _gathered)
        surveys = []
        for name, parts in groupby(self._archive.parts, key=lambda part: part.name):
            batches = [(part.key, sketch) for part in parts for sketch in sketches.get(part.key, ())]
            self._of_file[name] = range(len(self._batches), len(self._batches) + len(batches))
            self._batches += batches
            for _, sketch in batches:
                self._firsts.append(self._firsts[-1] + sketch.rows)
            rows = sum(sketch.rows for _, sketch in batches)
            surveys.append(Survey.of(name, name, rows, [sketch.floor for _, sketch in batches], self._config))
        return surveys

    def _closed(self, clock: Clock, surveys: Sequence[Survey]) -> Iterator[Closed]:
        slider, by_rows = self._slider, clock.name == "rows"

        def read(survey: Survey) -> Iterator[Flows]:
            return (self._batches[n][1].stand_ins(self._firsts[n], by_rows) for n in self._of_file[survey.name])

        outline = clock.open = Outline(clock.open.cap)
        judge, absent = slider.judge, _AbsentJudge(outline)
        slider.judge = absent
        outlined = list(closings(slider, surveys, read))
        slider.judge = judge
        if not outlined:
            return
        shards = self._shards(clock, outlined, outline.closed)
        for number, closed in enumerate(outlined):
            if number in absent.fresh_starts:
                judge.start_over()
            summary = shards.summary(number, slider.frequent.patterns)
            end = summary.last_time if by_rows and summary.last_time >= 0 else closed.pane.end
            yield Closed(RemotePane(closed.pane, end, summary, shards), closed.whole)

    def _shards(self, clock: Clock, outlined: Sequence[Closed], ranges: Sequence[Sequence[Range]]) -> Shards:
        config, context = self._config, self._archive.context
        rows = [closed.pane.rows for closed in outlined]
        starts = shard_starts(rows, context.defaultParallelism)
        window, reach, shards_spanned = Window(clock.span, clock.step, stretches=clock.name != "rows"), 1, 1
        for number, closed in enumerate(outlined):
            window = window.slid([closed.pane])
            oldest = min(int(pane.name) for pane in window.panes)
            reach = max(reach, number - oldest + 1)
            shards_spanned = max(shards_spanned, bisect_right(starts, number) - bisect_right(starts, oldest) + 1)
        least = config.min_count or 1
        support = self._slider.frequent.lowest_support
        bar = building.Bar(config.encoding, support, -(-least // reach), -(-least // shards_spanned))
        with plain_failures():
            cuts, slide = self._cuts(outlined, ranges, starts), self._slide
            parts, shared = [part for part in self._archive.parts if part.key in cuts], context.broadcast(cuts)
            pieces = self._archive.digested(
                config, True, lambda *read: building.pieces(shared.value, slide, *read), parts
            ).repartitionAndSortWithinPartitions(len(starts), itemgetter(0))
        return Shards(pieces, starts, rows, clock.open.cap, reach, bar)

    def _cuts(
        self, outlined: Sequence[Closed], ranges: Sequence[Sequence[Range]], starts: Sequence[int]
    ) -> building.Cuts:
        of_batch: list[list[building.Cut]] = [[] for _ in self._batches]
        for pane, of_pane in enumerate(ranges):
            shard, stride = bisect_right(starts, pane) - 1, outlined[pane].pane.stride
            for turn, (first, stop, key, series) in enumerate(of_pane):
                batch = bisect_right(self._firsts, first) - 1
                offset = self._firsts[batch]
                cut = building.Cut(first - offset, stop - offset, shard, pane, turn, stride, key, series)
                of_batch[batch].append(cut)
        cuts: dict[Key, list[tuple[int, Sequence[building.Cut]]]] = {}
        for (part, sketch), some in zip(self._batches, of_batch, strict=True):
            cuts.setdefault(part, []).append((sketch.rows, some))
        return cuts


def _gathered(sketched: Rdd) -> tuple[Receipts, dict[Key, list[Sketch]]]:
    receipts: Receipts = {}
    sketches: dict[Key, list[Sketch]] = {}
    for more_receipts, more_sketches in sketched.collect():
        receipts |= more_receipts
        sketches |= more_sketches
    return receipts, sketches
