"""Whether a suspect has really left its own usual range, by a margin that matters, and stayed there."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from flowminer.alerts.judge.baseline import HOUR, MINUTE
from flowminer.alerts.judge.naming import asks, is_one_host, overlap
from flowminer.alerts.judge.reference import USUAL_SPAN, last_span
from flowminer.alerts.judge.rules import Change, Horizon, Margins
from flowminer.alerts.judge.scene import Floats, Scene, Trace, window_sums
from flowminer.alerts.judge.search import Suspect
from flowminer.alerts.judge.steps import Mask

# How long ago a scheduled job last ran, and how punctual it is. 23 and 25 hours are the nights when clocks change.
_SEASONS = ((HOUR, 5 * MINUTE), (24 * HOUR, 30 * MINUTE), (23 * HOUR, 5 * MINUTE), (25 * HOUR, 5 * MINUTE))
_DEVIATIONS = 2.0
_CONGESTION_SLIDES = 18  # how long a slowdown must have lasted in a bursty network
_MOST_STEPS = 0.8
_LEAST_HISTORY = 20  # measured rows, before a pattern can be called slow


class Reason(StrEnum):
    INCIDENT = "incident"
    SMALL = "too small to matter"
    BRIEF = "has not lasted"
    BURSTY = "within the network's own swings"
    UNKNOWN = "has too little history"
    USUAL = "within its own usual range"


@dataclass(frozen=True)
class Level:
    """Flows in some steps, scaled up from their samples."""

    hits: float
    others: float
    milliseconds: float

    @property
    def share(self) -> float:
        return self.hits / (self.hits + self.others) if self.hits else 0.0

    @property
    def rate(self) -> float:
        return 1000 * self.hits / self.milliseconds

    def expected(self, now: Level, kind: Change, has_rates: bool) -> float:
        """The hits that `now` would have at this usual level."""
        if kind == "slow":
            return self.share * (now.hits + now.others)
        by_share = self.hits * now.others / self.others if self.others else now.hits
        by_rate = self.hits * now.milliseconds / self.milliseconds
        return (max if kind == "surge" else min)(by_share, by_rate) if has_rates else by_share


@dataclass(frozen=True)
class Verdict:
    reason: Reason
    now: Level
    usual: Level
    onset: int  # the first step of the change
    least: float = 0.0  # the smallest change that would have paged, in flows a millisecond


def level(scene: Scene, trace: Trace, steps: Mask, milliseconds: float | None = None) -> Level:
    scale = scene.scale * steps
    length = milliseconds or max(1, int(scene.span[steps].sum()))
    return Level(float(trace.hits @ scale), float(trace.others @ scale), length)


class Trial:
    def __init__(
        self, scene: Scene, kind: Change, suspect: Suspect, trace: Trace, horizon: Horizon, margins: Margins
    ) -> None:
        self.scene, self.kind, self.suspect, self.trace = scene, kind, suspect, trace
        self.horizon, self.margins = horizon, margins
        # Replies to a host are that host's own traffic too.
        self._one_host = is_one_host(suspect.items) or (kind != "slow" and suspect.answered and not asks(suspect.items))
        self.sign = -1 if kind == "drop" else 1
        self.current = (scene.age < horizon.length) & (np.arange(len(scene.at)) >= len(scene.past))
        self.now = level(scene, trace, self.current, horizon.length)
        self._accepted = [e for e in scene.reference.episodes if e.accepted and overlap(e.items, suspect.items)]
        self.before = scene.clean & (scene.at > max((e.start for e in self._accepted if e.kind == kind), default=-1))
        # The usual level is taken twice: the second time from before the onset, so that a slow climb is not learned.
        self.onset = self._onset(level(scene, trace, last_span(scene.span, self.before, USUAL_SPAN)))
        earlier = self.before & (np.arange(len(scene.at)) < self.onset)
        if 3 * scene.span[earlier].sum() >= min(scene.span[self.before].sum(), 30 * MINUTE):
            self.before = earlier
        self.usual_steps = last_span(scene.span, self.before, USUAL_SPAN)
        self.usual = level(scene, trace, self.usual_steps)
        self.change = self.sign * (self.now.hits - self._expected(self.now))

    def verdict(self) -> Verdict:
        scene, margins, horizon = self.scene, self.margins, self.horizon
        flows = float(scene.total[self.current].sum()) if self.kind == "slow" else self.now.hits + self.now.others
        least = max(margins.flows, margins.share * flows) / (1 if self.kind == "surge" else 2)
        swing = 0.0
        # Arrival is no measure of a pattern's rate, but it does show how many flows are a lot in this network.
        if self.kind != "slow":
            swing = scene.swing(horizon.length).to_stand_out(self._one_host)
            if self._one_host:
                least = max(least, margins.host_rate * horizon.length / 1000)
        if self.change < least or not self._has_margin() or self._evidence() < margins.evidence:
            reason = Reason.SMALL
        elif not self._lasted():
            reason = Reason.BRIEF
        elif self.change < swing:
            reason = Reason.BURSTY
        elif not self._has_history():
            reason = Reason.UNKNOWN
        elif self._has_precedent():
            reason = Reason.USUAL
        else:
            reason = Reason.INCIDENT
        return Verdict(reason, self.now, self.usual, self.onset, max(least, swing) / horizon.length)

    @cached_property
    def _at_least(self) -> Level:
        """The level now, less what chance may have added to it. Margins must hold for this, or with few flows a
        drift that is well inside them would cross them now and then."""
        now, sampled = self.now, max(1, int(self.trace.hits[self.current].sum()))
        chance = _DEVIATIONS * now.hits / sampled**0.5 * (1 - now.share) ** 0.5
        hits = max(0.0, now.hits - self.sign * chance)
        return Level(hits, now.others + (now.hits - hits) * (self.kind == "slow"), now.milliseconds)

    def _expected(self, now: Level) -> float:
        return self.usual.expected(now, self.kind, self.scene.has_rates)

    def _onset(self, usual: Level) -> int:
        """The step from which the sum of what lies beyond a line between usual and now is greatest."""
        scene, trace, now = self.scene, self.trace, self.now
        if scene.has_rates and self.kind != "slow":
            exposure, was, has = scene.span / 1000, usual.rate, now.rate
        else:
            exposure, was, has = (trace.hits + trace.others) * scene.scale, usual.share, now.share
        line = was + (has - was) * (0.2 if self.kind == "surge" else 0.5)
        beyond = self.sign * (trace.hits * scene.scale - line * exposure)
        return len(beyond) - 1 - int(np.argmax(np.cumsum(beyond[::-1])))

    def _has_margin(self) -> bool:
        now, usual = self._at_least, self.usual
        if self.kind == "slow":
            odds = max(1 / 9, usual.hits / max(usual.others, 1))
            return now.hits >= self.margins.slow_odds * odds * now.others
        expected, factor = self._expected(now), self.margins.factor
        return now.hits >= factor * expected if self.kind == "surge" else factor * now.hits <= expected

    def _evidence(self) -> float:
        """The log-likelihood ratio that the share now and the usual one differ, from the rows that were sampled."""
        sides = (self.trace.hits, self.trace.others)
        table = np.array([[side[steps].sum() for side in sides] for steps in (self.current, self.usual_steps)], float)
        expected = np.outer(table.sum(1), table.sum(0)) / max(1.0, table.sum())
        seen = table > 0
        return float(table[seen] @ np.log(table[seen] / expected[seen]))

    def _lasted(self) -> bool:
        scene, horizon = self.scene, self.horizon
        evenness = horizon.host_evenness if self._one_host else horizon.evenness
        if evenness is None:
            return False
        if (self._one_host or scene.swing(horizon.length).bursty) and not self._is_old_enough():
            return False
        length = horizon.length / horizon.parts
        parts = [
            level(scene, self.trace, self.current & (scene.age // length == n), length) for n in range(horizon.parts)
        ]
        changes = [self.sign * (part.hits - self._expected(part)) for part in parts]
        if self.kind == "surge" and scene.has_rates:
            return min(changes) >= evenness * self.change / horizon.parts
        # Otherwise a part is judged by what it could have shown, which in a quiet moment is nothing.
        room = [self._expected(part) if self.kind == "drop" else part.hits + part.others for part in parts]
        depth = self.change / (self._expected(self.now) if self.kind == "drop" else self.now.hits + self.now.others)
        telling = [change >= evenness * depth * most for change, most in zip(changes, room, strict=True) if most >= 2]
        enough = horizon.parts - (self.kind == "slow" and horizon.parts > 3)
        return len(telling) >= enough and all(telling) and changes[0] > 0

    def _is_old_enough(self) -> bool:
        """Between bursts there may be no flows to speak against a change, so its age is checked as well."""
        scene, horizon, step = self.scene, self.horizon, self.scene.lump or self.scene.step
        shown = np.flatnonzero(self.trace.hits) if self.kind != "drop" else [len(scene.at) - 1]
        age = scene.age[self.onset] - scene.age[shown[-1]] + step
        if self.kind != "slow" or not scene.swing(horizon.length).bursty:
            return bool(age >= horizon.length - step)
        # A busy host fills its own line, and the next often follows it. Then the quiet moments between are not slow.
        hits, others = self.trace.hits[self.onset :], self.trace.others[self.onset :]
        slow_steps = hits >= (hits + others) * (self.usual.share + self.now.share) / 2
        return bool(age >= _CONGESTION_SLIDES * scene.step and slow_steps[hits + others > 0].mean() >= _MOST_STEPS)

    def _has_history(self) -> bool:
        if self.kind == "slow":
            return bool((self.trace.hits + self.trace.others)[self.before].sum() >= _LEAST_HISTORY)
        # To be missed, a pattern must have been there in several windows of this length.
        windows = 3 if self.kind == "drop" and not self.scene.lump else 0
        return bool(self.scene.span[self.before].sum() >= windows * self.horizon.length)

    def _has_precedent(self) -> bool:
        scene, trace, length = self.scene, self.trace, self.horizon.length
        if self.kind == "drop" and any(episode.kind == "surge" for episode in self._accepted):
            return True  # it is back to what it was before a surge that was accepted
        starts = scene.window_starts(length)
        hits, others = (window_sums(side * scene.scale, starts) for side in (trace.hits, trace.others))
        sampled, rows = window_sums(trace.hits, starts), window_sums(trace.hits + trace.others, starts)
        whole = window_sums(~self.before, starts) == 0
        recent = whole & last_span(scene.span, self.before, USUAL_SPAN + 10 * MINUTE)
        seasonal = np.zeros(len(whole), np.bool_)
        for lag, leeway in _SEASONS:
            seasonal |= (scene.at >= scene.at[self.onset] - lag - leeway) & (scene.at <= scene.at[-1] - lag + leeway)
        seasonal &= np.arange(len(whole)) < min(self.onset, len(scene.past))
        beyond, now = self.margins.beyond, self._at_least
        if self.kind == "drop":
            telling = (recent | seasonal) & (rows * self.usual.share >= self.margins.evidence / 2)
            return bool((hits * now.others <= beyond * now.hits * others)[telling].any())
        # Thin samples scatter, and among thousands of windows some are high by chance. A schedule picks out few.
        scatter = 1.0 if self.kind == "slow" else np.sqrt(np.clip(1 - sampled / np.maximum(hits, 1e-9), 0, 1))
        sure: Floats = np.clip(1 - _DEVIATIONS * scatter / np.sqrt(np.maximum(sampled, 1)), 0, 1)
        trusted = np.where(seasonal & (rows >= 10), hits, hits * sure * whole)
        if self.kind == "surge" and scene.has_rates:
            return bool((beyond * trusted >= now.hits).any())
        rest = hits + others - trusted
        return bool(((beyond * trusted * now.others >= now.hits * rest) & (trusted > 0)).any())
