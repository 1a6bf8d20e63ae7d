"""An incident's evidence: now beside usual, its course, and who is in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from flowminer.alerts import model
from flowminer.alerts.judge import contents, wording
from flowminer.alerts.judge.contents import rounded
from flowminer.alerts.judge.incident import Incident
from flowminer.alerts.judge.naming import replies
from flowminer.alerts.judge.reference import USUAL_SPAN, last_span
from flowminer.alerts.judge.scene import Scene, Trace
from flowminer.alerts.judge.steps import Mask, Rows, matching
from flowminer.alerts.judge.verdict import level
from flowminer.alerts.model import Evidence, Point, Related, Rtt, Timeline
from flowminer.config import Config
from flowminer.projection.projection import as_pattern
from flowminer.schema.columns import join, rtts
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.schema.names import Names
from flowminer.windows.window import Window, time_text

_MOST_ROWS = 500_000  # older panes are not looked into once so many of the incident's flows are found
_POINTS = 60
_LEAD = 30  # steps of the timeline before the onset, at least


@dataclass(frozen=True)
class Setting:
    """What evidence needs to know beyond the baseline."""

    config: Config
    names: Names
    window: Window
    rtt_unit: str | None
    timed: bool  # whether `mine --since` can find the rows again


class Case:
    """One incident on one slide."""

    def __init__(self, incident: Incident, scene: Scene, trace: Trace, current: Mask, setting: Setting) -> None:
        self.incident, self.scene, self.trace, self.current, self.setting = incident, scene, trace, current, setting
        self.pattern = as_pattern(incident.items)
        self._volume = scene.trace("surge", incident.items, ())

    @cached_property
    def _matches(self) -> list[Mask]:
        selector = Filter.of(self.pattern)
        return [selector.mask(pane.flows) for pane in self.setting.window.panes]

    def count(self) -> int:
        """The pattern's flows in the window."""
        panes = self.setting.window.panes
        return sum(int(np.count_nonzero(rows)) * pane.stride for pane, rows in zip(panes, self._matches, strict=True))

    def evidence(self, children: Sequence[Incident], look_inside: bool) -> Evidence:
        """Unless asked to look inside again, keep what was found while the incident was at its height."""
        incident, known = self.incident, self.incident.evidence
        timeline = self._timeline()
        since = [point for point in timeline["points"] if point["time"] > time_text(incident.onset)]
        extreme = min if incident.kind == "drop" else max
        peaks = [*([known["peak"]] if known else []), *(since or timeline["points"])]
        related = [
            Related(kind=child.kind, pattern=as_pattern(child.items), relation="same host") for child in children
        ]
        if incident.answered and (back := replies(incident.items)):
            related.insert(0, Related(kind=incident.kind, pattern=as_pattern(back), relation="replies"))
        earlier = [entry for entry in known.get("related", []) if entry not in related]
        evidence = known | Evidence(
            now=self._level(self.current),
            usual=known["usual"] if known else self._level(self._usual_steps),
            onset=time_text(incident.onset),
            peak=extreme(peaks, key=lambda point: point["value"]),
            timeline=timeline,
            related=[*earlier, *related][:10],
        )
        if look_inside:
            evidence |= self._inside()
        return evidence | Evidence(
            names=contents.names_in(self.pattern, evidence, self.setting.names),
            tcpdump=wording.tcpdump_filter(self.pattern),
            command=wording.mine_command(self.pattern, self.setting.config, self._period()),
        )

    @cached_property
    def _usual_steps(self) -> Mask:
        before = self.scene.clean & (self.scene.at <= self.incident.start)
        return last_span(self.scene.span, before if before.any() else self.scene.clean, USUAL_SPAN)

    def _level(self, steps: Mask) -> model.Level:
        volume = level(self.scene, self._volume, steps)
        figures = model.Level(share=rounded(volume.share), rate=rounded(volume.rate) if self.scene.has_rates else None)
        if self.incident.kind == "slow":
            figures["slow_share"] = rounded(level(self.scene, self.trace, steps).share)
        return figures

    def _timeline(self) -> Timeline:
        scene = self.scene
        onset = int(np.searchsorted(scene.at, self.incident.start, side="right"))
        first = max(0, onset - max(_LEAD, (len(scene.at) - onset) // 3))
        starts = np.arange(first, len(scene.at), -((first - len(scene.at)) // _POINTS))
        trace = self.trace if self.incident.kind == "slow" else self._volume
        measure: Literal["rate", "share", "slow_share"] = "rate" if scene.has_rates else "share"
        if self.incident.kind == "slow":
            measure = "slow_share"
        exposure = scene.span / 1000 if measure == "rate" else (trace.hits + trace.others) * scene.scale
        hits, exposures = np.add.reduceat(trace.hits * scene.scale, starts), np.add.reduceat(exposure, starts)
        ends = scene.end[np.append(starts[1:], len(scene.at)) - 1].tolist()
        points = [
            Point(time=time_text(end), value=rounded(part / whole))
            for end, part, whole in zip(ends, hits, exposures, strict=True)
            if whole
        ]
        usual = self.incident.evidence.get("usual") or self._level(self._usual_steps)
        return Timeline(measure=measure, usual=usual.get(measure) or 0.0, points=points)

    def _usual_rows(self) -> Rows:
        past = self.scene.past
        rows = matching(past.items, self.scene.baseline.coded(self.incident.items))
        return rows[np.repeat(self._usual_steps[: len(past)], past.per_step(rows))]

    def _flows_now(self) -> Flows:
        parts: list[Flows] = []
        for pane, rows in reversed(list(zip(self.setting.window.panes, self._matches, strict=True))):
            if not parts or (pane.at > self.incident.start and sum(map(len, parts)) < _MOST_ROWS):
                parts.append(pane.flows.take(np.flatnonzero(rows)))
        return replace(join(parts), weight=None)

    def _inside(self) -> Evidence:
        scene, now, usual = self.scene, self._flows_now(), self._usual_rows()
        # What matters in a drop is the flows that are missing.
        flows = scene.past.flows(usual, scene.baseline.table) if self.incident.kind == "drop" else now
        known = self.incident.evidence
        usual_rtt = known["rtt"]["usual"] if known else contents.percentiles(scene.past.rtt[usual])
        rtt = Rtt(unit=self.setting.rtt_unit, now=contents.percentiles(rtts(now)), usual=usual_rtt)
        return Evidence(rtt=rtt) | contents.look_into(flows, self.pattern, self.setting.config.encoding)

    def _period(self) -> tuple[int, int] | None:
        if not self.setting.timed:
            return None
        onset, window = self.incident.onset, self.setting.window
        if self.incident.kind == "drop":  # the flows that are now missing
            return onset - 10 * max(window.span, self.scene.lump or 0), onset
        return onset, window.end
