"""The baseline: samples of the last five weeks, coarser as they age, in which any pattern can be counted.

The present is what is judged. The recent past gives the usual level and spread, and the old days give the season.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flowminer.detect.blocks import Block
from flowminer.detect.sample import Sample
from flowminer.schema.times import DAY, HOUR, MINUTE, SECOND, WEEK

PRESENT = 10 * MINUTE  # at least, and up to twice that
RECENT = 2 * HOUR + 15 * MINUTE  # two runs of an hourly job
OLD_STEP = 10 * MINUTE
_KEPT = 5 * WEEK
_RECENT_ROWS, _OLD_ROWS = 1500, 100  # connections of a step
_MAIN_SOURCE = 1 / 3  # of the rows
_OLD_RUN = HOUR  # moved out of the recent past at a time
_SEASON_LAG = 6 * HOUR  # the last hours are no season, so the old days need laying out only now and then


@dataclass
class Baseline:
    present: list[Block] = field(default_factory=list)
    recent: list[Block] = field(default_factory=list)
    old: list[Block] = field(default_factory=list)
    covered: int = 0  # milliseconds of traffic seen
    aged: int = 0  # what `covered` was when the present last gave steps to the past
    in_season: int = 0  # of the old blocks, how many `days` has

    @cached_property
    def sample(self) -> Sample:
        """The recent past, and after it the present."""
        return Sample([*self.recent, *self.present])

    @cached_property
    def days(self) -> Sample:
        return Sample(self.old[: self.in_season])

    @property
    def past_steps(self) -> int:
        return sum(len(block.at) for block in self.recent)

    def add(self, block: Block, covered: int) -> bool:
        """Returns whether the past has changed. While a main source is new the present is short, so it soon has one."""
        self.sample.add(block)
        self.present.append(block)
        self.covered += covered
        age = min(self.covered, self._age_of_main_sources(block))
        if self.covered - self.aged < min(PRESENT, max(age // 4, MINUTE)):
            return False
        self.aged = self.covered
        # The blocks that leave are whole ones, and never the last.
        later = np.cumsum([block.length for block in reversed(self.present)])[::-1]
        leaving = int(np.count_nonzero(later[1:] >= min(PRESENT, age // 3)))
        if not leaving:
            return False
        self.recent.append(Block.joined(self.present[:leaving]).coarsened(MINUTE, _RECENT_ROWS))
        del self.present[:leaving]
        self._age_recent()
        del self.sample
        return True

    def _age_of_main_sources(self, block: Block) -> int:
        """The milliseconds that the sample covers of the newest of them."""
        sample, rows = self.sample, self.sample.sums("rows")[-len(block.at) :].sum(axis=0)
        seconds = sample.seconds.sum(axis=0)[rows > _MAIN_SOURCE * rows.sum()]
        return int(seconds.min() * SECOND) if len(seconds) else self.covered

    def _age_recent(self) -> None:
        later = np.cumsum([block.length for block in reversed(self.recent)])[::-1]
        if later[0] < RECENT + _OLD_RUN or not (leaving := int(np.count_nonzero(later[1:] >= RECENT))):
            return
        self.old.append(Block.joined(self.recent[:leaving]).coarsened(OLD_STEP, _OLD_ROWS))
        del self.recent[:leaving]
        now = int(self.old[-1].at[-1])
        if now - int(self.old[self.in_season].at[0]) >= _SEASON_LAG:
            self.old[self.in_season :] = [Block.joined(self.old[self.in_season :])]
            self.old = [block for block in self.old if now - block.at[-1] < _KEPT + DAY]
            self.in_season = len(self.old)
            vars(self).pop("days", None)
