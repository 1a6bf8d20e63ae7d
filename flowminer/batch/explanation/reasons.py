"""The explanation, in plain words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from flowminer.alerts.contents import rounded
from flowminer.alerts.history import Incident
from flowminer.alerts.wording import rate_text
from flowminer.batch.explanation.observation import LEEWAY, USUAL_MINUTES, Observation
from flowminer.config import Config
from flowminer.detect.assessment import Reason, Verdict
from flowminer.detect.model import CROWD_SECONDS, HOST_SECONDS, SENSITIVITIES, Change
from flowminer.engine.intake import Account
from flowminer.projection.timeline import Usual
from flowminer.schema.columns import concatenate
from flowminer.schema.filters import Filter
from flowminer.schema.flows import MEASURES, Flows, Measure
from flowminer.schema.patterns import percent
from flowminer.schema.times import MINUTE, SECOND, time_text

_MOST = 0.5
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


def explained(seen: Observation, incidents: Sequence[Incident], account: Account, config: Config) -> Explanation:
    level, usual = _levels(seen)
    own = sorted((each for each in incidents if _holds(each, seen)), key=lambda each: (not _paged(each), each.start))
    reason = " ".join(map(_of_incident, own[:3])) or _of_no_incident(seen, level, usual, config)
    return Explanation(
        any(map(_paged, own)),
        reason,
        time_text(seen.at),
        seen.where.text,
        {name: rounded(value) for name, value in level.items()},
        {name: (rounded(each.low), rounded(each.high)) for name, each in usual.items()},
        account.rtt_unit,
        [each.alert["id"] for each in own],
        account.estimated,
    )


def _levels(seen: Observation) -> tuple[dict[str, float], dict[str, Usual]]:
    has_input = seen.all.rates("flows") > 0
    lines = {
        str(measure): np.where(has_input, seen.own.rates(measure), np.nan)
        for measure in MEASURES
        if seen.all.total(measure)
    }
    lines["rtt"] = seen.own.rtts(50)
    has_input[np.argmax(has_input)] = False  # the input may have begun in the middle of that minute
    usual = {name: Usual.of(line[:USUAL_MINUTES][has_input[:USUAL_MINUTES]]) for name, line in lines.items()}
    level = {name: float(line[-1]) for name, line in lines.items() if not np.isnan(line[-1])}
    return level, {name: each for name, each in usual.items() if each}


def _paged(incident: Incident) -> bool:
    """A mute that came later does not undo a page."""
    return incident.pages or (incident.alert["severity"] != "info" and "muted_later" in incident.alert)


def _holds(incident: Incident, seen: Observation) -> bool:
    """Whether it went on at that time, and most of the chosen flows are its own, or most of its own are chosen."""
    start, end = incident.start * SECOND, (incident.end or np.inf) * SECOND
    if not (incident.notable and incident.is_about_flows and start - LEEWAY <= seen.at <= end + LEEWAY):
        return False
    patterns = [incident.alert["pattern"], *(each["pattern"] for each in incident.evidence.get("related", []))]
    since, until = (start - 10 * MINUTE, start) if incident.alert["kind"] == "drop" else (start, end)

    def mostly(rows: Sequence[Flows], chosen: Filter, test: Filter) -> bool:
        flows = concatenate(rows)
        assert flows.time is not None
        flows = flows.where(chosen.mask(flows) & (flows.time >= since) & (flows.time <= until))
        return len(flows) > 0 and test.mask(flows).mean() >= _MOST

    def is_own(pattern: Mapping[str, str]) -> bool:
        theirs, ours = Filter.of(pattern), seen.where
        if not seen.all_rows or (pattern and ours.covers(pattern)):
            return ours.covers(pattern)
        return mostly(seen.own_rows, ours, theirs) or mostly(seen.all_rows, theirs, ours)

    return any(map(is_own, patterns))


def _of_incident(incident: Incident) -> str:
    alert, summary = incident.alert, incident.summary.rstrip(".")
    named = f"incident {alert['id']}"
    if _paged(incident):
        return f"They paged at {incident.firing['time']}, as the {alert['severity']} {named}: {summary}."
    why = (
        f"it was muted ({alert['muted']})" if "muted" in alert else incident.evidence.get("info_because", "it is info")
    )
    return f"They were found, as {named}, which paged nobody because {why}: {summary}."


def _of_no_incident(seen: Observation, level: Mapping[str, float], usual: Mapping[str, Usual], config: Config) -> str:
    if seen.first is None:
        return "Nothing was judged: the input has no flows."
    if seen.at < seen.first - LEEWAY:
        return f"Nothing was judged: the input begins only at {time_text(seen.first)}."
    if "flows" not in level:
        return "Nothing was judged: no flows at all came in that minute."
    if not seen.own.total("flows"):
        ignored = " The config's `ignore` or `where` may leave them out." if config.ignore or config.where else ""
        return f"No flow matches the filter, at that time or in the hour before.{ignored}"
    if seen.learned < 1 or not seen.verdicts:
        return f"Nothing was judged yet: the baseline was {seen.learned:.0%} learned."
    notable = [verdict for verdict in seen.verdicts if verdict.reason in _NEARNESS]
    if notable:
        return _of_verdict(min(notable, key=lambda verdict: _NEARNESS.index(verdict.reason)))
    return _of_level(seen, level, usual, config)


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


def _of_level(seen: Observation, level: Mapping[str, float], usual: Mapping[str, Usual], config: Config) -> str:
    """No test has found enough. This says which of its conditions the largest departure misses."""

    def times(name: str) -> float:
        return (level[name] + 1e-9) / (usual[name].middle + 1e-9)

    outside = [name for name in level.keys() & usual.keys() if not usual[name].low <= level[name] <= usual[name].high]
    outside = [name for name in outside if name != "rtt" or times(name) > 1]
    if not outside:
        return "They were within their usual range."
    name = max(sorted(outside), key=lambda name: abs(np.log(times(name))))
    if name == "rtt":
        return (
            f"Their median rtt was {times(name):.2g} times the usual one, but too few of them were slow for their "
            "servers to tell it from chance."
        )
    measure: Measure = next(each for each in MEASURES if each == name)
    kind: Change = "surge" if times(name) > 1 else "drop"
    sensitivity = SENSITIVITIES[config.level_for(kind, seen.where.pattern)]
    change, middle = abs(level[name] - usual[name].middle), usual[name].middle
    verb = "rose" if kind == "surge" else "fell"
    went = f"They {verb} from a usual {rate_text(measure, middle)} to {rate_text(measure, level[name])}"
    if 1 / sensitivity.factor < times(name) < sensitivity.factor:
        return f"{went}. That is too little: a {kind} is a change by a factor of {sensitivity.factor:g} or more."
    everything = Usual.of(np.where((rates := seen.all.rates(measure)) > 0, rates, np.nan))
    least = sensitivity.least_share(measure) / (2 if kind == "drop" else 1)
    if everything and change < least * everything.middle:
        share = percent(change / everything.middle)
        return f"{went}. But that is {share} of all {measure}, and a {kind} has to be {percent(least)}."
    if measure == "flows" and change < sensitivity.host_rate:
        return (
            f"{went}. But one host has to change by {sensitivity.host_rate:g} flows a second, and few hosts made this."
        )
    return f"{went}. But they come in bursts, or in few records, so that this could have been chance."
