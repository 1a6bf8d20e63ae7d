"""An incident while it fires, and when it is over."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace

from flowminer.alerts.judge.reference import Episode
from flowminer.alerts.judge.rules import Change
from flowminer.alerts.judge.verdict import Level
from flowminer.alerts.ledger import alert_id
from flowminer.alerts.model import Evidence
from flowminer.projection.projection import Items, as_items, as_pattern
from flowminer.windows.shelf import State

WATCHED_SLIDES = 6  # the stretch of the present in which an incident is measured
CALM_SLIDES = 5  # in a row, before it has recovered
_UNMEASURED_SLIDES = 60  # a slow pattern with no flows at all has nothing left to be slow


@dataclass(eq=False)
class Incident:
    kind: Change
    items: Items
    start: int  # its onset, on the `at` scale
    onset: int  # and as a time
    fired: int  # moved on by each outage of the input, which brings acceptance no nearer
    usual: Level  # frozen, since the baseline goes on learning
    least: float
    answered: bool
    parent: str | None = None  # the incident of which this is a side effect; then it has no alert of its own
    calm: float = 0  # slides
    worst: float = 0  # the largest change so far
    described: int = 0  # when its flows were last looked into
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def id(self) -> str:
        return alert_id(self.kind, as_pattern(self.items))

    def change(self, now: Level, has_rates: bool) -> float:
        """In flows a millisecond."""
        gain = (now.hits - self.usual.expected(now, self.kind, has_rates)) / now.milliseconds
        return -gain if self.kind == "drop" else gain

    def widen_usual(self, before: Level) -> None:
        """Flows that were set aside when it fired count again now, so they must count in its usual level too."""
        others = before.others * self.usual.milliseconds / before.milliseconds
        self.usual = replace(self.usual, others=max(self.usual.others, others))

    def watch(self, now: Level, has_rates: bool, slides: float) -> bool:
        """Take so many more slides' level, and say whether it has recovered.

        The way back is shorter than the way out, so that an incident on the edge does not flap.
        """
        expected = self.usual.expected(now, self.kind, has_rates)
        if self.kind == "slow" and not now.hits + now.others:
            self.calm += slides * CALM_SLIDES / _UNMEASURED_SLIDES
            return self.calm >= CALM_SLIDES
        if self.kind == "surge":
            calm = now.hits - expected <= max(0.5 * expected, 0.3 * self.least * now.milliseconds)
        elif self.kind == "drop":
            calm = now.hits >= max(1.0, 0.55 * expected)
        else:
            calm = now.share <= self.usual.share + 0.15 * (1 - self.usual.share)
        self.calm = self.calm + slides if calm else 0
        return self.calm >= CALM_SLIDES

    def episode(self, end: int | None = None, accepted: bool = False) -> Episode:
        return Episode(self.kind, self.items, self.start, end, accepted)

    def save(self) -> State:
        return vars(self) | {"usual": asdict(self.usual)}

    @staticmethod
    def restored(state: State) -> Incident:
        converted: State = {"items": as_items(state["items"]), "usual": Level(**state["usual"])}
        return Incident(**state | converted)
