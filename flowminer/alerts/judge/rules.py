"""What counts as a change: the margins of each sensitivity, and the horizons over which it must last."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from flowminer.alerts.judge.baseline import LONGEST_HORIZON

Change: TypeAlias = Literal["surge", "slow", "drop"]
CHANGES: tuple[Change, ...] = ("surge", "slow", "drop")  # causes before their effects


@dataclass(frozen=True)
class Margins:
    factor: float  # how many times its usual level a surge is, and how many times less a drop
    slow_odds: float  # how many times the usual odds that a flow is slow
    beyond: float  # how many times the furthest that the pattern has gone before
    share: float  # of all flows that a surge adds; half of this may be slow or missing
    flows: int  # the same, in flows
    host_rate: float  # flows a second that one host must add or lose: a web browser makes nearly as many
    evidence: float  # log-likelihood ratio: thousands of patterns are tried thousands of times a day


MARGINS = {
    "low": Margins(factor=4, slow_odds=12, beyond=2, share=0.04, flows=200, host_rate=10, evidence=40),
    "normal": Margins(factor=2.5, slow_odds=6, beyond=1.5, share=0.01, flows=40, host_rate=1.5, evidence=20),
    "high": Margins(factor=1.8, slow_odds=4, beyond=1.25, share=0.005, flows=20, host_rate=0.5, evidence=15),
}


@dataclass(frozen=True)
class Horizon:
    """A stretch of the present. A change must show in each of its parts."""

    length: int
    parts: int
    evenness: float  # the least that a part may have of the parts' mean change
    host_evenness: float | None  # the same for one host's own traffic; None if the horizon is too short for that


_HORIZONS = ((3, 3, 0.15, None), (12, 4, 0.35, 0.7), (LONGEST_HORIZON, 4, 0.35, 0.35))
_SLOWEST_PACE = 3  # a long horizon changes little in one slide, so it is looked at on every third


def horizons(step: int, lump: int | None, slide: int) -> list[Horizon]:
    """The horizons to look at on this slide, shortest first."""
    due: dict[int, Horizon] = {}
    for turn, (slides, parts, evenness, host_evenness) in enumerate(_HORIZONS):
        if lump:
            lumps = max(1, round(slides * step / lump))
            due[lumps] = Horizon(lumps * lump, min(parts, lumps), evenness, host_evenness)
        elif turn == 0 or slide % _SLOWEST_PACE == turn:
            due[slides] = Horizon(slides * step, parts, evenness, host_evenness)
    return list(due.values())
