"""What is derived from the recent past once, and used until the past changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from flowminer.detect.model import Change, dispersion, usual_slow_share
from flowminer.detect.sample import Mask, Rows, Sample
from flowminer.detect.slowness import UNKNOWN, Limits
from flowminer.records import Floats
from flowminer.schema.fields import SRC_IP
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Items
from flowminer.schema.times import HOUR, MINUTE, SECOND

USUAL_SECONDS = 3600  # a pattern's usual level is its mean over so much of the past
BLOCK = 2 * MINUTE  # its spread is measured between blocks of this length, which outlasts most bursts
_TREND_BLOCKS = 7  # on either side of a block, give the level that it is compared with
_POOL_ROWS = 3000
_TROUBLED = 0.2  # of a pattern's blocks
_MOST_CACHED = 200

Result = TypeVar("Result")


@dataclass(frozen=True)
class Episode:
    """An incident's interval, which is not usual; or, once it is accepted, the start of what is."""

    kind: Change
    measure: Measure
    items: Items
    start: int  # on the `at` scale
    end: int | None = None  # None while it fires
    accepted: bool = False
    usual_rate: float = 0.0  # a second, before it
    size: float = 0.0  # its largest change, a second
    alerted: bool = False  # it had an alert of its own
    slowdown: float = 1.0  # how many times its usual rtt it had

    def unusual(self, at: NDArray[np.int64]) -> Mask:
        if self.accepted:
            return at <= self.start
        return (at > self.start) & (self.end is None or at < self.end + MINUTE)


class Reference:
    def __init__(self, sample: Sample, past_steps: int, episodes: Sequence[Episode], least_seconds: float) -> None:
        """A source is judged once the usual steps cover `least_seconds` of it."""
        self.sample, self.steps, self.episodes = sample, past_steps, episodes
        self.rows = int(np.count_nonzero(sample["step"] < past_steps))
        self.at, self.seconds = sample.at[:past_steps], sample.seconds[:past_steps]
        self.clean: Mask = self.seconds.sum(axis=1) > 0  # the steps outside surges and drops that are over
        self.set_aside: list[Items] = []  # of those that left too few steps: their flows are not judged for now
        for episode in reversed(episodes):
            if episode.kind != "slow" and episode.end is not None and (unusual := episode.unusual(self.at)).any():
                if self.seconds[self.clean & ~unusual].sum(axis=0).max() >= least_seconds:
                    self.clean &= ~unusual
                elif not episode.accepted:
                    self.set_aside.append(episode.items)
        later = np.cumsum((self.seconds * self.clean[:, None])[::-1], axis=0)[::-1] - self.seconds
        in_last_hour = ((later < USUAL_SECONDS) & (self.seconds > 0))[:, self.seconds[-1] > 0]
        self.usual: Mask = self.clean & in_last_hour.any(axis=1)
        self.usual |= self.clean & (self.at > self.at.max() - HOUR)
        self._learned = self.seconds[self.usual].sum(axis=0) >= least_seconds
        slots = self.at // max(BLOCK, int(self.seconds.max(initial=0) * SECOND))
        self._block_of = np.unique(slots, return_inverse=True)[1]
        self._cache: dict[object, Any] = {}
        self._grades = np.zeros(0, np.int8)

    @property
    def learned(self) -> Mask:
        """For each of the sample's sources, which may have become more."""
        return np.append(self._learned, np.zeros(len(self.sample.sources) - len(self._learned), np.bool_))

    def cached(self, key: object, make: Callable[[], Result]) -> Result:
        if key not in self._cache:
            if len(self._cache) > _MOST_CACHED:
                self._cache.clear()
            self._cache[key] = make()
        known: Result = self._cache[key]
        return known

    def pool(self, wanted: int) -> tuple[Rows, Floats]:
        """Some rows of the usual steps, and how many each stands for. They only propose suspects."""
        sample = self.sample
        return self.cached(wanted, lambda: sample.some(np.flatnonzero(self.usual[sample["step"][: self.rows]]), wanted))

    def usual_share(self, items: Items) -> float:
        rows, strides = self.pool(_POOL_ROWS)
        weights = self.sample["flows"][rows] * strides
        return self.cached(items, lambda: float(weights @ self.sample.mask(items, rows) / max(weights.sum(), 1e-9)))

    def common_codes(self, share: float) -> Rows:
        """The items that this share of the usual traffic has in every measure, hosts aside."""

        def find() -> Rows:
            sample, (rows, strides) = self.sample, self.pool(_POOL_ROWS)
            lines = np.array([line for c, line in sample.columns.items() if c.depth or not c.field.prefixes], np.intp)
            weights = (sample[measure][rows] * strides for measure in sample.measures)
            return np.flatnonzero(
                np.all([sample.item_sums(lines, rows, w) >= share * w.sum() for w in weights], axis=0)
            )

        return self.cached(("common", share), find)

    @cached_property
    def ordinary(self) -> Mask:
        """The rows of the past that were in no incident."""
        sample, kept = self.sample, np.ones(self.rows, np.bool_)
        for episode in self.episodes:
            if episode.kind != "drop" and (unusual := episode.unusual(self.at)).any():
                rows = sample.matching(episode.items)
                rows = rows[rows < self.rows]
                kept[rows[unusual[sample["step"][rows]]]] = False
        return kept

    @cached_property
    def limits(self) -> Limits:
        rtt = np.where(self.ordinary, self.sample["rtt"][: self.rows], np.nan)
        # A long slowdown would leave its servers no readings, so its own count, less what it added.
        for episode in self.episodes:
            if (
                episode.kind == "slow"
                and not episode.accepted
                and (episode.end or self.at.max()) - episode.start > HOUR
            ):
                rows = self.sample.matching(episode.items)
                rows = rows[rows < self.rows]
                rows = rows[~self.ordinary[rows]]
                rtt[rows] = self.sample["rtt"][rows] / episode.slowdown
        return Limits(self.sample, rtt)

    def grades(self, rows: Rows) -> NDArray[np.int8]:
        """How slow these rows are. Those of past incidents are UNKNOWN."""
        if len(self._grades) < self.sample.rows:
            more = self.limits.grades(np.arange(len(self._grades), self.sample.rows))
            if not len(self._grades):
                more[: self.rows][~self.ordinary] = UNKNOWN
            self._grades = np.concatenate([self._grades, more])
        return self._grades[rows]

    def _by_block(self, of_steps: Floats) -> Floats:
        return np.asarray(np.bincount(self._block_of, of_steps[: self.steps]), np.float64)

    def slow_norm(self, slow: Floats, measured: Floats, grade: int) -> tuple[float, float]:
        """The usual slow share of something and its dispersion. Its worst blocks are left out, as past trouble."""
        slow, measured = (self._by_block(x) for x in (slow, measured))
        slow, measured = slow[measured > 0], measured[measured > 0]
        excess = (slow - slow.sum() / max(measured.sum(), 1) * measured) / np.sqrt(np.maximum(measured, 1))
        kept = np.argsort(excess, kind="stable")[: len(slow) - round(_TROUBLED * len(slow))]
        slow, measured = slow[kept], measured[kept]
        share = float(usual_slow_share(slow.sum(), measured.sum(), grade))
        own = slow.sum() / max(measured.sum(), 1) * measured
        variance = float(((slow - own) ** 2).sum()) * len(slow) / max(len(slow) - 1, 1)
        return share, max(1.0, variance / max(share * (1 - share) * measured.sum(), 1e-9))

    def spread(self, seen: Floats, exposure: Floats, noise: Floats) -> float:
        """The dispersion of something in the clean steps, from what it had, could have had, and its sampling noise."""
        seen, exposure, noise = (self._by_block(x[: self.steps] * self.clean) for x in (seen, exposure, noise))
        near = np.ones(min(2 * _TREND_BLOCKS + 1, len(seen)))
        level = np.convolve(seen, near, "same") / np.maximum(np.convolve(exposure, near, "same"), 1e-9)
        return dispersion(seen, level * exposure, noise) * len(near) / max(len(near) - 1, 1)

    def burst_size(self, measure: Measure) -> float:
        """The dispersion of a typical host's traffic: the prior for a pattern with no past of its own."""
        sample = self.sample
        rows = np.flatnonzero(self.ordinary & self.clean[sample["step"][: self.rows]])
        hosts, weights = sample.column(SRC_IP)[rows], sample[measure][rows]
        own = weights * sample["count"][rows] / np.maximum(sample["flows"][rows], 1e-9)
        blocks = self._block_of[sample["step"][rows]]
        exposure = np.bincount(self._block_of, self.seconds.sum(axis=1) * self.clean)
        if not weights.sum() or np.count_nonzero(exposure) < 2:
            return 0.0
        # The sum over hosts and blocks of (seen - expected)^2, by way of the pairs that have rows.
        pairs, pair_of = np.unique(hosts.astype(np.int64) << 20 | blocks, return_inverse=True)
        seen, of_host = np.bincount(pair_of, weights), np.bincount(hosts, weights)
        part = exposure / exposure.sum()
        squares = (
            (seen**2).sum()
            - 2 * (seen * of_host[pairs >> 20] * part[pairs & 0xFFFFF]).sum()
            + (of_host**2).sum() * (part**2).sum()
        )
        variance = squares / (1 - (part**2).sum()) - (weights * (weights - own)).sum()
        return max(0.0, float(variance / weights.sum())) if hosts.any() else 0.0
