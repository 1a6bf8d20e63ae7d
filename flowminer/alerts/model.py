"""An alert, exactly as a line of the feed has it."""

from typing import Annotated, Literal, NotRequired, TypedDict

from flowminer.config import AlertKind, Severity
from flowminer.records import Verbatim
from flowminer.schema.flows import Measure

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
    rate: float | None  # flows a second; rows with no time have no rates
    slow_share: NotRequired[float]  # of its flows with an rtt, those that are slow; in `slow` incidents
    # Where the flows have bytes, and packets.
    bytes_share: NotRequired[float]
    bps: NotRequired[float | None]
    packets_share: NotRequired[float]
    pps: NotRequired[float | None]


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
    estimate: NotRequired[Literal["about", "at least"]]  # where `distinct` is not exact


class Part(TypedDict):
    pattern: dict[str, str]
    share: float  # of the incident's flows


Relation = Literal["replies", "same host", "moved", "caller", "inside", "storm"]
TimelineMeasure = Literal["rate", "share", "slow_share", "bps", "pps", "bytes_share", "packets_share"]


class Related(TypedDict):
    """A change that belongs to the incident and so has no page of its own."""

    kind: AlertKind
    pattern: dict[str, str]
    relation: Relation


class Point(TypedDict):
    time: str
    value: float


class Timeline(TypedDict):
    measure: TimelineMeasure
    usual: NotRequired[float]
    limit: NotRequired[float]  # a watch has this in place of a usual level
    points: list[Point]


class Height(TypedDict):
    """The stretch that an incident's `rtt`, `patterns` and `samples` are from."""

    start: str
    end: str
    level: Level


class Evidence(TypedDict, total=False):
    """A `surge`, `slow` or `drop` has every key up to `command`, and a watch all but `usual` and `related`."""

    now: Level
    usual: Level
    onset: str
    peak: Point  # in the timeline's measure; the lowest point of a drop
    timeline: Timeline
    height: Height
    rtt: Rtt
    fields: dict[str, OpenField]
    patterns: list[Part]  # the maximal patterns inside the incident's flows
    related: list[Related]
    samples: list[dict[str, str]]
    names: dict[str, str]  # the config's names for addresses above
    tcpdump: str
    command: str
    calm_since: str  # it still fires, but has been back near its usual level, or under its limit, since then
    where: str  # the filter of a watch, where that says more than its pattern
    info_because: str  # why an incident pages nobody
    offset_seconds: float  # how far a clock is ahead, in an `input` alert
    silent_seconds: float  # of a `stale` series
    cadence_seconds: float


class Acknowledgement(TypedDict):
    time: str  # by the wall clock
    note: str


class Alert(TypedDict):
    version: int
    seq: int
    id: str
    time: str
    status: Literal["firing", "resolved"]
    reason: NotRequired[Literal["recovered", "accepted", "interrupted"]]
    ended: NotRequired[str]  # when the change itself did
    kind: AlertKind
    measure: NotRequired[Measure]  # of a surge, a drop or a fixed limit
    severity: Severity  # it can rise, and never falls
    pattern: dict[str, str]  # for `stale`: {"series": name}
    count: int
    support: float
    summary: str
    muted: NotRequired[str]  # the mute's reason; such a line goes to the feed and to no receiver
    muted_later: NotRequired[bool]  # it had fired with no mute before one came
    acknowledged: NotRequired[Acknowledgement]
    acknowledged_before: NotRequired[Acknowledgement]  # it lapsed when the severity rose
    window: Span
    evidence: Evidence


def rounded(number: float) -> float:
    return float(f"{number:.4g}")


def is_incident(alert: Alert) -> bool:
    """A frequent pattern is none, unless a `watch` entry has raised it or set it a limit."""
    return alert["kind"] != "frequent" or alert["severity"] != "info" or "measure" in alert


StoredAlert = Annotated[Alert, Verbatim]
StoredEvidence = Annotated[Evidence, Verbatim]
