"""One slide's inquiry: take the pattern that best explains a change, remove its flows, and repeat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from flowminer.alerts.judge.naming import both_ways
from flowminer.alerts.judge.rules import CHANGES, Change, Horizon, Margins
from flowminer.alerts.judge.scene import Scene, Trace
from flowminer.alerts.judge.search import Search
from flowminer.alerts.judge.verdict import Reason, Trial, Verdict
from flowminer.alerts.projection import Items
from flowminer.items.encoding import Encoding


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
                known.append((kind, suspect.items))
                yield Finding(kind, suspect.items, suspect.answered, verdict, trace)
            elif kind == "surge" and verdict.reason is not Reason.SMALL:
                bursts += both_ways(suspect.items)
