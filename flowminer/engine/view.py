"""Frozen views of the pipeline and the daemon. Metrics, the API and the page read these and never mine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flowminer.alerts.model import Alert, Percentiles, Span
from flowminer.alerts.mutes import MuteRecord


@dataclass(frozen=True)
class PatternView:
    pattern: dict[str, str]
    text: str  # "dstIP=10.2.9.0/24 srcPort=53"
    count: int  # in the view's weight
    support: float
    trend: Sequence[float | None]  # its support in the last slides, oldest first; None where it was not counted
    names: Mapping[str, str]  # the config's names for its addresses


@dataclass(frozen=True)
class TrafficPoint:
    time: str
    flows: int  # since the point before
    rate: float | None  # flows a second; None where rows have no time
    rtt: Percentiles | None


@dataclass(frozen=True)
class Coverage:
    """What the traffic's points stand for. Times are in seconds."""

    start: float | None = None  # of the first pane
    learning_flows: int = 0  # that came before incidents were judged
    learning_end: float | None = None
    gaps: Sequence[tuple[float, float]] = ()  # in which no flows came, though many were due


@dataclass(frozen=True)
class SeriesView:
    name: str
    flows: int
    last_read: float  # wall clock
    allowance_seconds: float  # how long its late rows are waited for
    stale: bool
    awaited: bool = False  # it has been silent for longer than usual, and windows go on without it


@dataclass(frozen=True)
class View:
    """What the pipeline knows. Counters run from the first start with this state."""

    clock: str | None = None  # "event", "stamp", "arrival" or "rows"; None before the first flow
    window: Span | None = None
    provisional: bool = False  # input paused, so the window includes panes that are still open
    weight: str = "flows"
    min_support: float = 0.0
    patterns: Sequence[PatternView] = ()  # maximal, by falling count, capped
    pattern_total: int = 0  # before the cap
    firing: Sequence[Alert] = ()  # with `time` when it fired, and count, support, window and evidence as of now
    history: Sequence[Alert] = ()  # the `resolved` lines of recent incidents and stale series, newest first
    mutes: Sequence[MuteRecord] = ()  # those in force: the timed ones, newest first, and then the config's
    learned: float = 0.0  # from 0 to 1; incidents are judged at 1
    traffic: Sequence[TrafficPoint] = ()  # oldest first, bounded
    coverage: Coverage = Coverage()
    unlearned: Sequence[str] = ()  # sources that are not judged yet, while the others are
    resampled: int = 0  # times that a source's sampling rate changed, so that it was learned anew
    shortened: int = 0  # searches for incidents that had to keep to short patterns
    shortened_to: int | None = None  # items, if that was in the last hour
    names: Mapping[str, str] = field(default_factory=dict)  # the config's, by network
    rtt_unit: str | None = None
    series: Sequence[SeriesView] = ()
    known_series: int = 0  # with those that another has replaced
    input_stopped: bool = False  # some series is awaited, and none delivers
    offsets: Mapping[tuple[str, str], float] = field(default_factory=dict)  # seconds ahead, by series and exporter
    unknown_fields: Mapping[str, str] = field(default_factory=dict)  # named in the settings and in no file: the message
    unfollowed: int = 0  # small changes that came while the limit of them was being followed
    unit: str = "flow"  # or "row", where one may stand for several flows: what the counters, series and traffic count
    flows: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)  # every reason, zeros too
    ignored: int = 0
    other_logs: int = 0
    late: int = 0  # too late for any window, or with a wild time
    thinned: int = 0
    slides: int = 0
    refused_files: Mapping[str, str] = field(default_factory=dict)  # or mostly rejected; path to message
    warnings: Mapping[str, str] = field(default_factory=dict)  # of input that may be misread; message to path
    crowded_series: Sequence[str] = ()  # those with more exporters than are told apart


@dataclass(frozen=True)
class ReceiverHealth:
    name: str  # holds no secret
    delivered: int = 0
    failures: int = 0  # attempts that failed
    dropped: int = 0  # alerts given up on: refused for good, or pushed out of a full outbox
    queued: int = 0
    error: str | None = None  # of the last attempt


@dataclass(frozen=True)
class HistoryHealth:
    folder: Path
    size: int = 0  # bytes
    oldest: int | None = None  # the time of its first flow
    newest: int | None = None  # how far the flows' time has come
    thinned_until: int | None = None
    lost: int = 0  # rows that could not be written, since the start
    trouble: str | None = None


@dataclass(frozen=True)
class Health:
    """What the daemon knows about itself."""

    ready: bool = False  # kernels compiled, state open, watching
    alive: bool = True  # the main loop has made progress lately
    degraded: str | None = None  # why state or the feed cannot be written
    history: HistoryHealth | None = None  # None if it is off
    reload_ok: bool = True
    state_dir: Path | None = None
    files: int = 0
    unreadable_files: Mapping[str, str] = field(default_factory=dict)  # path to message
    empty_paths: Mapping[str, str] = field(default_factory=dict)  # those that yield no file, and why
    unread_bytes: int = 0
    lag_seconds: float = 0.0  # how long input has been waiting to be read; 0 when caught up
    slide_seconds: float = 0.0  # from closing the last pane to publishing it
    receivers: Sequence[ReceiverHealth] = ()
