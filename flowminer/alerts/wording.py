"""An incident in words, and as commands to paste."""

import os
import shlex
from collections.abc import Mapping
from itertools import product

import numpy as np

from flowminer.alerts.model import Evidence, Level, OpenField, TimelineMeasure
from flowminer.config import Config
from flowminer.detect.model import Change
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Measure
from flowminer.schema.names import ADDRESS_FIELDS
from flowminer.schema.patterns import percent, term_text
from flowminer.schema.times import time_text

_NOUNS: dict[Change, str] = {"surge": "surge", "slow": "slowdown", "drop": "drop"}


def subject_of(pattern: Mapping[str, str], names: Mapping[str, str]) -> str:
    terms = (
        term_text(field, value) + (f" ({names[value]})" if field in ADDRESS_FIELDS and value in names else "")
        for field, value in pattern.items()
    )
    return " ".join(terms) or "All traffic"


def rate_text(measure: Measure, a_second: float) -> str:
    if measure == "flows":
        return f"{number(a_second)} flows a second"
    value, unit = (8 * a_second, "bit/s") if measure == "bytes" else (a_second, "pps")
    power = min(int(np.log10(max(value, 1)) // 3), 4)
    return f"{number(value / 1000**power)} {' kMGT'[power].strip()}{unit}"


def duration(seconds: float) -> str:
    """The two largest units: 45 s, 3 min 20 s, 2 h, 3 d 4 h."""
    whole = max(round(seconds), 0)
    for large, unit, small, subunit in ((86400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if whole >= large:
            rest = whole % large // small
            return f"{whole // large} {unit}" + (f" {rest} {subunit}" if rest else "")
    return f"{whole} s"


def level_text(measure: TimelineMeasure, value: float) -> str:
    """A value of a timeline."""
    if measure.endswith("share"):
        return percent(value)
    if measure == "bps":
        return rate_text("bytes", value / 8)
    return rate_text("flows" if measure == "rate" else "packets", value)


def _in_measure(level: Level, measure: Measure) -> tuple[float, float | None]:
    """Its share, and its amount a second."""
    if measure == "bytes":
        return level["bytes_share"], level["bps"] and level["bps"] / 8
    return (level["packets_share"], level["pps"]) if measure == "packets" else (level["share"], level["rate"])


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _slowdown(verb: str, now: Level, evidence: Evidence, whole: bool) -> str:
    usual, rtt = evidence["usual"], evidence["rtt"]
    # The medians are of all the pattern's flows, so a change in its mix of near and far servers can hide the slowdown.
    if now["slow_share"] < 0.5 or not rtt["now"] or not rtt["usual"] or rtt["now"]["p50"] <= 1.1 * rtt["usual"]["p50"]:
        return f"{verb} slow in {percent(now['slow_share'])} of its flows (usually {percent(usual['slow_share'])})"
    unit = f" {rtt['unit']}" if rtt["unit"] else ""
    median, usual_median = (f"{number(figures['p50'])}{unit}" for figures in (rtt["now"], rtt["usual"]))
    extent = "" if whole else f", on {percent(now['share'])} of flows"
    return f"slowed to a median rtt of {median} (usually {usual_median}){extent}"


def _movement(kind: Change, measure: Measure, evidence: Evidence) -> str:
    """Flows are told by share, unless a larger incident has moved all shares the other way. Volume is told by rate."""
    (share, rate), (usual_share, usual_rate) = (_in_measure(evidence[key], measure) for key in ("now", "usual"))
    verb, sign = ("surged", 1) if kind == "surge" else ("dropped", -1)
    by_share = sign * (share - usual_share) > 0 and percent(share) != percent(usual_share)
    if (
        rate is not None
        and usual_rate is not None
        and sign * (rate - usual_rate) > 0
        and not (by_share and measure == "flows")
    ):
        usually = number(usual_rate) if measure == "flows" else rate_text(measure, usual_rate)
        return (
            f"{verb} to {rate_text(measure, rate)} (usually {usually})" + f", {percent(share)} of {measure}" * by_share
        )
    if by_share:
        return f"{verb} to {percent(share)} of {measure} (usually {percent(usual_share)})"
    return f"{verb} against the traffic outside other changes, and is {percent(share)} of {measure}"


def distinct_text(held: OpenField) -> str:
    """An estimate is given to three digits."""
    number = held["distinct"] if held.get("estimate") != "about" else float(f"{held['distinct']:.3g}")
    return f"{held.get('estimate', '')} {number:,.0f}".lstrip()


def _ends(pattern: Mapping[str, str], evidence: Evidence) -> str:
    """Whom the flows are from, or else whom they go to."""
    for field, word, many in (("srcIP", "from", "sources"), ("dstIP", "to", "destinations")):
        if (others := evidence["fields"].get(field)) and field not in pattern:
            if (top := others["top"][0])["share"] > 0.5:
                return f", mostly {word} {top['value']}"
            if others["distinct"] > 1:
                return f", {word} {distinct_text(others)} {many}"
    return ""


def firing_summary(kind: Change, measure: Measure, pattern: Mapping[str, str], evidence: Evidence) -> str:
    subject = subject_of(pattern, evidence["names"])
    if kind == "slow":
        return f"{subject} {_slowdown('is', evidence['now'], evidence, whole=not pattern)}"
    return f"{subject} {_movement(kind, measure, evidence)}{_ends(pattern, evidence) if kind == 'surge' else ''}"


def extreme(kind: Change, pattern: Mapping[str, str], evidence: Evidence) -> str:
    """What an incident came to, over the whole of it."""
    if kind == "slow":
        return _slowdown("was", evidence["height"]["level"], evidence, whole=not pattern)
    timeline = evidence["timeline"]
    reached = level_text(timeline["measure"], evidence["peak"]["value"])
    if "usual" in timeline:
        reached += f" (usually {level_text(timeline['measure'], timeline['usual']).removesuffix(' flows a second')})"
    return f"fell to {reached}" if kind == "drop" else f"peaked at {reached}{_ends(pattern, evidence)}"


def resolved_summary(
    kind: Change, pattern: Mapping[str, str], evidence: Evidence, seconds: float, accepted: bool
) -> str:
    subject, lasted = subject_of(pattern, evidence["names"]), duration(seconds)
    whole = f". It {extreme(kind, pattern, evidence)}" if "height" in evidence else ""  # 0.1 kept no height
    if accepted:
        return f"{subject}: its {_NOUNS[kind]} has lasted {lasted} and is now taken as normal{whole}"
    return f"{subject} is back to normal, {lasted} after its {_NOUNS[kind]} began{whole}"


def mine_command(own: Filter, config: Config, measure: Measure, period: tuple[int, int] | None) -> str:
    source = [os.path.abspath(path) if path != "-" else path for path in config.paths]
    if config.state_dir and config.history and config.history.in_commands:
        source = ["--state-dir", os.path.abspath(config.state_dir)]
    words = ["flowminer", "mine", *source]
    if config.file:
        words += ["--config", os.path.abspath(config.file)]
    groups = product(config.where.group_texts if config.where else [""], own.group_texts)
    if where := " or ".join(" ".join(pair).strip() for pair in groups):
        words += ["--where", where]
    if measure != "flows":
        words += ["--weight", measure]
    if period:
        words += ["--since", time_text(period[0]), "--until", time_text(period[1])]
    return shlex.join(words)
