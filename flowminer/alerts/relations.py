"""One event is one page: how a new change belongs to an incident that has paged, and what recurs on a schedule."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from flowminer.alerts.course import Course
from flowminer.alerts.model import Relation
from flowminer.detect.comparison import Comparison
from flowminer.detect.naming import holds, is_host, share_a_host
from flowminer.detect.reference import Episode
from flowminer.schema.fields import DST_IP, SRC_IP
from flowminer.schema.times import DAY, HOUR, MINUTE, SECOND

STORM_PAGES, STORM_GAP = 3, 10 * MINUTE  # after so many pages, smaller changes join them until there is such a gap
MUCH_LARGER = 2.0
_TOGETHER = 90 * SECOND  # between the onsets of two sides of one event
_AT_ONCE = 30 * SECOND  # an outage that comes later than this after a slowdown is news
_SAME_FLOWS = 0.7
_SLOW_CALLS = 0.25  # of those from one host to another, for the one to be waiting
_LONGEST_CHAIN = 5
_SHORTEST_PERIOD = 10 * MINUTE
_LEEWAY = 30 * MINUTE
_SCHEDULE_MARGIN = 1.5  # a scheduled change pages once it is so many times as large or as long as before


def relation(new: Course, known: Course, comparison: Comparison) -> Relation | None:
    ours, theirs = new.suspect, known.suspect
    together = abs(new.start - known.start) <= _TOGETHER
    if ours.kind == theirs.kind == "slow":
        if not known.is_active:
            return None
        if _covers(known, new, comparison):
            is_worse = not together and ours.grade > theirs.grade + 1 and not _covers(new, known, comparison)
            return None if is_worse else "inside"
        if _covers(new, known, comparison):
            return "same host" if new.share < MUCH_LARGER * known.share or together else None
        if _calls(new, known, comparison):
            return "caller"
        return "same host" if together and share_a_host(ours.items, theirs.items) else None
    if ours.kind == theirs.kind and new.share >= MUCH_LARGER * known.share and not together:
        return None
    if share_a_host(ours.items, theirs.items):
        is_worse = (ours.kind, theirs.kind) == ("drop", "slow") and abs(new.start - known.start) > _AT_ONCE
        return None if is_worse else "same host"
    if {ours.kind, theirs.kind} == {"surge", "drop"} and together and ours.measure == theirs.measure:
        drop, surge = (new, known) if ours.kind == "drop" else (known, new)
        return "moved" if new.size <= MUCH_LARGER * known.size and _share_an_end(drop, surge, comparison) else None
    if ours.kind == theirs.kind != "slow" and (holds(theirs.items, ours.items) or _covers(known, new, comparison)):
        return "inside" if together or known.is_growing(comparison.now) else None
    return None


def storm_of(new: Course, others: Sequence[Course], paged: Sequence[Course], now: int) -> Course | None:
    """The largest incident of a storm that the new change is a small part of. Gradual surges are one storm."""
    since = now
    for found in sorted((other.found for other in others), reverse=True):
        since = found if since - found < STORM_GAP else since
    storm = [other for other in paged if other.found >= since]
    if len(storm) < STORM_PAGES:
        is_rising = new.is_gradual and any(other.is_gradual and other.is_growing(now) for other in others)
        storm = [other for other in paged if is_rising and other.is_gradual]
    largest = max(storm, key=lambda other: other.share, default=None)
    return largest if largest and new.share < MUCH_LARGER * largest.share else None


def _covers(one: Course, other: Course, comparison: Comparison) -> bool:
    """Whether one has most of the other's flows; of a slowdown, most of those that are slow."""
    sample, rows = comparison.sample, comparison.sample.matching(other.suspect.items)
    if other.suspect.kind == "slow":
        slow = rows[(sample.at[sample["step"][rows]] > other.start) & (comparison.reference.grades(rows) > 0)]
        rows = slow if len(slow) else rows
    return bool(len(rows)) and sample.mask(one.suspect.items, rows).mean() >= _SAME_FLOWS


def _share_an_end(drop: Course, surge: Course, comparison: Comparison) -> bool:
    """Whether the two have the same networks at one end or the other."""
    sample = comparison.sample
    gone, come = (sample.matching(course.suspect.items) for course in (drop, surge))
    come = come[sample.at[sample["step"][come]] > surge.start]
    networks = (sample.column(end, depth=1) for end in (SRC_IP, DST_IP))
    return len(come) > 0 and any(np.isin(codes[come], codes[gone]).mean() >= _SAME_FLOWS for codes in networks)


def _calls(new: Course, known: Course, comparison: Comparison) -> bool:
    """Whether the servers of the new slowdown only wait for the known one, through a chain of slow calls."""
    sample = comparison.sample
    if not any(is_host(item) for item in known.suspect.items):
        return False
    rows = sample.rows_in(comparison.present[sample.at[comparison.present] > new.start])
    grades = comparison.reference.grades(rows)
    rows, slow = rows[grades >= 0], grades[grades >= 0] > 0
    clients, servers = (
        np.bitwise_xor.reduce(sample.table.keys[sample.column(end)[rows], 1:], axis=1) for end in (SRC_IP, DST_IP)
    )
    _, pairs = np.unique(np.column_stack([clients, servers]), axis=0, return_inverse=True)
    is_slow_call = slow & (np.bincount(pairs, slow) >= _SLOW_CALLS * np.bincount(pairs))[pairs]
    waiting = clients[slow & sample.mask(known.suspect.items, rows)]
    for _ in range(_LONGEST_CHAIN):
        waiting = np.union1d(waiting, clients[is_slow_call & np.isin(servers, waiting)])
    ours = servers[slow & sample.mask(new.suspect.items, rows)]
    return bool(len(ours)) and bool(np.isin(ours, waiting[waiting != 0]).mean() >= _SAME_FLOWS)


def earlier_runs(course: Course, episodes: Sequence[Episode]) -> list[Episode]:
    suspect = course.suspect
    return [
        episode
        for episode in episodes
        if episode.kind == suspect.kind and episode.end is not None and episode.alerted and not episode.accepted
        if bool(episode.items) == bool(suspect.items)
        if holds(episode.items, suspect.items) or holds(suspect.items, episode.items)
    ]


def _is_on_time(off_by: int) -> bool:
    """An hour off is the same local time, once the clocks have changed."""
    return off_by <= _LEEWAY or abs(off_by - HOUR) <= 5 * MINUTE


def schedule_of(course: Course, runs: Sequence[Episode]) -> tuple[float, float] | None:
    """The size and length allowed, if it is the third or later at equal intervals, or at one time of day."""
    runs = [run for run in runs if run.measure == course.suspect.measure][-40:]
    days = {run: divmod(course.start - run.start + DAY // 2, DAY) for run in runs}
    daily = [run for run, (ago, late) in days.items() if ago and _is_on_time(abs(late - DAY // 2))]
    same = daily if len({days[run][0] for run in daily}) >= 2 else []
    if len(runs) >= 2 and (period := course.start - runs[-1].start) >= _SHORTEST_PERIOD:
        leeway = min(max(period // 12, MINUTE), _LEEWAY)
        same += runs[-2:] if abs(runs[-1].start - runs[-2].start - period) <= leeway else []
    if not same:
        return None
    longest = max(((run.end or run.start) - run.start) / SECOND for run in same)
    return _SCHEDULE_MARGIN * max(run.size for run in same), _SCHEDULE_MARGIN * longest + 60
