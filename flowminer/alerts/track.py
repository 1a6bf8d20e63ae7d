"""What is kept of any incident while it fires, whether the detector found it or a watch did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flowminer.alerts.census import Census
from flowminer.alerts.model import Evidence, StoredEvidence
from flowminer.schema.flows import Flows, Measure
from flowminer.schema.times import MINUTE

DESCRIBED_EVERY = MINUTE  # how often its flows are mined again, while it is near its height
CALM_WORTH_TELLING = 30.0  # seconds
_POINTS = 60


class Point(NamedTuple):
    end: int
    seen: float
    exposure: float  # seconds; or the flows that `seen` is a share of


def _merged(earlier: Point, later: Point) -> Point:
    return Point(max(earlier.end, later.end), earlier.seen + later.seen, earlier.exposure + later.exposure)


@dataclass(eq=False, kw_only=True)
class Track:
    points: list[Point] = field(default_factory=list)
    steps_per_point: int = 1
    steps_in_last: int = 0
    peak: Point | None = None
    described: int = 0  # when its flows were last looked into
    census: Census | None = None  # of its flows since its onset
    evidence: StoredEvidence = field(default_factory=Evidence)

    def add_point(self, point: Point) -> None:
        if self.points and self.steps_in_last < self.steps_per_point:
            self.points[-1] = _merged(self.points[-1], point)
            self.steps_in_last += 1
            return
        if len(self.points) == _POINTS:
            self.points = list(map(_merged, self.points[::2], self.points[1::2]))
            self.steps_per_point *= 2
        self.points.append(point)
        self.steps_in_last = 1

    def count_in(self, parts: Sequence[Flows], measure: Measure, complete: bool) -> None:
        if self.census is None:
            self.census = Census.of_all(parts, measure, complete)
        elif any(map(len, parts)):
            self.census = Census.merged([self.census, Census.of_all(parts, measure, complete)])

    def show_census(self, pattern: Mapping[str, str]) -> None:
        """Not called in a calm, whose flows belong to the incident only if it comes back."""
        if self.census is not None:
            self.evidence = self.evidence | Evidence(fields=self.census.open_fields(pattern))
