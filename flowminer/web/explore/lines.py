"""An answer's levels over time, beside the usual ones and last week's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flowminer.projection.timeline import Timeline, Usual
from flowminer.records import Floats
from flowminer.schema.flows import MEASURES
from flowminer.schema.times import SECOND
from flowminer.store.history.reader import Snapshot
from flowminer.web.explore.answer import Answer

_LEAST_COVERED = 0.5  # of a step, for it to have a level
_LEAST_USUAL_STEPS = 3


@dataclass(frozen=True)
class Line:
    """Of `flows`, `bytes` or `packets` a second, or of the median `rtt`. None is no level: no history, or no rtt."""

    levels: list[float | None]
    overall: float | None
    last_week: list[float | None]
    usual: Usual | None  # in as many steps just before, and in an hour at least


def lines_of(answer: Answer, snapshot: Snapshot) -> dict[str, Line]:
    timeline, before, last_week = answer.timeline, answer.before, answer.last_week
    assert timeline and before and last_week
    covered = [
        _covered(timeline, snapshot, answer.question.until),
        _covered(before, snapshot),
        _covered(last_week, snapshot),
    ]
    lines = {}
    for measure in (each for each in MEASURES if each == "flows" or snapshot.has(each)):
        rates = [
            each.rates(measure) / np.where(part >= _LEAST_COVERED, part, np.nan)
            for each, part in zip((timeline, before, last_week), covered, strict=True)
        ]
        seconds = covered[0].sum() * timeline.steps.length / SECOND
        lines[str(measure)] = _line(
            rates, timeline.total(measure) / seconds if seconds else np.nan, answer.usual_estimated
        )
    if snapshot.has("rtt"):
        medians = [each.rtts(50) for each in (timeline, before, last_week)]
        lines["rtt"] = _line(medians, timeline.rtts(50, together=True)[0], estimated=False)
    return lines


def _line(levels: list[Floats], overall: float, estimated: bool) -> Line:
    now, before, last_week = levels

    def known(levels: Floats) -> list[float | None]:
        return [None if np.isnan(level) else level for level in levels.tolist()]

    usual = Usual.of(before, estimated) if np.count_nonzero(~np.isnan(before)) >= _LEAST_USUAL_STEPS else None
    return Line(known(now), known(np.array([overall]))[0], known(last_week), usual)


def _covered(timeline: Timeline, snapshot: Snapshot, until: int | None = None) -> Floats:
    """The part of each step for which there is a history."""
    start, length, number = timeline.steps
    starts = start + length * np.arange(number)

    def overlap(first: int, last: int) -> Floats:
        part: Floats = (np.minimum(starts + length, last) - np.maximum(starts, first)).clip(0) / length
        return part

    if snapshot.period is None:
        return np.zeros(number)
    first, last = snapshot.period
    held = overlap(first, min(last + 1, until or last + 1))
    return np.asarray(held - sum(overlap(*gap) for gap in snapshot.notes.missing)).clip(0)
