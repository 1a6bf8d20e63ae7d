"""The baseline: a bounded ring of past steps, thinner as they age, in which any pattern can be counted."""

from __future__ import annotations

from functools import partial

import numpy as np

from flowminer.alerts.judge.steps import Coded, Steps, column_of, depth_of
from flowminer.projection.projection import Items, as_values
from flowminer.schema.table import KeyTable
from flowminer.windows.panes import SAMPLE_ROWS, Pane
from flowminer.windows.shelf import Load, Shelf, State

MINUTE = 60_000
HOUR = 60 * MINUTE
LONGEST_HORIZON = 24  # slides

# Rows kept for each second of traffic. Samples are what makes judging cost the same at any flow rate.
_PRESENT_ROWS, _RECENT_ROWS, _OLD_ROWS = 200, 100, 3.4
_MOST_STEP_ROWS = 20_000
_RECENT = 75 * MINUTE  # past an hourly job
_OLD = 26 * HOUR  # past a nightly one, also when the clocks change
_OLD_RUN = 15 * MINUTE
_MOST_STEPS = 30_000
_LUMP_FLOWS = 50
_SMALL_TABLE = 1 << 19  # values, below which the unused ones are not worth forgetting


class Baseline:
    """The present is what is judged, and the past what it is judged against."""

    def __init__(self) -> None:
        self.table = KeyTable()
        self.present: list[Steps] = []
        self.recent: list[Steps] = []
        self.old: list[Steps] = []
        self.covered = 0  # milliseconds of traffic seen
        self.lately: list[list[int]] = []  # the last steps' gaps and totals
        self._past: Steps | None = None
        self._compact_size = 0
        self._coded: dict[Items, Coded] = {}  # until the next step

    @property
    def past(self) -> Steps:
        """The same object for as long as the past does not change."""
        if self._past is None:
            self._past = Steps.joined([*self.old, *self.recent])
        return self._past

    def lump(self, step: int) -> int | None:
        """The usual time between steps, if flows come in lumps with empty panes between, as in stamped files."""
        if not self.lately:
            return None
        gaps, totals = (sorted(column) for column in zip(*self.lately, strict=True))
        if 2 * gaps[len(gaps) // 2] < 3 * step or totals[len(totals) // 2] < _LUMP_FLOWS:
            return None
        usual = [gap for gap in gaps if gap <= 5 * gaps[len(gaps) // 2]]
        return sum(usual) // len(usual)

    def add(self, pane: Pane, step: int) -> None:
        self._coded.clear()
        gap = pane.at - int(self.present[-1].at[0]) if self.present else step
        if self.present:
            self.lately = [*self.lately[-11:], [gap, pane.rows]]
        lump = self.lump(step) or step
        # Quiet time counts towards rates, but a long silence is an outage of the input and says nothing.
        span = min(gap, max(LONGEST_HORIZON * step, 2 * lump))
        self.covered += span
        rows = min(max(_PRESENT_ROWS * lump // 1000, SAMPLE_ROWS), _MOST_STEP_ROWS)
        self.present.append(Steps.of(pane.sample(rows), self.table, pane.at, pane.end, span, pane.rows))
        guard = min(LONGEST_HORIZON * step, self.covered // 2)
        leaving = sum(int(steps.at[0]) <= pane.at - guard for steps in self.present[:-1])
        if leaving and (leaving >= 6 or lump > step or not self.recent or self.present[0].at[0] < pane.at - 2 * guard):
            self._age(leaving)

    def coded(self, items: Items) -> Coded:
        """Narrowest item first. An item that no row has gets a code that none has."""
        if items not in self._coded:
            narrowest_first = sorted(items, key=lambda item: (depth_of(item), column_of(item)))
            codes = self.table.find(as_values(narrowest_first)).tolist()
            self._coded[items] = [(column_of(i), code or -1) for i, code in zip(narrowest_first, codes, strict=True)]
        return self._coded[items]

    def _age(self, leaving: int) -> None:
        steps, self.present = Steps.joined(self.present[:leaving]), self.present[leaving:]
        self.recent.append(steps.thinned(np.clip(steps.span * _RECENT_ROWS / 1000, 100, _MOST_STEP_ROWS / 2)))
        surplus = np.cumsum([run.span.sum() for run in reversed(self.recent)]) > _RECENT
        aged = self.recent[: max(0, int(surplus.sum()) - 1)]
        if sum(run.span.sum() for run in aged) >= _OLD_RUN:
            steps, self.recent = Steps.joined(aged), self.recent[len(aged) :]
            self.old.append(steps.thinned(steps.span * _OLD_ROWS / 1000))
            while self.old[-1].at[-1] - self.old[0].at[-1] > _OLD - _RECENT or (
                len(self.old) > 1 and sum(map(len, self.old)) > _MOST_STEPS
            ):
                del self.old[0]
        if len(self.table) > max(_SMALL_TABLE, 3 * self._compact_size // 2):
            self._forget_unused_values()
        self._past = None

    def _forget_unused_values(self) -> None:
        old, self.table = self.table, KeyTable()
        for tier in (self.old, self.recent, self.present):
            tier[:] = [Steps.imported(steps.exported(old), self.table, steps.name) for steps in tier]
        self._compact_size = len(self.table)

    def save(self, shelf: Shelf) -> State:
        tiers = {"present": self.present, "recent": self.recent, "old": self.old}
        shelf.update({steps.name: partial(steps.exported, self.table) for tier in tiers.values() for steps in tier})
        names = {name: [steps.name for steps in tier] for name, tier in tiers.items()}
        return names | {"covered": self.covered, "lately": self.lately}

    def restore(self, state: State, load: Load) -> None:
        self.covered, self.lately = state["covered"], state["lately"]
        for tier in ("old", "recent", "present"):
            setattr(self, tier, [Steps.imported(dict(load(name)), self.table, name) for name in state[tier]])
        self._compact_size = len(self.table)
