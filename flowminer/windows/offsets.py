"""Which series has the right time. One that stays far from it is shifted, and if all have gone back, time follows."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flowminer.schema.times import SECOND
from flowminer.windows.series import AllSeries, Doubt, Series
from flowminer.windows.time_panes import Closed, Limits, TimePanes
from flowminer.windows.watermark import WRONG_CLOCK, Watermark

log = logging.getLogger(__name__)

_NEAR = WRONG_CLOCK // 2  # times that are no further apart agree
_STEADY_FOR = 30 * SECOND  # of the flows' time, before a series is shifted


def agree_on_time(panes: TimePanes, everyone: AllSeries, now: float, limits: Limits) -> Iterator[Closed]:
    timed = [series for series in everyone.series.values() if series.watermark.high is not None]
    delivering = [series for series in timed if everyone.is_delivering(series, now)]
    if delivering:
        reference = _reference(delivering, panes.reference)
        panes.reference = reference.lead
        for series in delivering:
            _compare(series, reference, panes, limits)
    _review_stopped(timed, delivering, panes, limits)
    # A short silence must not hand the time over to those that were outvoted.
    expected = [series for series in timed if everyone.is_expected(series, now)]
    if not (trusted := [series for series in expected if series.doubt is None]):
        return
    if common := min((series.offset for series in trusted), key=abs):  # all have moved, one after the other
        for series in trusted:
            _shift(series, series.offset - common, panes, limits)
    # Old files that were read to their end may be far apart, and none of them was set back.
    read_on = [s for s in expected if s.clock != "arrival" and s.has_closed(panes.latest or 0)]
    reached = max(series.high for series in (*trusted, *read_on))
    if panes.latest is not None and reached < panes.latest * limits.slide - _NEAR:
        yield from _follow_back(trusted, panes, everyone, limits)


def is_set_back(series: Series, limits: Limits) -> bool:
    """Whether its time lies well before panes that it has closed, or did so when it came into doubt."""
    if series.watermark.high is None:
        return False
    # In sparse traffic the watermark trails the last rows, whose panes close while the series is silent.
    time = series.doubt.own if series.doubt else max([series.high, *series.watermark.tail[-1:]])
    return series.has_closed((time + _NEAR) // limits.slide)


def _reference(delivering: Sequence[Series], previous: int | None) -> Series:
    """The middle one by time, of those that have been delivering for a while.

    Of two in the middle, one that agrees with the wall clock is believed, or else the nearer to the last answer.
    """
    established = [series for series in delivering if series.cadence.established]
    # Others may be old files that were just copied in, and then their arrival says nothing.
    timed = [series for series in delivering if series.clock != "arrival"]
    voters = established or [series for series in timed if abs(series.lead) <= WRONG_CLOCK] or timed or delivering
    voters = sorted(voters, key=lambda series: series.lead)
    candidates = voters[(len(voters) - 1) // 2], voters[len(voters) // 2]
    return min(candidates, key=lambda series: (abs(series.lead) > WRONG_CLOCK, abs(series.lead - (previous or 0))))


def _compare(series: Series, reference: Series, panes: TimePanes, limits: Limits) -> None:
    """Doubt a series that is far from the reference, and shift it once both have gone on at that distance.

    A backlog that is being copied in comes nearer, and a stray file does not go on.
    """
    distance, doubt, cadence = series.lead - reference.lead, series.doubt, series.cadence.seconds * SECOND
    are_new = not reference.cadence.established and series.clock != "arrival"  # as files that were just copied in
    if abs(distance) < _NEAR or (_may_be_late(series, reference, limits) and not is_set_back(series, limits)):
        series.doubt = None
    elif distance > 0 and are_new and panes.joins(series, reference.high, limits):
        series.doubt = None  # it is the file that goes on longer
    elif doubt is None or abs(distance - doubt.distance) > _STEADY_FOR + cadence:
        series.doubt = Doubt(distance, series.high, reference.high)
    else:
        gone_on = min(series.high - doubt.own, reference.high - doubt.others)
        if gone_on >= max(_STEADY_FOR, 2 * abs(distance - doubt.distance)):
            offset = series.offset + round(distance, -3)
            _shift(series, offset if abs(offset) > WRONG_CLOCK else 0, panes, limits)


def _review_stopped(timed: Sequence[Series], delivering: Sequence[Series], panes: TimePanes, limits: Limits) -> None:
    """One that stopped while far off, as a stray file does, is believed, unless it would move time ahead."""
    trusted = [series for series in timed if series.doubt is None]
    go_on = any(series.doubt is None for series in delivering)
    last_read = max((series.cadence.last_read for series in trusted), default=0.0)
    for series in set(timed).difference(trusted, delivering):
        is_ahead = series.high // limits.slide > (panes.latest or 0)
        if not (is_ahead and (go_on or last_read > series.cadence.last_read)):
            series.doubt = None


def _may_be_late(series: Series, reference: Series, limits: Limits) -> bool:
    """Whether late delivery explains the distance: the series' own, or the reference's behind the wall clock."""
    cadence = series.cadence.seconds * SECOND
    present = max(reference.lead, 0) if reference.lead >= -limits.max_lateness else reference.lead
    earliest = reference.lead - (WRONG_CLOCK if series.offset else limits.max_lateness)
    return earliest - cadence <= series.lead <= present + WRONG_CLOCK + cadence


def _shift(series: Series, offset: int, panes: TimePanes, limits: Limits) -> None:
    step, mark = offset - series.offset, series.watermark
    panes.move(series, step, limits)
    series.offset, series.doubt = offset, None
    series.watermark = replace(mark, high=series.high - step, tail=[time - step for time in mark.tail], leap=None)
    if is_set_back(series, limits):  # it had closed panes by its wrong time
        series.closed_before = None


def _follow_back(trusted: list[Series], panes: TimePanes, everyone: AllSeries, limits: Limits) -> Iterator[Closed]:
    """The time that the series agree on lies before panes that have closed. Those of the old time close first."""
    log.warning("the flows' clock was set back; windows follow it")
    assert panes.latest is not None
    reached, last = max(series.high for series in trusted), panes.latest * limits.slide
    for key in panes.open:
        if (reached + last) // 2 < key * limits.slide <= last + limits.span + limits.max_lateness:
            yield from panes.close(key, list(panes.open.panes[key]), everyone, limits)
    keys = {key for series in trusted for key in panes.open.keys(series.name)} - panes.wild(limits)
    panes.go_back(min([*keys, reached // limits.slide]), limits)
    for series in everyone.series.values():
        series.closed_before = None
        if series not in trusted and series.doubt is None:  # its time is the old one, until it is heard again
            series.watermark = Watermark()
