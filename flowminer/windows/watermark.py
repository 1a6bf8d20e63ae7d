"""How far one series has come in event time, and how long its late rows are worth waiting for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

WRONG_CLOCK = 120_000  # a source that is further off is not merely late, and is reported
LEAST_ALLOWANCE = 2000
STEP_ROWS = 8  # so many rows in a run move the clock a little
JUMP_ROWS = 64  # and so many move it any distance: more than one NetFlow packet with a wrong time can hold
_STEP = 60_000
_LEAP_PROVEN_AFTER = 20_000
_TAIL = 2 * JUMP_ROWS - 1
_WILD = 86_400_000  # a row so far behind is not late, but wrong
_WAITED_FOR = 0.999  # of the rows; the rest must not delay every page
_HALF_LIFE = 300_000
_LATENESS_BOUNDS = 1000 * np.sqrt(2) ** np.arange(40)


def _least_of_runs(times: NDArray[np.int64], length: int, known: int = 1) -> NDArray[np.int64]:
    """The minimum of every run of `length` rows, given that of every run of `known`; both are powers of two."""
    while known < length:
        times = np.minimum(times[known:], times[:-known])
        known *= 2
    return times


def earliest(times: NDArray[np.int64], reach: int) -> int:
    """The first of some times, but for a few that lie more than `reach` before all the others."""
    few = min(STEP_ROWS, len(times)) - 1
    first = np.partition(times, few)[: few + 1]
    return int(first[first >= first[few] - reach].min())


@dataclass
class Watermark:
    high: int | None = None  # the time that the series has reached, wild rows aside
    tail: list[int] = field(default_factory=list)  # the last rows' times, since runs cross reads
    lateness: list[float] = field(default_factory=list)  # a fading histogram of rows that came after `high` passed
    learned: int = 0  # the allowance that the histogram asks for
    disorder: int = 0  # within the lines read since the series was last caught up
    caught_up: bool = False
    moved: float = 0.0  # when `high` last changed, by the wall clock
    leap: int | None = None  # where `high` last leapt to, until the series has gone on from there

    def observe(self, times: NDArray[np.int64], max_lateness: int, now: float) -> None:
        recent = np.concatenate([np.array(self.tail, np.int64), times])
        # The first rows may be the wild ones, so nothing rests on them until there are enough to outvote them.
        young = len(self.tail) < JUMP_ROWS
        before = None if young else self.high
        self.tail = recent[-_TAIL:].tolist()
        steps = _least_of_runs(recent, STEP_ROWS)
        if not len(steps):
            self.moved = now
            return
        last = sorted(self.tail[-JUMP_ROWS:])
        # The last rows of an unsorted file are behind too, but far apart.
        too_far = max(WRONG_CLOCK if self.leap is None else _STEP, 2 * (last[-1] - last[len(last) // 2]))
        if before is not None and (newest := last[-1]) < before - too_far:
            # It followed a burst from the future, or the exporter's clock was set back.
            self.high, self.moved, self.tail, self.caught_up = newest, now, self.tail[-JUMP_ROWS:], False
            self.leap = None
            self.forget_lateness()
            return
        proven = [int(steps[:JUMP_ROWS].min()) if before is None else before, *self._proofs(times, steps)]
        # In sparse traffic, the time that has really passed vouches for a longer step.
        vouched = 0 if self.high is None else int(1000 * max(0.0, now - self.moved))
        reach = max(proven) + _STEP + vouched
        if young and self.high is not None and self.high <= steps[-1]:
            reach = max(reach, self.high + _STEP + vouched)
        reached = np.maximum.accumulate(np.where(steps <= reach, steps, proven[0]))
        high = max(*proven, int(reached[-1]))
        if high != self.high:
            self.high, self.moved = high, now
        doubtful = self.leap is not None and high < self.leap + _LEAP_PROVEN_AFTER
        if not doubtful:
            self.leap = high if before is not None and high > before + _STEP + vouched else None

        reached += high - reached[-1]  # in an unsorted file, the runs stay far behind the bulk
        behind = (reached - recent[STEP_ROWS - 1 :])[-len(times) :]
        stragglers = behind[behind > 0]
        if 2 * np.count_nonzero(stragglers >= _WILD) < len(behind):  # otherwise it is an unsorted file of many days
            stragglers = stragglers[stragglers < _WILD]
        spared = int(len(times) * (1 - _WAITED_FOR))
        disorder = int(np.sort(stragglers)[-1 - spared]) if len(stragglers) > spared else 0
        self.disorder = disorder if self.caught_up else max(self.disorder, disorder)
        # Disorder inside one delivery is harmless, since all of it is in panes before any closes.
        if self.caught_up and before is not None and not doubtful:
            self._learn(before - times, high - before, max_lateness)
        self.caught_up = False

    @property
    def is_behind(self) -> bool:
        """Whether the last row lies as far back as those of a clock that was set back."""
        return self.high is not None and bool(self.tail) and self.tail[-1] < self.high - WRONG_CLOCK

    def forget_lateness(self) -> None:
        """What seemed late was a wrong clock."""
        self.lateness, self.learned, self.disorder = [], 0, 0

    def allowance(self, max_lateness: int) -> int:
        if not self.caught_up:  # the rest of an unsorted file is still to be read
            return max(LEAST_ALLOWANCE, self.learned, 2 * self.disorder)
        return min(max_lateness, max(LEAST_ALLOWANCE, self.learned if self.lateness else 2 * self.disorder))

    def _proofs(self, times: NDArray[np.int64], steps: NDArray[np.int64]) -> Iterator[int]:
        """Times that too many rows have reached for all of them to be wild."""
        if len(jumps := _least_of_runs(steps, JUMP_ROWS, STEP_ROWS)):
            yield int(jumps.max())
        if len(self.tail) == _TAIL:  # rows of the past, strewn among the others, leave no runs
            yield sorted(self.tail)[-JUMP_ROWS]
        if len(times) >= 20 * JUMP_ROWS:  # nor does an unsorted file
            yield int(np.quantile(times[:: len(times) // 1000], 0.95, method="lower"))

    def _learn(self, lateness: NDArray[np.int64], elapsed: int, max_lateness: int) -> None:
        late = lateness[(lateness > 0) & (lateness <= max_lateness)]
        bins = np.minimum(np.searchsorted(_LATENESS_BOUNDS, late), len(_LATENESS_BOUNDS) - 2)
        histogram = np.bincount(bins, minlength=len(_LATENESS_BOUNDS)).astype(np.float64)
        histogram[0] += len(lateness) - len(late)
        if self.lateness:
            histogram += np.array(self.lateness) * 0.5 ** (elapsed / _HALF_LIFE)
        self.lateness = histogram.tolist()
        enough = int(np.searchsorted(np.cumsum(histogram), _WAITED_FOR * histogram.sum()))
        self.learned = min(max_lateness, int(_LATENESS_BOUNDS[enough + 1]))
