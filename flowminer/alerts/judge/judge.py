"""The life of incidents: learning, firing once, and resolving as recovered or accepted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from flowminer.alerts.judge import wording
from flowminer.alerts.judge.baseline import HOUR, Baseline
from flowminer.alerts.judge.evidence import Case, Setting
from flowminer.alerts.judge.incident import WATCHED_SLIDES, Incident
from flowminer.alerts.judge.inquiry import Finding, explained_by, inquire
from flowminer.alerts.judge.naming import share_a_host
from flowminer.alerts.judge.reference import USUAL_SPAN, Episode, Reference, last_span
from flowminer.alerts.judge.rules import MARGINS, Change, horizons
from flowminer.alerts.judge.scene import Scene
from flowminer.alerts.judge.steps import Mask
from flowminer.alerts.judge.verdict import level
from flowminer.alerts.ledger import Ledger, draft
from flowminer.alerts.model import Alert, Evidence, Span
from flowminer.config import Config, Severity
from flowminer.projection.projection import as_items
from flowminer.windows.panes import Pane
from flowminer.windows.shelf import Load, Shelf, State

Excuse = Callable[[dict[str, str], float], str | None]  # from a dropped pattern and its usual share, a stale series

CRITICAL_SHARE = 0.25
CRITICAL_SLOWDOWN = 3.0
MOST_INCIDENTS = 50
_MOST_EPISODES = 500


def severity_of(kind: Change, evidence: Evidence) -> Severity:
    share, usual = evidence["now"]["share"], evidence["usual"]["share"]
    if kind == "slow":
        now, before = evidence["rtt"]["now"], evidence["rtt"]["usual"]
        grave = share >= CRITICAL_SHARE and now and before and now["p50"] >= CRITICAL_SLOWDOWN * before["p50"]
        return "critical" if grave else "warning"
    return "critical" if abs(share - usual) >= CRITICAL_SHARE else "warning"


class Judge:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        self.config = config
        self._ledger = ledger
        self._baseline = Baseline()
        self._incidents: list[Incident] = []
        self._episodes: list[Episode] = []  # that have ended
        self._slides = 0
        self._reference: Reference | None = None

    @property
    def learned(self) -> float:
        progress = min(1.0, self._baseline.covered / self.config.learning)
        return progress if self._baseline.recent else min(progress, 0.99)

    def start_over(self) -> None:
        """Learn again, unless learning is done."""
        if self.learned < 1 and not self._incidents:
            self._baseline = Baseline()

    def observe(self, pane: Pane, has_rates: bool, setting: Setting, span: Span, excuse: Excuse) -> None:
        step = setting.window.step
        self._slides += 1
        self._baseline.add(pane, step)
        if self.learned < 1 and not self._incidents:
            return
        lump = self._baseline.lump(step)
        scene = Scene(self._baseline, self._current_reference(), step, lump, has_rates)
        for incident in list(self._incidents):
            if incident in self._incidents:  # a side effect ends with its cause
                self._follow(incident, scene, setting, span)
        if self._current_reference() is not scene.reference:  # one has ended, and its interval is to be left out
            scene = Scene(self._baseline, self._current_reference(), step, lump, has_rates)
        for horizon in horizons(step, lump, self._slides):
            # The present must not reach into the past that it is compared with.
            if scene.age[len(scene.past) - 1] < horizon.length:
                continue
            known = [(incident.kind, incident.items) for incident in self._incidents]
            for finding in inquire(scene, horizon, MARGINS[self.config.sensitivity], self.config.encoding, known):
                if len(self._incidents) < MOST_INCIDENTS:
                    self._open(finding, scene, scene.age < horizon.length, setting, span, excuse)

    def _current_reference(self) -> Reference:
        past, known = self._baseline.past, self._reference
        self._episodes = [e for e in self._episodes[-_MOST_EPISODES:] if e.end and e.end >= past.at[0] - HOUR]
        episodes = (*self._episodes, *(incident.episode() for incident in self._incidents))
        if known is None or known.past is not past or known.episodes != episodes:
            known = self._reference = Reference(self._baseline, episodes)
        return known

    def _open(
        self, finding: Finding, scene: Scene, current: Mask, setting: Setting, span: Span, excuse: Excuse
    ) -> None:
        verdict, now = finding.verdict, int(scene.at[-1])
        lead = int(min(scene.span[verdict.onset], scene.lump or setting.window.step))
        start, onset = (int(times[verdict.onset]) - lead for times in (scene.at, scene.end))
        incident = Incident(
            finding.kind, finding.items, start, onset, now, verdict.usual, verdict.least, finding.answered
        )
        if any(other.id == incident.id for other in self._incidents):
            return
        audible = (other for other in self._incidents if self._has_paged(other))
        incident.parent = next((i.id for i in audible if share_a_host(i.items, incident.items)), None)
        self._incidents.append(incident)
        if incident.parent is not None:
            return
        case = Case(incident, scene, finding.trace, current, setting)
        incident.evidence, incident.described = case.evidence((), look_inside=True), now
        severity = severity_of(incident.kind, incident.evidence)
        if incident.kind == "drop" and (series := excuse(case.pattern, verdict.usual.share)):
            incident.evidence["stale_series"], severity = series, "info"
        self._ledger.fire(self._draft(case, severity, span))

    def _has_paged(self, incident: Incident) -> bool:
        """One that woke nobody must not silence another."""
        if incident.parent is not None:
            return False
        alert = self._ledger.firing[incident.id]
        return "muted" not in alert and alert["severity"] != "info"

    def _follow(self, incident: Incident, scene: Scene, setting: Setting, span: Span) -> None:
        step, now = setting.window.step, int(scene.at[-1])
        position = self._incidents.index(incident)
        others = [
            (other.kind, other.items)
            for number, other in enumerate(self._incidents)
            if number < position or (other.kind == "surge" and not share_a_host(other.items, incident.items))
            if other is not incident
        ]
        trace = scene.trace(incident.kind, incident.items, explained_by(others, incident.kind))
        current = scene.age < max(WATCHED_SLIDES * step, scene.lump or 0)
        measured = level(scene, trace, current)
        if incident.kind == "drop" and not scene.has_rates:  # or its share could never come back
            before = last_span(scene.span, scene.clean & (scene.at <= incident.start), USUAL_SPAN)
            incident.widen_usual(level(scene, trace, before))
        recovered = incident.watch(measured, scene.has_rates, (scene.lump or step) / step)
        incident.fired += int(now - scene.at[-2] - scene.span[-1])
        accepted = not incident.calm and now - incident.fired >= self.config.accept_after
        children = [other for other in self._incidents if other.parent == incident.id]
        if incident.parent is None:
            change = incident.change(measured, scene.has_rates)
            incident.worst = max(incident.worst, change)
            latest = incident.change(level(scene, trace, np.asarray(scene.age == 0)), scene.has_rates)
            near_height = min(change, latest) >= incident.worst / 2 > 0
            again = near_height and now - incident.described >= WATCHED_SLIDES * step
            case = Case(incident, scene, trace, current & (scene.at > incident.start), setting)
            incident.evidence = case.evidence(children, look_inside=again)
            incident.described = now if again else incident.described
            alert = self._draft(case, "info", span)
            if recovered or accepted:
                seconds = max(0, int(scene.end[-1]) - incident.onset) / 1000
                alert["summary"] = wording.resolved_summary(
                    incident.kind, case.pattern, incident.evidence, seconds, accepted
                )
                self._ledger.resolve(alert, "accepted" if accepted else "recovered")
            else:
                if not near_height:  # while it ebbs, the sentence still says what it was
                    alert["summary"] = self._ledger.firing[incident.id]["summary"]
                self._ledger.update(alert)
        if recovered or accepted:
            for ended in (incident, *children):
                self._incidents.remove(ended)
                self._episodes.append(ended.episode(now, accepted))

    @staticmethod
    def _draft(case: Case, severity: Severity, span: Span) -> Alert:
        incident = case.incident
        summary = wording.firing_summary(incident.kind, case.pattern, incident.evidence)
        return draft(incident.kind, case.pattern, severity, case.count(), summary, span, incident.evidence)

    def save(self, shelf: Shelf) -> State:
        return {
            "slides": self._slides,
            "baseline": self._baseline.save(shelf),
            "incidents": [incident.save() for incident in self._incidents],
            "episodes": [asdict(episode) for episode in self._episodes],
        }

    def restore(self, state: State, load: Load) -> None:
        self._slides = state["slides"]
        self._baseline.restore(state["baseline"], load)
        self._incidents = [Incident.restored(incident) for incident in state["incidents"]]
        self._episodes = [Episode(**episode | {"items": as_items(episode["items"])}) for episode in state["episodes"]]
