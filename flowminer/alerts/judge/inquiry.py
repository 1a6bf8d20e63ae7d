"""One slide's inquiry: take the pattern that best explains a change, remove its flows, and repeat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from flowminer.alerts.judge.naming import both_ways
from flowminer.alerts.judge.reference import USUAL_SPAN, last_span
from flowminer.alerts.judge.rules import CHANGES, Change, Horizon, Margins
from flowminer.alerts.judge.scene import Scene, Trace
from flowminer.alerts.judge.search import Search
from flowminer.alerts.judge.verdict import Reason, Trial, Verdict, level
from flowminer.projection.projection import Items
from flowminer.schema.encoding import Encoding


@dataclass(frozen=True)
class Finding:
    kind: Change
    items: Items
    answered: bool
    verdict: Verdict
    trace: Trace


@dataclass(frozen=True)
class Effort:
    rows: int = 6000  # mined for each horizon
    rounds: int = 5  # suspects tried for each kind and horizon


def explained_by(known: Sequence[tuple[Change, Items]], kind: Change) -> list[Items]:
    """The flows to leave out when looking for a kind. Slow flows are as many as ever, so they hide no other kind."""
    return [way for other, items in known if other != "slow" or kind == "slow" for way in both_ways(items)]


def _only_relabelled(scene: Scene, items: Items, verdict: Verdict, known: Sequence[tuple[Change, Items]]) -> bool:
    """When an exporter stops filling a field, its values drop, and the same flows without them seem to be new.

    With the dropped flows counted too, most of such a surge is gone.
    """
    kinds = {kind for kind, _ in known}
    if "drop" not in kinds or ("surge" in kinds and not scene.has_rates):
        return False
    trace, length = scene.trace("surge", items, ()), verdict.now.milliseconds
    now = level(scene, trace, scene.age < length, length)
    usual = level(scene, trace, last_span(scene.span, scene.clean, USUAL_SPAN))
    # Without event time, the past is scaled to as many flows as the present has.
    by_flows = (now.hits + now.others) / max(1, usual.hits + usual.others)
    scale = length / usual.milliseconds if scene.has_rates else by_flows
    without_dropped = verdict.usual.rate * usual.milliseconds / 1000
    return 2 * (now.hits - scale * usual.hits) < verdict.now.hits - scale * without_dropped


def inquire(
    scene: Scene,
    horizon: Horizon,
    margins: Margins,
    encoding: Encoding,
    known: Sequence[tuple[Change, Items]],
    effort: Effort = Effort(),
) -> Iterator[Finding]:
    bursty = scene.swing(horizon.length).bursty
    if bursty and horizon.host_evenness is None:  # where bursts are the rule, nothing so short is news
        return
    known = list(known)
    bursts: list[Items] = []
    for kind in CHANGES:
        search = Search(scene, kind, horizon, margins, encoding, effort.rows)
        # A burst that is no incident still skews shares. In a bursty network, though, most flows are in bursts.
        skewing = bursts if kind == "drop" or not bursty else []
        explained = [*explained_by(known, kind), *skewing]
        tried: list[Items] = []
        for _ in range(effort.rounds):
            suspect = search.best([*explained, *tried])
            if suspect is None:
                break
            trace = scene.trace(kind, suspect.items, explained, tried)
            verdict = Trial(scene, kind, suspect, trace, horizon, margins).verdict()
            # Whatever the verdict, its fragments must not be tried one by one until one passes by chance.
            (tried if verdict.reason is Reason.SMALL else explained).extend(both_ways(suspect.items))
            if verdict.reason is Reason.INCIDENT:
                if kind == "surge" and _only_relabelled(scene, suspect.items, verdict, known):
                    continue
                known.append((kind, suspect.items))
                yield Finding(kind, suspect.items, suspect.answered, verdict, trace)
            elif kind == "surge" and verdict.reason is not Reason.SMALL:
                bursts += both_ways(suspect.items)
