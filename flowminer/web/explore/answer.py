"""Answering a question from the history, within a budget of work."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from flowminer.errors import FlowminerError
from flowminer.mining.miner import mine_affordably
from flowminer.projection.catalog import Catalog
from flowminer.projection.groups import Groups
from flowminer.projection.projection import Projection
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.projection.timeline import Steps, Timeline, interval_of
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import RTT, Field, place_of
from flowminer.schema.flows import MEASURES, Flows
from flowminer.schema.patterns import as_pattern, items_of
from flowminer.schema.times import DAY, HOUR, MINUTE, SECOND, WEEK
from flowminer.store.history.columns import SERIES, TIME
from flowminer.store.history.ordering import WHOLE
from flowminer.store.history.reader import Selection, Snapshot
from flowminer.store.history.segments import Period
from flowminer.web.explore.question import Question
from flowminer.windows.copies import counted_once

MOST_SECONDS = 25.0
SUPPORT = Fraction(1, 20)
MOST_PATTERNS, LEADERS = 20, 10
# Work is counted in cells read. One that is also decoded and counted costs so many, and one that is mined too.
_COUNTED_CELL, _MINED_CELL = 5, 14
_BUDGET, _SIDE_BUDGET = 150e6, 25e6  # of a question, and of each of the lines that it is compared with
_WHOLE_BUDGET = 3  # times as much, where that makes the answer exact
_MOST_GROUPS = 2_000_000  # past so many in all, the answer comes from a sample, or it would take too much memory
_HELD_ROWS = 2_000_000  # more are read again for the patterns
_PROBED_TIME, _PROBED_ROWS = 6 * HOUR, 20_000  # that tell how far apart stamped files are
_MOST_STEPS = 120
_STEPS = (
    10 * SECOND,
    30 * SECOND,
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
    DAY,
)


class TooSlowError(FlowminerError):
    pass


class _TooManyGroupsError(Exception):
    pass


@dataclass(frozen=True)
class Row:
    pattern: dict[str, str]
    count: int
    support: float


@dataclass(frozen=True)
class Ranking:
    rows: list[Row]
    groups: int  # with those that are not listed
    longest: int | None = None  # the fields that patterns were held to, where there were too many


@dataclass
class Answer:
    question: Question
    total: int = 0
    estimated: bool = False
    sampled: bool = False  # it would be nearer the truth with `every_row`
    missing: Sequence[Period] = ()
    unreadable: Sequence[str] = ()
    ranking: Ranking | None = None  # by the question's fields
    # The rest is for the whole view.
    timeline: Timeline | None = None
    before: Timeline | None = None
    last_week: Timeline | None = None
    usual_estimated: bool = False  # `before` rests on a sample
    fields: dict[Field, Ranking] = field(default_factory=dict)
    patterns: Ranking | None = None


class Answering:
    def __init__(self, snapshot: Snapshot, question: Question) -> None:
        self._snapshot, self._question = snapshot, question
        self._deadline = time.monotonic() + MOST_SECONDS
        self._asked = Selection((question.since, question.until - 1), question.where)

    def answer(self, whole_view: bool) -> Answer:
        question, snapshot = self._question, self._snapshot
        if whole_view:
            fields = tuple(sorted({*snapshot.fields, *question.by}, key=lambda each: place_of(each.name)))
            selection = replace(self._asked, fields=fields, numbers=MEASURES, times=True)
        else:
            selection = replace(self._asked, fields=question.by, numbers=(question.weight,))
        if not question.every_row:
            selection = self._afforded(selection, _BUDGET, _MINED_CELL if whole_view else _COUNTED_CELL, _WHOLE_BUDGET)
        try:
            answer = self._counted(selection, whole_view)
        except _TooManyGroupsError:
            selection = snapshot.within(selection, _MOST_GROUPS / (1 + whole_view * len(selection.fields)))
            answer = self._counted(selection, whole_view)
        answer.estimated, answer.missing = snapshot.is_estimate(selection), snapshot.missing(selection.period)
        answer.sampled = snapshot.rows_read(selection) < snapshot.rows_read(self._asked) and not question.every_row
        if answer.timeline is not None:
            start, length, number = steps = answer.timeline.steps
            earlier = min(max(number, HOUR // length), _MOST_STEPS * 3)
            answer.before, answer.usual_estimated = self._timeline(Steps(start - earlier * length, length, earlier))
            answer.last_week, _ = self._timeline(steps._replace(start=start - WEEK))
        answer.unreadable = list(snapshot.unreadable.values())
        return answer

    def _afforded(self, selection: Selection, budget: float, cell_cost: float, if_exact: float = 1) -> Selection:
        snapshot = self._snapshot
        columns = len(selection.all_fields) + selection.times + sum(map(snapshot.has, selection.numbers))
        rows = budget / max(columns, 1) / (1 + cell_cost)
        whole = snapshot.rows_read(selection)
        if whole > rows:
            rows = budget / max(columns, 1) / (1 + cell_cost * snapshot.share_selected(selection))
        if whole <= if_exact * rows and not snapshot.is_thinned(selection.period):
            return replace(selection, resolution=WHOLE)
        return snapshot.within(selection, rows)

    def _batches(self, selection: Selection) -> Iterator[Flows]:
        for flows in self._snapshot.flows(selection):
            if time.monotonic() > self._deadline:
                raise TooSlowError(
                    f"the query took over {MOST_SECONDS:.0f} s, which is the limit; choose a shorter time, "
                    "or use `flowminer top`, which has none"
                )
            yield flows

    def _counted(self, selection: Selection, whole_view: bool) -> Answer:
        question = self._question
        groupings = [*[question.by] * bool(question.by), *((each,) for each in selection.fields if whole_view)]
        parts: dict[tuple[Field, ...], list[Groups]] = {fields: [] for fields in groupings}
        answer = Answer(question, timeline=Timeline.empty(self._steps()) if whole_view else None)
        encoding, error = Encoding(selection.fields, weight=question.weight), tally_error(SUPPORT)
        tallies, held, rows = list[Tally](), list[Flows](), 0
        for flows in self._batches(selection):
            once = counted_once(flows)
            answer.total += once.total(question.weight)
            for fields, own in parts.items():
                own.append(Groups.of(flows, replace(encoding, fields=fields)))
                if sum(map(len, own[1:])) > max(len(own[0]), _MOST_GROUPS // 4 // len(parts)):
                    own[:] = [Groups.merged(own)]
            if sum(len(own[0]) for own in parts.values()) > _MOST_GROUPS:
                raise _TooManyGroupsError
            if answer.timeline is not None:
                answer.timeline.add(once)
                tallies.append(Tally.of(once, encoding, error))
                rows += len(once)
                held = [*held, once] if rows <= _HELD_ROWS else []
        rankings = {fields: Groups.merged(own) for fields, own in parts.items()}
        if question.by:
            answer.ranking = _ranking(rankings[question.by], question.by, question.top)
        if whole_view:
            answer.fields = {each: _ranking(rankings[each,], [each], LEADERS) for each in selection.fields}
            again = iter(held) if rows <= _HELD_ROWS else map(counted_once, self._batches(selection))
            answer.patterns = _patterns(Tally.merged(tallies), again, encoding)
        return answer

    def _timeline(self, steps: Steps) -> tuple[Timeline, bool]:
        """And whether it is an estimate."""
        selection = replace(
            self._asked, period=(steps.start, steps.end - 1), fields=(RTT,), numbers=MEASURES, times=True
        )
        timeline, selection = Timeline.empty(steps), self._afforded(selection, _SIDE_BUDGET, _COUNTED_CELL)
        for flows in self._batches(selection):
            timeline.add(counted_once(flows))
        return timeline, self._snapshot.is_estimate(selection)

    def _steps(self) -> Steps:
        """Each has the same number of stamped files from a series."""
        since, until = self._question.since, self._question.until
        probe = Selection((max(since, until - _PROBED_TIME), until - 1), numbers=(), times=True, extra=(SERIES,))
        frames = self._snapshot.frames(self._snapshot.within(probe, _PROBED_ROWS))
        series = (rows[TIME].to_physical().to_numpy() for frame in frames for rows in frame.partition_by(SERIES))
        interval = max(map(interval_of, series), default=1)
        least = (until - since) / _MOST_STEPS
        length = next((each for each in _STEPS if each >= least), int(-(-least // DAY)) * DAY)
        length = -(-length // interval) * interval
        return Steps(since, length, -(-(until - since) // length))


def _ranking(groups: Groups, fields: Sequence[Field], most: int) -> Ranking:
    values, counts = groups.largest(most)
    items, width = items_of(values, fields, groups.texts), len(fields)
    patterns = (as_pattern(items[start : start + width]) for start in range(0, len(items), width))
    rows = [Row(pattern, count, count / groups.total) for pattern, count in zip(patterns, counts, strict=True)]
    return Ranking(rows, len(groups))


def _patterns(tally: Tally, batches: Iterator[Flows], encoding: Encoding) -> Ranking:
    if not tally.total:
        return Ranking([], 0)
    least = int(-(-SUPPORT * tally.total // 1))
    catalog = Catalog(tally.candidates(least), encoding, tally.texts)
    projection = Projection.onto(catalog, Counts.merged([catalog.project(flows) for flows in batches]))
    sets, longest = mine_affordably(projection.transactions, least, "maximal", projection.hierarchy)
    rows = [
        Row(as_pattern(items), count, count / tally.total) for items, count in projection.largest(sets, MOST_PATTERNS)
    ]
    return Ranking(rows, len(sets), longest)
