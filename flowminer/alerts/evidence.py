"""An incident's evidence: now beside usual, its course, and who is in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from weakref import WeakKeyDictionary

import numpy as np

from flowminer.alerts import contents, wording
from flowminer.alerts.capture import tcpdump_filter
from flowminer.alerts.census import Census
from flowminer.alerts.course import Course
from flowminer.alerts.model import (
    Evidence,
    Height,
    Level,
    Percentiles,
    Point,
    Related,
    Rtt,
    Timeline,
    TimelineMeasure,
    rounded,
)
from flowminer.config import Config
from flowminer.detect.assessment import Suspect
from flowminer.detect.comparison import Comparison
from flowminer.detect.naming import replies
from flowminer.detect.sample import Mask, Rows
from flowminer.schema.columns import concatenate, rtts
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows, Measure
from flowminer.schema.names import Names
from flowminer.schema.patterns import Items, as_pattern
from flowminer.schema.times import MINUTE, SECOND, time_text
from flowminer.windows.panes import Pane
from flowminer.windows.window import Window

_MOST_RELATED = 10
_NOW = MINUTE  # the stretch that `now` is about, at most


@dataclass(frozen=True)
class Context:
    """What evidence needs to know beyond the baseline."""

    config: Config
    names: Names
    window: Window
    panes: Sequence[Pane]  # those just judged, which are not in the window if their source lags
    rtt_unit: str | None
    counts: WeakKeyDictionary[Pane, dict[Items, int]]  # kept from slide to slide


def _selected(panes: Sequence[Pane], items: Items) -> Flows:
    return Filter.of(as_pattern(items)).select(concatenate([pane.flows() for pane in panes]))


def level(comparison: Comparison, suspect: Suspect, steps: Mask | Rows) -> Level:
    """Of all the pattern's flows, explained or not."""
    sample = comparison.sample
    figures, rows = Level(share=0.0, rate=None), sample.matching(suspect.items)
    whole = replace(comparison, explained=()) if comparison.explained else comparison
    for measure in sample.measures:
        trace = whole.trace(suspect.items, measure)
        seen, seconds = float(trace.seen[steps].sum()), float(trace.seconds[steps].sum())
        share = rounded(min(1.0, seen / max(float(trace.total[steps].sum()), 1e-9)))
        rate = seen / max(seconds, 1e-9) if comparison.has_rates else None
        if measure == "flows":
            figures["share"], figures["rate"] = share, rate and rounded(rate)
        elif measure == "bytes":
            figures["bytes_share"], figures["bps"] = share, rate and rounded(8 * rate)
        else:
            figures["packets_share"], figures["pps"] = share, rate and rounded(rate)
    if suspect.kind == "slow":
        judged, slow = (
            sample.per_step(rows, sample["count"][rows] * mask)[steps].sum()
            for mask in replace(comparison, explained_slow=()).grades(rows, 1)
        )
        figures["slow_share"] = rounded(slow / max(judged, 1))
    return figures


def usual_rows(comparison: Comparison, suspect: Suspect) -> Rows:
    rows = comparison.sample.matching(suspect.items)
    usual: Rows = rows[comparison.usual[comparison.sample["step"][rows]]]
    return usual


def inside(flows: Flows, now: Flows, measure: Measure, usual_rtt: Percentiles | None, context: Context) -> Evidence:
    """The rtt of the flows `now`, and the patterns and rows of `flows`, which differ from those in a drop."""
    rtt = Rtt(unit=context.rtt_unit, now=contents.percentiles(rtts(now)), usual=usual_rtt)
    return Evidence(rtt=rtt) | contents.patterns_and_rows(flows, replace(context.config.encoding, weight=measure))


def pointers(
    pattern: Mapping[str, str], evidence: Evidence, measure: Measure, period: tuple[int, int], context: Context
) -> Evidence:
    """Names, and ways to look further. `mine --since` finds only rows that have times of their own or stamps."""
    panes = context.panes or context.window.panes
    is_dated = all(clock in ("event", "stamp") for pane in panes for clock in pane.clocks.values())
    where = Filter.parse(evidence["where"]) if "where" in evidence else Filter.of(pattern)
    return Evidence(
        names=contents.names_in(pattern, evidence, context.names),
        tcpdump=tcpdump_filter(where),
        command=wording.mine_command(where, context.config, measure, period if is_dated else None),
    )


class Description:
    """One incident on one slide."""

    def __init__(self, course: Course, comparison: Comparison, context: Context) -> None:
        self.course, self.comparison, self.context = course, comparison, context
        self.pattern = as_pattern(course.suspect.items)

    def count(self) -> int:
        """The pattern's flows in the window."""
        counts, items = self.context.counts, self.course.suspect.items
        for pane in self.context.window.panes:
            if items not in counts.setdefault(pane, {}):
                counts[pane][items] = _selected([pane], items).total("flows")
        return sum(counts[pane][items] for pane in self.context.window.panes)

    def evidence(self, children: Sequence[Course], look_inside: bool) -> Evidence:
        """Unless asked to look inside again, keep what was found while the incident was at its height."""
        course, comparison, known = self.course, self.comparison, self.course.evidence
        suspect, at = course.suspect, comparison.sample.at
        related = [
            Related(kind=c.suspect.kind, pattern=as_pattern(c.suspect.items), relation=c.relation)
            for c in children
            if c.relation
        ]
        if suspect.answered and (back := replies(suspect.items)):
            related.insert(0, Related(kind=suspect.kind, pattern=as_pattern(back), relation="replies"))
        earlier = [entry for entry in known.get("related", []) if entry not in related]
        usual = known["usual"] if "usual" in known else self._usual()
        timeline = self._timeline(usual)
        # Flows that are few can be found changed a while after the last of them, and the page must still show that.
        latest = comparison.now if "now" in known else min(comparison.now, course.start + course.ended - course.onset)
        now = comparison.present[at[comparison.present] > max(latest - _NOW, course.start)]
        evidence = known | Evidence(
            now=level(comparison, suspect, now),
            usual=usual,
            onset=time_text(course.onset),
            peak=self._point(*course.peak) if course.peak else Point(time=time_text(course.onset), value=0.0),
            timeline=timeline,
            related=[*earlier, *related][:_MOST_RELATED],
        )
        if look_inside:
            evidence |= self._inside()
        evidence.pop("calm_since", None)
        if course.is_recovering:
            evidence["calm_since"] = time_text(course.ended)
        return evidence | pointers(self.pattern, evidence, suspect.measure, self._period(), self.context)

    def _usual(self) -> Level:
        usual, share = (
            level(self.comparison, self.course.suspect, self.comparison.usual),
            self.course.suspect.usual_share,
        )
        return usual if share is None else Level(share=rounded(share), rate=rounded(self.course.usual_rate))

    @property
    def _measure(self) -> TimelineMeasure:
        if self.course.suspect.kind == "slow":
            return "slow_share"
        by_rate: dict[str, TimelineMeasure] = {"flows": "rate", "bytes": "bps", "packets": "pps"}
        return by_rate[self.course.suspect.measure] if self.comparison.has_rates else "share"

    def _point(self, end: int, seen: float, exposure: float) -> Point:
        return Point(time=time_text(end), value=rounded(seen / exposure * (8 if self._measure == "bps" else 1)))

    def _timeline(self, usual: Level) -> Timeline:
        points = [self._point(*point) for point in self.course.points if point.exposure]
        volume = self.course.suspect.measure
        key = f"{volume}_share" if self._measure == "share" and volume != "flows" else self._measure
        return Timeline(measure=self._measure, usual=usual.get(key) or 0.0, points=points)  # type: ignore[typeddict-item]

    def count_new_flows(self) -> None:
        """Once for each judging. What matters in a drop is the flows that are missing, so it has no such count."""
        course, measure = self.course, self.course.suspect.measure
        if course.suspect.kind == "drop":
            return
        if course.census is None:
            self._count_since_onset()
            return
        for is_during, run in groupby(self.context.panes, key=lambda pane: pane.end <= course.ended):
            panes = list(run)
            flows = _selected(panes, course.suspect.items)
            course.count_in([flows], measure, not any(pane.thresholds for pane in panes))
            if is_during:
                course.show_census(self.pattern)

    def _count_since_onset(self) -> None:
        """What has left the window is in the baseline's sample, which holds every row unless there are many."""
        course, sample, present = self.course, self.comparison.sample, self.comparison.present
        matches = self._since_onset
        earlier = (sample.at > course.start) & ~np.isin(sample.at, [pane.at for pane in matches])
        rows = sample.matching(course.suspect.items)
        rows = rows[earlier[sample["step"][rows]]]
        complete = (
            np.allclose(sample["count"][rows], sample["flows"][rows])
            and sample.at[present[0]] <= course.start + self.context.window.step
            and not any(pane.thresholds for pane in matches)
        )
        parts = [*matches.values(), *([sample.flows(rows)] if len(rows) else [])]
        course.count_in(parts, course.suspect.measure, bool(complete))
        course.show_census(self.pattern)

    @cached_property
    def _since_onset(self) -> dict[Pane, Flows]:
        context, items = self.context, self.course.suspect.items
        # A pane that is in both need not be one object there, as after a restart.
        both = {(pane.at, pane.totals): pane for pane in (*context.panes, *context.window.panes)}
        panes = [pane for pane in both.values() if pane.at > self.course.start]
        return {pane: _selected([pane], items) for pane in panes or context.panes}

    def _inside(self) -> Evidence:
        course, comparison, sample = self.course, self.comparison, self.comparison.sample
        suspect, usual = course.suspect, usual_rows(comparison, course.suspect)
        now, oldest = contents.newest(self._since_onset)
        height = Height(
            start=time_text(max(course.onset, oldest.end - self.context.window.step)),
            end=time_text(max(pane.end for pane in self._since_onset)),
            level=level(comparison, suspect, comparison.present[sample.at[comparison.present] >= oldest.at]),
        )
        known = course.evidence.get("rtt")
        usual_rtt = known["usual"] if known else contents.percentiles(sample["rtt"][usual])
        flows = sample.flows(usual) if suspect.kind == "drop" else now
        evidence = Evidence(height=height) | inside(flows, now, suspect.measure, usual_rtt, self.context)
        if suspect.kind == "drop":
            evidence["fields"] = Census.of(flows, suspect.measure).open_fields(self.pattern)
        return evidence

    def _period(self) -> tuple[int, int]:
        onset = self.course.onset
        if self.course.suspect.kind == "drop":  # the flows that are now missing
            return onset - 10 * max(self.context.window.span, int(self.course.lately[-1][1] * SECOND)), onset
        return onset, max(self.course.ended, onset + self.context.window.step)
