"""Prometheus metrics. Each is declared once, and read from the latest view when it is scraped."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from itertools import product
from typing import Any, Literal

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from flowminer.config import KINDS, SEVERITIES
from flowminer.engine.view import Health, HistoryHealth, View
from flowminer.schema.patterns import pattern_text
from flowminer.web.page.wording import visible

MOST_SERIES = 100  # input series, and sources, that get labels of their own
VERSION = version("flowminer")

# A number, nothing yet, or a number for each label value (or tuple of them).
Reading = float | None | Mapping[Any, float]


@dataclass(frozen=True)
class Declared:
    name: str
    help: str
    read: Callable[[View, Health], Reading]
    labels: tuple[str, ...] = ()

    @property
    def type(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"

    def family(self, view: View, health: Health) -> Metric:
        make = CounterMetricFamily if self.type == "counter" else GaugeMetricFamily
        family = make(f"flowminer_{self.name}", self.help, labels=self.labels)
        reading = self.read(view, health)
        if isinstance(reading, Mapping):
            for key, value in reading.items():
                # One lone surrogate, as from a file name that is not UTF-8, would fail the whole scrape.
                family.add_metric([visible(label) for label in ([key] if isinstance(key, str) else key)], value)
        elif reading is not None:
            family.add_metric([], reading)
        return family


def _firing(view: View, _: Health) -> Reading:
    counts = Counter((alert["kind"], alert["severity"]) for alert in view.firing if "muted" not in alert)
    return {key: counts[key] for key in product(KINDS, SEVERITIES)}


def _pages(view: View, _: Health) -> Reading:
    return {
        (alert["id"], alert["kind"], alert["severity"], pattern_text(alert["pattern"])): 1
        for alert in view.firing
        if alert["severity"] != "info" and "muted" not in alert
    }


def _pattern_counts(weight: str) -> Declared:
    return Declared(
        f"pattern_{weight}",
        f"The {weight} of a maximal pattern of the window, when the weight is {weight}.",
        lambda view, _: {pattern.text: pattern.count for pattern in view.patterns if view.weight == weight},
        ("pattern",),
    )


def _per_series(name: str, help: str, attribute: str) -> Declared:
    def read(view: View, _: Health) -> Reading:
        chosen = sorted(view.series, key=lambda series: (not series.stale, not series.awaited, -series.flows))[
            :MOST_SERIES
        ]
        return {series.name: getattr(series, attribute) for series in chosen}

    return Declared(name, help, read, ("series",))


def _offsets(view: View, _: Health) -> Reading:
    return dict(sorted(view.offsets.items(), key=lambda entry: (-abs(entry[1]), entry[0]))[:MOST_SERIES])


def _per_receiver(name: str, help: str, attribute: str) -> Declared:
    def read(_: View, health: Health) -> Reading:
        totals: Counter[str] = Counter()
        for receiver in health.receivers:
            totals[receiver.name] += getattr(receiver, attribute)
        return totals

    return Declared(name, help, read, ("receiver",))


def _of_history(name: str, help: str, read: Callable[[HistoryHealth], float | None]) -> Declared:
    return Declared(f"history_{name}", help, lambda _, health: read(health.history) if health.history else None)


def _rtt(view: View, _: Health) -> Reading:
    if not view.traffic or (rtt := view.traffic[-1].rtt) is None:
        return None
    unit = view.rtt_unit or "unknown"
    return {("50", unit): rtt["p50"], ("90", unit): rtt["p90"], ("99", unit): rtt["p99"]}


METRICS = (
    Declared("flows_total", "Flows read.", lambda view, _: view.flows),
    Declared(
        "rejected_lines_total", "Lines that could not be read as a flow.", lambda view, _: view.rejected, ("reason",)
    ),
    Declared(
        "other_log_lines_total", "Lines skipped as records of a log with no flows.", lambda view, _: view.other_logs
    ),
    Declared("ignored_flows_total", "Flows left out by the config.", lambda view, _: view.ignored),
    Declared("late_flows_total", "Flows too late for any window, or with a wild time.", lambda view, _: view.late),
    Declared(
        "thinned_flows_total", "Flows counted but not kept, in a pane past its cap.", lambda view, _: view.thinned
    ),
    Declared("files", "Files being followed.", lambda _, health: health.files),
    Declared(
        "unreadable_files", "Files that cannot be opened or read.", lambda _, health: len(health.unreadable_files)
    ),
    Declared(
        "refused_files",
        "Files that are refused, or whose lines are mostly rejected.",
        lambda view, _: len(view.refused_files),
    ),
    Declared("empty_paths", "Paths to watch that yield no file.", lambda _, health: len(health.empty_paths)),
    Declared(
        "series", "Series of files. Past 2,000, the longest silent are forgotten.", lambda view, _: view.known_series
    ),
    Declared(
        "crowded_series",
        "Series with over 1,000 exporters, of which the rest are one source.",
        lambda view, _: len(view.crowded_series),
    ),
    Declared("unread_bytes", "Bytes on disk that are still to be read.", lambda _, health: health.unread_bytes),
    Declared("lag_seconds", "How long input has been waiting to be read.", lambda _, health: health.lag_seconds),
    _per_series("series_flows_total", "Flows read from a series of files.", "flows"),
    _per_series("series_last_read_timestamp_seconds", "When a series last gave a flow.", "last_read"),
    _per_series("series_allowance_seconds", "How long the late rows of a series are waited for.", "allowance_seconds"),
    _per_series("series_awaited", "1 if a series has been silent for longer than usual.", "awaited"),
    _per_series("series_stale", "1 if a series has stopped.", "stale"),
    Declared(
        "clock_offset_seconds",
        "How far a source's clock is ahead. This is taken off its times.",
        _offsets,
        ("series", "exporter"),
    ),
    Declared(
        "unknown_fields", "Fields that the settings name and no file has.", lambda view, _: len(view.unknown_fields)
    ),
    Declared("slides_total", "Windows mined.", lambda view, _: view.slides),
    Declared(
        "slide_duration_seconds", "From closing the last pane to publishing it.", lambda _, health: health.slide_seconds
    ),
    Declared("window_flows", "Flows in the window.", lambda view, _: view.window["flows"] if view.window else 0),
    Declared(
        "window_end_timestamp_seconds",
        "The end of the window, by the flows' clock.",
        lambda view, _: datetime.fromisoformat(view.window["end"]).timestamp() if view.window else None,
    ),
    Declared(
        "window_provisional", "1 if input has paused and the window is still open.", lambda view, _: view.provisional
    ),
    Declared(
        "window_estimated",
        "1 if the window was thinned, so that its counts are estimates.",
        lambda view, _: view.window is not None and view.window.get("estimated", False),
    ),
    Declared("rtt", "A percentile of the latest rtt values, in the input's own unit.", _rtt, ("percentile", "unit")),
    Declared("window_patterns", "Maximal patterns in the window, before the cap.", lambda view, _: view.pattern_total),
    *map(_pattern_counts, ("flows", "bytes", "packets")),
    Declared(
        "pattern_support_ratio",
        "A maximal pattern's share of the window.",
        lambda view, _: {pattern.text: pattern.support for pattern in view.patterns},
        ("pattern",),
    ),
    Declared(
        "baseline_learned_ratio",
        "How much of the baseline is learned. Incidents are judged at 1.",
        lambda view, _: view.learned,
    ),
    Declared(
        "sources_learning",
        "Sources that are new or sample at a new rate, and are not judged yet.",
        lambda view, _: len(view.unlearned),
    ),
    Declared(
        "resampled_sources_total",
        "Times that a source's sampling rate changed, so that it was learned anew.",
        lambda view, _: view.resampled,
    ),
    Declared(
        "shortened_searches_total",
        "Searches for incidents that kept to short patterns, as the fields made too many.",
        lambda view, _: view.shortened,
    ),
    Declared("alerts_firing", "Alerts that are firing and not muted.", _firing, ("kind", "severity")),
    Declared(
        "alerts_muted",
        "Alerts that are firing but muted.",
        lambda view, _: sum("muted" in alert for alert in view.firing),
    ),
    Declared(
        "alert_acknowledged",
        "1 for each firing alert that is acknowledged.",
        lambda view, _: {alert["id"]: 1 for alert in view.firing if "acknowledged" in alert},
        ("id",),
    ),
    Declared(
        "mutes",
        "Mutes in force: those of the config, and timed ones.",
        lambda view, _: {"config": 0, "timed": 0} | Counter("timed" if mute.id else "config" for mute in view.mutes),
        ("source",),
    ),
    Declared(
        "page_firing",
        "1 for each firing alert above info that is not muted.",
        _pages,
        ("id", "kind", "severity", "pattern"),
    ),
    Declared(
        "unfollowed_changes_total",
        "Small changes that were not followed, as too many incidents were open.",
        lambda view, _: view.unfollowed,
    ),
    _per_receiver("delivered_alerts_total", "Alerts that a receiver accepted.", "delivered"),
    _per_receiver("delivery_failures_total", "Attempts at delivery that failed.", "failures"),
    _per_receiver("dropped_alerts_total", "Alerts refused for good, or pushed out of a full outbox.", "dropped"),
    _per_receiver("queued_alerts", "Alerts waiting in the outbox.", "queued"),
    _of_history("size_bytes", "What the history of flows takes on disk.", lambda history: history.size),
    _of_history(
        "oldest_timestamp_seconds",
        "The time of its first flow.",
        lambda history: history.oldest and history.oldest / 1000,
    ),
    _of_history(
        "thinned_until_timestamp_seconds",
        "The time after which its rows are whole.",
        lambda history: history.thinned_until and history.thinned_until / 1000,
    ),
    _of_history("lost_rows_total", "Rows that could not be written to it.", lambda history: history.lost),
    _of_history("trouble", "1 if it has stopped, or has a damaged file.", lambda history: history.trouble is not None),
    Declared(
        "ready", "1 once kernels are compiled, state is open and files are watched.", lambda _, health: health.ready
    ),
    Declared("healthy", "1 if the main loop has made progress lately.", lambda _, health: health.alive),
    Declared("degraded", "1 if state or the feed cannot be written.", lambda _, health: health.degraded is not None),
    Declared("config_last_reload_successful", "0 if the last reload was refused.", lambda _, health: health.reload_ok),
    Declared("build_info", "Always 1.", lambda _, __: {VERSION: 1}, ("version",)),
)


class _Latest(Collector):
    def __init__(self, view: Callable[[], View], health: Callable[[], Health]) -> None:
        self._view, self._health = view, health

    def collect(self) -> Iterator[Metric]:
        view, health = self._view(), self._health()
        return (metric.family(view, health) for metric in METRICS)


def registry(view: Callable[[], View], health: Callable[[], Health]) -> CollectorRegistry:
    """It keeps no sample between scrapes, so a pattern's series vanish with the pattern."""
    private = CollectorRegistry()
    private.register(_Latest(view, health))
    ProcessCollector(registry=private)
    return private
