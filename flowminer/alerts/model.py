"""An alert, exactly as a line of the feed has it."""

from typing import Literal, NotRequired, TypedDict

from flowminer.config import AlertKind, Severity

FEED_VERSION = 1


class Span(TypedDict):
    """The window that an alert was judged in."""

    start: str
    end: str
    flows: int
    rows: NotRequired[list[int]]  # the first and last row, in a window of rows
    weight: NotRequired[str]  # "bytes" or "packets", where a frequent alert counts those
    total: NotRequired[int]  # of that weight
    estimated: NotRequired[bool]  # a pane was thinned, so counts are estimates


class Level(TypedDict):
    """How much of the traffic a pattern is."""

    share: float
    rate: float | None  # flows a second; only event time has rates
    slow_share: NotRequired[float]  # of its flows with an rtt, those that are slow; in `slow` incidents


class Percentiles(TypedDict):
    p50: float
    p90: float
    p99: float


class Rtt(TypedDict):
    unit: str | None
    now: Percentiles | None
    usual: Percentiles | None


class Top(TypedDict):
    value: str
    share: float


class OpenField(TypedDict):
    """What the incident's flows hold in a field that its pattern leaves open."""

    distinct: int
    top: list[Top]


class Part(TypedDict):
    pattern: dict[str, str]
    share: float  # of the incident's flows


class Related(TypedDict):
    """A change that belongs to the incident and so has no page of its own."""

    kind: AlertKind
    pattern: dict[str, str]
    relation: Literal["replies", "same host"]


class Point(TypedDict):
    time: str
    value: float


class Timeline(TypedDict):
    measure: Literal["rate", "share", "slow_share"]
    usual: float
    points: list[Point]


class Evidence(TypedDict, total=False):
    """A `surge`, `slow` or `drop` has every key up to `command`; a `frequent` or `stale` alert has few or none."""

    now: Level
    usual: Level
    onset: str
    peak: Point  # in the timeline's measure; the lowest point of a drop
    timeline: Timeline
    rtt: Rtt
    fields: dict[str, OpenField]
    patterns: list[Part]  # the maximal patterns inside the incident's flows
    related: list[Related]
    samples: list[dict[str, str]]
    names: dict[str, str]  # the config's names for addresses above
    tcpdump: str
    command: str
    stale_series: str  # the series whose silence explains a drop
    silent_seconds: float  # of a `stale` series
    cadence_seconds: float


class Alert(TypedDict):
    version: int
    seq: int
    id: str
    time: str
    status: Literal["firing", "resolved"]
    reason: NotRequired[Literal["recovered", "accepted"]]
    kind: AlertKind
    severity: Severity  # fixed when the alert fires
    pattern: dict[str, str]  # for `stale`: {"series": name}
    count: int
    support: float
    summary: str
    muted: NotRequired[str]  # the mute's reason; such a line goes to the feed and to no receiver
    window: Span
    evidence: Evidence
