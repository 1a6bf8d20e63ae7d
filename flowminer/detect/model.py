"""The statistics of a change: how much evidence each step gives, how it adds up, and how much is enough.

A count is taken to be negative binomial, with a variance of `dispersion` times its mean. Evidence is the log-likelihood
ratio of a fixed larger or smaller level against the usual one. For a slow share it is the binomial ratio, which the
caller divides by the dispersion.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from flowminer.records import Floats
from flowminer.schema.flows import Measure

Change: TypeAlias = Literal["surge", "slow", "drop"]
CHANGES: tuple[Change, ...] = ("surge", "slow", "drop")  # causes before their effects
Level: TypeAlias = Literal["low", "normal", "high"]

# A flow's grade of slowness is how many of these multiples of its server's limit its rtt is above.
SLOW_GRADES = (1.0, 4.0, 16.0, 64.0)
# Of usual flows, the share that is taken to reach each grade at least. The limit is set near the 90th percentile.
SLOW_SHARES = (0.1, 0.02, 0.01, 0.01)
# However gross a change is, its evidence takes so long to reach the threshold: if many hosts make it, or one.
CROWD_SECONDS, HOST_SECONDS = 28.0, 115.0
_VOLUME_SHARE = 5  # bytes and packets have heavy tails, so their least change is so many times that of flows


@dataclass(frozen=True)
class Sensitivity:
    threshold: float  # the evidence that pages: quiet traffic reaches it about once in e^threshold tries
    factor: float  # how many times its usual level a surge is, and how many times less a drop
    slow_odds: float  # how many times the usual odds that a flow is slow
    share: float  # of all flows, the least that a surge or drop amounts to
    host_rate: float  # flows a second that one host must add or lose: a web browser makes nearly as many

    def least_share(self, measure: Measure) -> float:
        return self.share * (1 if measure == "flows" else _VOLUME_SHARE)


SENSITIVITIES: dict[Level, Sensitivity] = {
    "low": Sensitivity(threshold=40, factor=4, slow_odds=12, share=0.04, host_rate=10),
    "normal": Sensitivity(threshold=25, factor=2.5, slow_odds=6, share=0.01, host_rate=1.5),
    "high": Sensitivity(threshold=18, factor=1.8, slow_odds=4, share=0.005, host_rate=0.5),
}


@lru_cache(maxsize=1 << 12)
def _weights(break_even: float, dispersion: float) -> tuple[float, float]:
    """The evidence for each one seen and each one expected, such that `break_even` times the usual gives none."""

    def against(ratio: float) -> tuple[float, float]:
        excess = max(dispersion - 1, 1e-6)
        charge = math.log1p((ratio - 1) * excess / (1 + excess))
        return math.log(ratio) - charge, -charge / excess

    low, high = (break_even, 1e9) if break_even > 1 else (1e-9, break_even)
    for _ in range(50):
        for_seen, for_expected = against(middle := math.sqrt(low * high))
        low, high = (middle, high) if -for_expected / for_seen < break_even else (low, middle)
    return against(low)


def nearer(kind: Change, one: Floats, other: Floats) -> Floats:
    """Of two expectations, the one that makes the change the smaller."""
    return np.maximum(one, other) if kind == "surge" else np.minimum(one, other)


def count_evidence(
    kind: Change, seen: Floats, expected: Floats, least: Floats | float, factor: float, dispersion: float = 1.0
) -> Floats:
    """Positive where `seen` is `factor` times beyond `expected`, and also differs from it by `least`."""
    if kind == "surge":
        for_seen, for_expected = _weights(factor, float(f"{dispersion:.2g}"))
        evidence: Floats = for_seen * seen + for_expected * np.maximum(expected, (expected + least) / factor)
        return evidence
    # Of all traffic with this dispersion, that which comes in bursts of one size is the likeliest to pause.
    for_seen, for_expected = _weights(1 / factor, 1.0)
    seen = seen + np.maximum(0, least / 2 - (1 - 1 / factor) * expected)
    return (for_seen * seen + for_expected * expected) / dispersion


def usual_slow_share(slow: Floats | float, measured: Floats | float, grade: int) -> Floats:
    least = SLOW_SHARES[grade - 1]
    share: Floats = np.clip((slow + 1) / (measured + 1 / least), least, 0.99)
    return share


def share_evidence(slow: Floats, measured: Floats, usual: Floats | float, odds: float) -> Floats:
    """Positive where the odds of being slow are about `odds` times the usual ones, or more."""
    # The ratio breaks even near the geometric mean of the two odds.
    ratio = odds * odds
    evidence: Floats = slow * math.log(ratio) - measured * np.log1p(usual * (ratio - 1))
    return evidence


class Run(NamedTuple):
    evidence: float  # at most the threshold
    first: int  # the step at which it began


def cusum(evidence: Floats, threshold: float) -> Run:
    """The evidence of the last steps. It stops at the threshold, so that a change that is over is soon forgotten."""
    total, first = 0.0, 0
    for step, more in enumerate(evidence.tolist()):
        if total == 0:
            first = step
        total = min(max(total + more, 0.0), threshold)
    return Run(total, first)


def caps_for(seconds: Floats, threshold: float, senders: float, times_all: Floats | float = 0.0) -> Floats:
    """A host's flows are not independent, so few `senders` need longer. A crowd that adds `times_all` times all the
    usual traffic needs less."""
    needed = np.maximum(CROWD_SECONDS / (1 + np.clip(times_all, 0, 10) / 10), HOST_SECONDS / max(senders, 1.0))
    caps: Floats = threshold * seconds / needed
    return caps


def dispersion(seen: Floats, expected: Floats, noise: Floats) -> float:
    """The variance of independent blocks over their mean, less the `noise` that is due to sampling them."""
    return max(0.0, float(((seen - expected) ** 2 - noise).sum() / expected.sum())) if expected.sum() > 0 else 0.0
