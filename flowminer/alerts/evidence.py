"""An incident's evidence: now beside usual, its course, and who is in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from flowminer.alerts import contents, wording
from flowminer.alerts.capture import tcpdump_filter
from flowminer.alerts.contents import rounded
from flowminer.alerts.course import Course
from flowminer.alerts.model import Evidence, Level, Point, Related, Rtt, Timeline, TimelineMeasure
from flowminer.config import Config
from flowminer.detect.assessment import Suspect
from flowminer.detect.comparison import Comparison
from flowminer.detect.naming import replies
from flowminer.detect.sample import Mask, Rows
from flowminer.schema.columns import join, rtts
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.schema.names import Names
from flowminer.schema.patterns import Items, as_pattern
from flowminer.schema.times import MINUTE, SECOND, time_text
from flowminer.windows.panes import Pane
from flowminer.windows.window import Window

_MOST_ROWS = 500_000  # older panes are not looked into once so many of the incident's flows are found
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


def _selected(pane: Pane, items: Items) -> Flows:
    return Filter.of(as_pattern(items)).select(pane.flows())


def level(comparison: Comparison, suspect: Suspect, steps: Mask | Rows) -> Level:
    """Of all the pattern's flows, explained or not."""
    sample = comparison.sample
    figures, rows = Level(share=0.0, rate=None), sample.matching(suspect.items)
    for measure in sample.measures:
        trace = replace(comparison, explained=()).trace(suspect.items, measure)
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


class Description:
    """One incident on one slide."""

    def __init__(self, course: Course, comparison: Comparison, context: Context) -> None:
        self.course, self.comparison, self.context = course, comparison, context
        self.pattern = as_pattern(course.suspect.items)

    @cached_property
    def _matches(self) -> dict[Pane, Flows]:
        context, items = self.context, self.course.suspect.items
        late = [pane for pane in context.panes if pane.at <= context.window.panes[-1].at - context.window.span]
        return {pane: _selected(pane, items) for pane in dict.fromkeys([*late, *context.window.panes])}

    def count(self) -> int:
        """The pattern's flows in the window."""
        counts, items = self.context.counts, self.course.suspect.items
        for pane in self.context.window.panes:
            if items not in counts.setdefault(pane, {}):
                counts[pane][items] = _selected(pane, items).total("flows")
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
        usual = known["usual"] if known else self._usual()
        timeline = self._timeline(usual)
        now = comparison.present[at[comparison.present] > max(comparison.now - _NOW, course.start)]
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
        return evidence | Evidence(
            names=contents.names_in(self.pattern, evidence, self.context.names),
            tcpdump=tcpdump_filter(self.pattern),
            command=wording.mine_command(self.pattern, self.context.config, suspect.measure, self._period()),
        )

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

    def _flows_now(self) -> Flows:
        parts: list[Flows] = []
        for pane, flows in sorted(self._matches.items(), key=lambda entry: -entry[0].at):
            if pane.at > self.course.start and sum(map(len, parts)) < _MOST_ROWS:
                parts.append(flows)
        return join(parts or [Flows.empty()])

    def _inside(self) -> Evidence:
        course, sample, now = self.course, self.comparison.sample, self._flows_now()
        usual = usual_rows(self.comparison, course.suspect)
        # What matters in a drop is the flows that are missing.
        flows = sample.flows(usual) if course.suspect.kind == "drop" else now
        usual_rtt = course.evidence["rtt"]["usual"] if course.evidence else contents.percentiles(sample["rtt"][usual])
        rtt = Rtt(unit=self.context.rtt_unit, now=contents.percentiles(rtts(now)), usual=usual_rtt)
        encoding = replace(self.context.config.encoding, weight=course.suspect.measure)
        return Evidence(rtt=rtt) | contents.look_into(flows, self.pattern, encoding)

    def _period(self) -> tuple[int, int] | None:
        """In which `mine --since` finds the rows again, if they have times of their own or stamps."""
        onset, window = self.course.onset, self.context.window
        if not all(clock in ("event", "stamp") for pane in self.context.panes for clock in pane.clocks.values()):
            return None
        if self.course.suspect.kind == "drop":  # the flows that are now missing
            return onset - 10 * max(window.span, int(self.course.lately[-1][1] * SECOND)), onset
        return onset, max(pane.end for pane in self.context.panes)
