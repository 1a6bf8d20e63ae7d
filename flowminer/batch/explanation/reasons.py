"""The explanation, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from flowminer.alerts.contents import rounded
from flowminer.alerts.history import Incident
from flowminer.alerts.wording import rate_text
from flowminer.batch.explanation.membership import MOST, Membership, memberships
from flowminer.batch.explanation.observation import LEAD_MINUTES, LEEWAY, Observation
from flowminer.detect.assessment import Reason, Verdict
from flowminer.detect.model import CROWD_SECONDS, HOST_SECONDS, Change
from flowminer.detect.slowness import LEAST_FACTOR
from flowminer.engine.intake import Account
from flowminer.projection.timeline import Timeline, Usual
from flowminer.schema.flows import MEASURES, Measure
from flowminer.schema.patterns import percent
from flowminer.schema.times import MINUTE, SECOND, time_text

_TOLD = 3  # incidents
_LEAST_SHARE = 0.05  # of the flows, for an incident to account for their change
_NOUNS: dict[Change, str] = {"surge": "rise", "drop": "fall", "slow": "slowdown"}
# From the nearest to a page to the furthest from one.
_NEARNESS = (
    Reason.INCIDENT,
    Reason.SEASONAL,
    Reason.RETURNED,
    Reason.GRADUAL,
    Reason.UNKNOWN,
    Reason.OVER,
    Reason.BRIEF,
)


@dataclass(frozen=True)
class Explanation:
    paged: bool
    reason: str
    at: str
    where: str
    # By `flows`, `bytes` and `packets` a second, and the median `rtt`: in the minute around that time, and the range
    # of nine in ten minutes of the hour before.
    level: dict[str, float] = field(default_factory=dict)
    usual: dict[str, tuple[float, float]] = field(default_factory=dict)
    rtt_unit: str | None = None
    incidents: list[str] = field(default_factory=list)  # the ids of those that the flows were in
    estimated: bool = False
    minutes: int = 1  # that stand for each minute above, where files with no time column come further apart


@dataclass(frozen=True)
class _Levels:
    now: dict[str, float]
    usual: dict[str, Usual]

    @staticmethod
    def of(some: Timeline, everything: Timeline, minutes: int, estimated: bool) -> _Levels:
        some, everything = some.coarser(minutes), everything.coarser(minutes)
        has_input = everything.rates("flows") > 0
        lines = {
            str(each): np.where(has_input, some.rates(each), np.nan) for each in MEASURES if everything.total(each)
        }
        lines["rtt"] = some.rtts(50)
        is_usual = has_input & (np.arange(len(has_input))[::-1] * minutes >= minutes + LEAD_MINUTES)
        is_usual[np.argmax(has_input)] = False  # the input may have begun in the middle of that step
        return _Levels(
            {name: float(line[-1]) for name, line in lines.items() if not np.isnan(line[-1])},
            {name: usual for name, line in lines.items() if (usual := Usual.of(line[is_usual], estimated))},
        )

    def times(self, name: str) -> float:
        return (self.now[name] + 1e-9) / (self.usual[name].middle + 1e-9)


def explained(
    seen: Observation, raised: Sequence[Incident], found: Sequence[Incident], account: Account
) -> Explanation:
    """`raised` are the incidents that there were, and `found` those of going over the flows now."""
    levels, near = _Levels.of(seen.own, seen.all, seen.minutes, account.estimated), memberships(seen, raised)
    own = [each for each in near if each.is_current and each.is_own]
    sentences = list(map(_of_incident, own[:_TOLD]))
    if not own:
        # A sample may show incidents that the flows themselves did not.
        sentences = [_unjudged(seen, levels) or _of_no_incident(seen, levels, near, () if account.estimated else found)]
        sentences += ["This is worked out from a sample of the flows."] * account.estimated
        sentences += [_of_other_time(each, seen.at) for each in near if each.is_own][:_TOLD]
    return Explanation(
        any(each.paged for each in own),
        " ".join(sentences),
        time_text(seen.at),
        seen.where.text,
        {name: rounded(value) for name, value in levels.now.items()},
        {name: (rounded(each.low), rounded(each.high)) for name, each in levels.usual.items()},
        account.rtt_unit,
        [each.incident.alert["id"] for each in own],
        account.estimated,
        seen.minutes,
    )


def _named(member: Membership) -> str:
    """The incident, what became of it, and what it was."""
    incident, alert = member.incident, member.incident.alert
    if member.paged:
        named = f"the {alert['severity']} incident {alert['id']}, which first fired at {incident.firing['time']}"
    else:
        info = incident.evidence.get("info_because", "it is info")
        why = f"it was muted ({alert['muted']})" if alert["severity"] != "info" else info
        named = f"incident {alert['id']}, which paged nobody because {why}"
    return f"{named}: {incident.firing['summary'].rstrip('.')}."


def _of_incident(member: Membership) -> str:
    ended = f" It ended at {member.incident.ended}." if member.incident.ended else " It was firing at the last flow."
    return f"{'They' if member.of_flows >= MOST else 'Some of them'} were in {_named(member)}{ended}"


def _of_other_time(member: Membership, at: int) -> str:
    incident = member.incident
    when = f"Later, from {incident.began}" if incident.start * SECOND > at else f"Earlier, until {incident.ended}"
    return f"{when}, {'they' if member.of_flows >= MOST else 'some of them'} were in {_named(member)}"


def _unjudged(seen: Observation, levels: _Levels) -> str | None:
    if seen.first is None or seen.last is None:
        return "There are no flows to tell from."
    if seen.at < seen.first - LEEWAY:
        return f"The flows at hand begin only at {time_text(seen.first)}."
    if seen.at > seen.last + seen.minutes * MINUTE:
        return f"The flows at hand end at {time_text(seen.last)}."
    if "flows" not in levels.now:
        return "There are no flows at all for that minute."
    if not seen.own.total("flows"):
        is_narrowed = seen.config.ignore or seen.config.where
        ignored = " The config's `ignore` or `where` may leave them out." if is_narrowed else ""
        return f"No flow matches the filter, at that time or in the hour before.{ignored}"
    if seen.learned < 1:
        return f"Nothing was judged yet: the baseline was {seen.learned:.0%} learned."
    return None


def _of_no_incident(seen: Observation, levels: _Levels, near: Sequence[Membership], found: Sequence[Incident]) -> str:
    # The verdicts of a time near their own incident are about that one.
    told = {each.incident.alert["kind"] for each in near if each.is_own}
    notable = [each for each in seen.verdicts if each.reason in _NEARNESS and each.suspect.kind not in told]
    nearest = min(notable, key=lambda verdict: _NEARNESS.index(verdict.reason), default=None)
    for member in sorted(near, key=lambda each: -each.of_flows):
        if nearest and member.incident.alert["kind"] == nearest.suspect.kind and member.of_flows >= _LEAST_SHARE:
            return f"They had no incident of their own, but {percent(member.of_flows)} of them were in {_named(member)}"
    for member in memberships(seen, found):
        if member.is_current and member.is_own and member.paged and member.incident.alert["kind"] not in told:
            return (
                f"With these settings they would page: {member.incident.firing['summary'].rstrip('.')}. The daemon has "
                "no such incident. Its settings or its baseline may have differed, and it keeps incidents for 30 days."
            )
    return _of_verdict(nearest) if nearest else _of_level(seen, levels)


def _of_verdict(verdict: Verdict) -> str:
    suspect = verdict.suspect
    change = f"The {_NOUNS[suspect.kind]}" + f" in {suspect.measure}" * (suspect.kind != "slow")
    match verdict.reason:
        case Reason.INCIDENT:
            return (
                f"{change} would page if these flows were judged alone. It did not, so the search found no pattern "
                "that stood out as they do, or they were set aside with another incident. A `watch` can page for them."
            )
        case Reason.BRIEF | Reason.OVER:
            return (
                f"{change} was too brief. To page, a change has to last about {CROWD_SECONDS:.0f} s if many hosts "
                f"make it, and {HOST_SECONDS:.0f} s if one does."
            )
    return f"{change} did not page, because it {verdict.reason}."


def _of_level(seen: Observation, levels: _Levels) -> str:
    """No test has found enough. This says which of its conditions the largest departure misses."""
    level, usual = levels.now, levels.usual
    if not usual:
        return "No change was found, and there are too few earlier flows to give their usual range."
    outside = [name for name in level.keys() & usual.keys() if not usual[name].low <= level[name] <= usual[name].high]
    outside = [name for name in outside if name != "rtt" or levels.times(name) > 1]
    if not outside:
        return "They were within their usual range."
    name = max(sorted(outside), key=lambda name: abs(np.log(levels.times(name))))
    times, middle = levels.times(name), usual[name].middle
    if name == "rtt":
        went = f"Their median rtt rose from a usual {middle:.3g} to {level[name]:.3g}"
        if times < LEAST_FACTOR:
            return f"{went}. That is too little: a slow flow takes at least {LEAST_FACTOR:g} times its usual rtt."
        return f"{went}. But too few of them were slow for their servers to tell it from chance."
    measure: Measure = next(each for each in MEASURES if each == name)
    kind: Change = "surge" if times > 1 else "drop"
    sensitivity, change = seen.sensitivity(kind), abs(level[name] - middle)
    verb = "rose" if kind == "surge" else "fell"
    went = f"They {verb} from a usual {rate_text(measure, middle)} to {rate_text(measure, level[name])}"
    if 1 / sensitivity.factor < times < sensitivity.factor:
        return f"{went}. That is too little: a {kind} is a change by a factor of {sensitivity.factor:g} or more."
    everything = _Levels.of(seen.all, seen.all, seen.minutes, estimated=False)
    share = change / max(everything.usual[name].middle, 1e-9)
    if share < (least := sensitivity.least_share(measure) / (2 if kind == "drop" else 1)):
        return f"{went}. But that is {percent(share)} of all {measure}, and a {kind} has to be {percent(least)}."
    if 1 / sensitivity.factor < times / everything.times(name) < sensitivity.factor:
        return f"{went}. But all traffic {verb} too, and their share of it changed too little."
    doubt = f"{went}. But that is too little evidence: it was brief, or they vary enough for it to be chance."
    if measure == "flows" and change < sensitivity.host_rate:
        return f"{doubt} A change that one host makes also has to be {sensitivity.host_rate:g} flows a second."
    return doubt
