"""Answering a question from the history. Whole rows are all counted. Where some are thinned, the answer is an estimate
anyway, and a smaller sample gives it sooner."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from flowminer.projection.timeline import Steps, Timeline, interval_of
from flowminer.schema.fields import RTT, Field, place_of
from flowminer.schema.flows import MEASURES
from flowminer.schema.times import DAY, HOUR, MINUTE, SECOND, WEEK
from flowminer.store.history.columns import SERIES, TIME
from flowminer.store.history.reader import Selection, Snapshot
from flowminer.store.history.segments import Period
from flowminer.web.explore.counting import MOST_SECONDS, By, Counting, Ranking, TooSlowError
from flowminer.web.explore.question import Question

LEADERS = 10
# A sample has up to so many rows that the filter selects, if they are found within so many cells.
_SAMPLE = 2e6, 150e6
_SIDE_SAMPLE = 0.3e6, 75e6  # for each of the lines that an answer is compared with
_SAMPLING_SECONDS = 5.0  # of the limit, are kept for a sample in case the whole rows are too many
_PROBED_TIME, _PROBED_ROWS = 6 * HOUR, 20_000  # that tell how far apart stamped files are
_MOST_STEPS = 120
_STEPS = (
    10 * SECOND,
    30 * SECOND,
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
    DAY,
)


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
    last_week_estimated: bool = False
    fields: dict[Field, Ranking] = field(default_factory=dict)
    patterns: Ranking | None = None


class Answering:
    def __init__(self, snapshot: Snapshot, question: Question) -> None:
        self._snapshot, self._question = snapshot, question
        self._deadline = time.monotonic() + MOST_SECONDS
        self._asked = Selection((question.since, question.until - 1), question.where)

    def answer(self, whole_view: bool) -> Answer:
        try:
            return self._answer(whole_view, in_haste=False)
        except TooSlowError:
            if self._question.every_row:
                raise
            return self._answer(whole_view, in_haste=True)

    def _answer(self, whole_view: bool, in_haste: bool) -> Answer:
        question, snapshot = self._question, self._snapshot
        counting = Counting(snapshot, self._deadline - (0 if in_haste or question.every_row else _SAMPLING_SECONDS))
        if whole_view:
            fields = tuple(sorted({*snapshot.fields, *question.by}, key=lambda each: place_of(each.name)))
            selection = replace(self._asked, fields=fields, numbers=MEASURES, times=True)
        else:
            selection = replace(self._asked, fields=question.by, numbers=(question.weight,))
        if in_haste or snapshot.is_thinned(selection.period):
            selection = self._sampled(selection, *_SAMPLE)
        most: dict[By, int] = {(each,): LEADERS for each in selection.fields if whole_view}
        most |= {question.by: max(question.top, LEADERS)} if question.by else {}
        answer = Answer(question, timeline=Timeline.empty(self._steps()) if whole_view else None)
        answer.total, rankings, answer.patterns = counting.count(selection, question.weight, most, answer.timeline)
        answer.ranking = _first(rankings[question.by], question.top) if question.by else None
        answer.estimated, answer.missing = snapshot.is_estimate(selection), snapshot.missing(selection.period)
        answer.sampled = snapshot.rows_read(selection) < snapshot.rows_read(self._asked)
        if answer.timeline is not None:
            answer.fields = {each: _first(rankings[each,], LEADERS) for each in selection.fields}
            start, length, number = steps = answer.timeline.steps
            earlier = min(max(number, HOUR // length), _MOST_STEPS * 3)
            answer.before = Timeline.empty(Steps(start - earlier * length, length, earlier))
            answer.last_week = Timeline.empty(steps._replace(start=start - WEEK))
            answer.usual_estimated = self._fill(answer.before)
            answer.last_week_estimated = self._fill(answer.last_week)
        answer.unreadable = list(snapshot.unreadable.values())
        return answer

    def _sampled(self, selection: Selection, rows: float, cells: float) -> Selection:
        if self._question.every_row:
            return selection
        snapshot = self._snapshot
        columns = len(selection.all_fields) + selection.times + sum(map(snapshot.has, selection.numbers))
        read = min(cells / max(columns, 1), rows / max(snapshot.share_selected(selection), 1e-9))
        return snapshot.within(selection, read)

    def _fill(self, timeline: Timeline) -> bool:
        """Returns whether it is an estimate."""
        period = timeline.steps.start, timeline.steps.end - 1
        selection = replace(self._asked, period=period, fields=(RTT,), numbers=MEASURES, times=True)
        selection = self._sampled(selection, *_SIDE_SAMPLE)
        Counting(self._snapshot, self._deadline).fill(timeline, selection)
        return self._snapshot.is_estimate(selection)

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


def _first(ranking: Ranking, most: int) -> Ranking:
    return replace(ranking, rows=ranking.rows[:most])
