"""When the panes of live input close. Each series has its own watermark, and none waits long for another."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from math import inf
from typing import NamedTuple

from flowminer.schema.times import DAY, SECOND
from flowminer.windows.offsets import agree_on_time, is_set_back
from flowminer.windows.series import AllSeries, Series
from flowminer.windows.time_panes import Closed, Limits, TimePanes
from flowminer.windows.watermark import LEAST_ALLOWANCE

WAIT_SECONDS = 20.0  # the longest that a complete pane waits for another series
MOST_OPEN_PANES = 10_000
_SETTLING_SECONDS = 1.0  # files that are copied in come in pieces, and not at the same instant
_NEVER = -(1 << 62)


class _Progress(NamedTuple):
    """Of one series, in the keys of panes."""

    reached: int  # the first pane that its watermark has not passed
    complete: int  # the first that it may still add to
    awaited_until: float  # it is waited for while no series has reached this pane
    has_stopped: bool = False  # so its last rows close when the others pass them


def due(panes: TimePanes, everyone: AllSeries, now: float, unread: Collection[str], limits: Limits) -> Iterator[Closed]:
    """Close the panes that are complete. `unread` are the series with lines still to be read."""
    for series in everyone.series.values():
        series.watermark.caught_up = (series.within or series.name) not in unread
    if any(name not in everyone.series for name in unread):
        return  # it may reach back further than any other
    first_read = min((series.cadence.first_read for series in everyone.series.values()), default=now)
    if panes.latest is None and 0 <= now - first_read < _SETTLING_SECONDS:
        return
    if not unread:
        yield from agree_on_time(panes, everyone, now, limits)
    yield from _close_complete(panes, everyone, now, limits)
    if not unread:
        _give_up_strays(panes, everyone, now, limits)


def _close_complete(panes: TimePanes, everyone: AllSeries, now: float, limits: Limits) -> Iterator[Closed]:
    # While a series' clock may be wrong, it moves no time and its panes stay open, so that they can still be moved.
    progress = {
        name: _progress(series, everyone, now, limits)
        for name, series in everyone.series.items()
        if series.doubt is None and not is_set_back(series, limits)
    }
    following = _NEVER if panes.latest is None else panes.latest + 1
    reached = max((own.reached for own in progress.values()), default=_NEVER)
    # A series that was left out of the last pane is not waited for again until it has caught up.
    awaited = [name for name, own in progress.items() if own.complete >= following and reached < own.awaited_until]
    keys = sorted(key for key in panes.open.panes if key < reached)
    wild = panes.wild(limits) if keys else set()

    def is_complete(name: str, key: int) -> bool:
        if (series := everyone.series.get(name)) is None:
            return True
        if name not in progress:
            return False
        if series.has_closed(key):  # very late rows may be the first of a clock that was set back; the next will tell
            return progress[name].has_stopped or not series.watermark.is_behind
        return progress[name].has_stopped or key < progress[name].reached

    for key in keys:
        if not (complete := [name for name in panes.open.panes[key] if is_complete(name, key)]):
            continue
        if key in wild:
            panes.give_up(key, complete, now, limits)
            continue
        if missing := [name for name in awaited if progress[name].complete <= key]:
            panes.waiting_since = now if panes.waiting_since is None else panes.waiting_since
            is_unread = not all(everyone.series[name].watermark.caught_up for name in missing)
            if is_unread or abs(now - panes.waiting_since) < WAIT_SECONDS:
                return
            awaited = [name for name in awaited if name not in missing]
        if key >= following:
            panes.waiting_since = None
        yield from panes.close(key, complete, everyone, limits)
    panes.waiting_since = None


def _progress(series: Series, everyone: AllSeries, now: float, limits: Limits) -> _Progress:
    mark, silence = series.watermark, everyone.silence(series, now)
    if mark.high is None:
        return _Progress(_NEVER, _NEVER, _NEVER if mark.caught_up else inf)
    allowance = mark.allowance(limits.max_lateness)
    if series.clock == "event":
        reached = (mark.high - allowance) // limits.slide
    elif series.clock == "stamp":
        reached = mark.high // limits.slide + (mark.caught_up and silence >= _SETTLING_SECONDS)
    else:
        reached = (int(now * SECOND) - series.offset) // limits.slide
    if not mark.caught_up:
        return _Progress(reached, reached, inf)
    timeout = WAIT_SECONDS if allowance <= max(limits.slide, LEAST_ALLOWANCE) else series.cadence.timeout
    is_old_file = silence >= _SETTLING_SECONDS and now - series.written > series.cadence.timeout
    has_stopped = silence > timeout or is_old_file
    complete = max(reached, mark.high // limits.slide + 1) if has_stopped else reached
    if series.period and reached > mark.high // limits.slide:  # nothing comes before its next stamp
        complete = max(complete, (mark.high + series.period) // limits.slide)
    awaited_until = inf if silence <= max(WAIT_SECONDS, series.cadence.overdue_after) and not is_old_file else _NEVER
    if series.cadence.last_read - series.cadence.first_read < _SETTLING_SECONDS <= silence:  # it may be a single file
        awaited_until = min(awaited_until, reached + limits.max_lateness // limits.slide)
    return _Progress(reached, complete, awaited_until, has_stopped)


def _give_up_strays(panes: TimePanes, everyone: AllSeries, now: float, limits: Limits) -> None:
    """Bound what waits for a time that may never come."""
    if (latest := panes.latest) is None:
        return
    stopped = {s.name for s in everyone.series.values() if s.doubt and everyone.silence(s, now) > s.cadence.timeout}
    for number, key in enumerate(sorted(panes.open.panes, key=lambda key: abs(key - latest))):
        if number >= MOST_OPEN_PANES or ((key - latest) * limits.slide > DAY and stopped >= set(panes.open.panes[key])):
            panes.give_up(key, None, now, limits)
