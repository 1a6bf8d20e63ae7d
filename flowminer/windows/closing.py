"""When the panes of live input close. Each series has its own watermark, and none waits long for another."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from flowminer.schema.times import DAY, SECOND
from flowminer.windows.offsets import agree_on_time, is_set_back
from flowminer.windows.series import AllSeries, Series
from flowminer.windows.time_panes import Closed, Limits, TimePanes

WAIT_SECONDS = 20.0  # the longest that a complete pane waits for another series
MOST_OPEN_PANES = 10_000
_SETTLING_SECONDS = 1.0  # files that are copied in come in pieces, and not at the same instant
_NEVER = -(1 << 62)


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
    known, following = everyone.series, _NEVER if panes.latest is None else panes.latest + 1
    # While a series' clock may be wrong, it moves no time and its panes stay open, so that they can still be moved.
    ready = {
        name: _ready_before(series, everyone.silence(series, now), following, now, limits)
        for name, series in known.items()
        if series.doubt is None and not is_set_back(series, limits)
    }
    # A series that was left out of the last pane is not waited for again until it has caught up.
    awaited = [name for name, key in ready.items() if key >= following and everyone.is_delivering(known[name], now)]
    reached = max(ready.values(), default=_NEVER)
    keys = [key for key in panes.open.keys() if key < reached]
    wild = panes.wild(limits) if keys else set()
    for key in keys:
        if not (
            complete := [name for name in panes.open.panes[key] if name not in known or ready.get(name, key) > key]
        ):
            continue
        if key in wild:
            panes.give_up(key, complete, now, limits)
            continue
        if missing := [name for name in awaited if ready[name] <= key]:
            panes.waiting_since = now if panes.waiting_since is None else panes.waiting_since
            is_unread = not all(known[name].watermark.caught_up for name in missing)
            if is_unread or abs(now - panes.waiting_since) < WAIT_SECONDS:
                return
            awaited = [name for name in awaited if name not in missing]
        if key >= following:
            panes.waiting_since = None
        yield from panes.close(key, complete, everyone, limits)
    panes.waiting_since = None


def _ready_before(series: Series, silence: float, following: int, now: float, limits: Limits) -> int:
    """The key of the first pane that a series may still add to. `following` is the key after the last that closed."""
    mark = series.watermark
    allowance = mark.allowance(limits.max_lateness)
    if mark.high is None:
        ready = _NEVER
    elif series.clock == "event":
        ready = (mark.high - allowance) // limits.slide
    elif series.clock == "stamp":
        ready = mark.high // limits.slide + (mark.caught_up and silence >= _SETTLING_SECONDS)
    else:
        ready = (int(now * SECOND) - series.offset) // limits.slide
    # The last rows of a series that has stopped close once the others are past them.
    if silence > series.cadence.timeout:
        return max(ready, following)
    if mark.high is not None and silence > WAIT_SECONDS and allowance <= limits.slide:
        return max(ready, min(following, mark.high // limits.slide + 1))
    return ready


def _give_up_strays(panes: TimePanes, everyone: AllSeries, now: float, limits: Limits) -> None:
    """Bound what waits for a time that may never come."""
    if (latest := panes.latest) is None:
        return
    stopped = {s.name for s in everyone.series.values() if s.doubt and everyone.silence(s, now) > s.cadence.timeout}
    for number, key in enumerate(sorted(panes.open.panes, key=lambda key: abs(key - latest))):
        if number >= MOST_OPEN_PANES or ((key - latest) * limits.slide > DAY and stopped >= set(panes.open.panes[key])):
            panes.give_up(key, None, now, limits)
