"""An incident in words, and as commands to paste."""

import os
import shlex
from collections.abc import Mapping

import numpy as np

from flowminer.alerts.judge.rules import Change
from flowminer.alerts.model import Evidence
from flowminer.config import Config
from flowminer.schema.patterns import pattern_text, percent
from flowminer.schema.registry import WORD, protocols
from flowminer.windows.window import time_text

_NOUNS: dict[Change, str] = {"surge": "surge", "slow": "slowdown", "drop": "drop"}
_PCAP_PROTOCOLS = {"tcp": "tcp", "udp": "udp", "sctp": "sctp", "icmp": "icmp", "ipv6-icmp": "icmp6", "arp": "arp"}


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _subject(pattern: Mapping[str, str], evidence: Evidence) -> str:
    names = evidence["names"]
    named = {field: f"{value} ({names[value]})" if value in names else value for field, value in pattern.items()}
    return pattern_text(named) or "All traffic"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _slowdown(evidence: Evidence, whole: bool) -> str:
    now, usual, rtt = evidence["now"], evidence["usual"], evidence["rtt"]
    # The medians are of all the pattern's flows, so a change in its mix of near and far servers can hide the slowdown.
    if now["slow_share"] < 0.5 or not rtt["now"] or not rtt["usual"] or rtt["now"]["p50"] <= 1.1 * rtt["usual"]["p50"]:
        return f"is slow in {percent(now['slow_share'])} of its flows (usually {percent(usual['slow_share'])})"
    unit = f" {rtt['unit']}" if rtt["unit"] else ""
    median, usual_median = (f"{_number(figures['p50'])}{unit}" for figures in (rtt["now"], rtt["usual"]))
    extent = "" if whole else f", on {percent(now['share'])} of flows"
    return f"slowed to a median rtt of {median} (usually {usual_median}){extent}"


def _movement(kind: Change, evidence: Evidence) -> str:
    """By share, unless a larger incident has moved all shares the other way."""
    now, usual = evidence["now"], evidence["usual"]
    verb, sign = ("surged", 1) if kind == "surge" else ("dropped", -1)
    share, usual_share = percent(now["share"]), percent(usual["share"])
    if sign * (now["share"] - usual["share"]) > 0 and share != usual_share:
        return f"{verb} to {share} of flows (usually {usual_share})"
    if now["rate"] is not None and usual["rate"] is not None and sign * (now["rate"] - usual["rate"]) > 0:
        return f"{verb} to {_number(now['rate'])} flows a second (usually {_number(usual['rate'])})"
    return f"{verb} against the traffic outside other changes, and is {share} of flows"


def firing_summary(kind: Change, pattern: Mapping[str, str], evidence: Evidence) -> str:
    subject = _subject(pattern, evidence)
    if kind == "slow":
        return f"{subject} {_slowdown(evidence, whole=not pattern)}"
    sentence = f"{subject} {_movement(kind, evidence)}"
    if kind == "surge":
        for field, word, many in (("srcIP", "from", "sources"), ("dstIP", "to", "destinations")):
            if (others := evidence["fields"].get(field)) and field not in pattern:
                if (top := others["top"][0])["share"] > 0.5:
                    return f"{sentence}, mostly {word} {top['value']}"
                if others["distinct"] > 1:
                    return f"{sentence}, {word} {others['distinct']:,} {many}"
    if "stale_series" in evidence:
        return f"{sentence}, because the files of {evidence['stale_series']} stopped"
    return sentence


def resolved_summary(
    kind: Change, pattern: Mapping[str, str], evidence: Evidence, seconds: float, accepted: bool
) -> str:
    subject, lasted = _subject(pattern, evidence), duration_text(seconds)
    if accepted:
        return f"{subject}: its {_NOUNS[kind]} has lasted {lasted} and is now taken as normal"
    return f"{subject} is back to normal, {lasted} after its {_NOUNS[kind]} began"


def _pcap_address(end: str, value: str) -> str:
    if value.count(":") == 5 and len(value) == 17 and "::" not in value:
        return f"ether {end} {value}"
    return f"{end} {'net' if '/' in value else 'host'} {value}"


def _pcap_protocol(name: str) -> str | None:
    if name in _PCAP_PROTOCOLS:
        return _PCAP_PROTOCOLS[name]
    numbers = np.arange(256).astype(WORD)
    (found,) = np.nonzero(protocols().get(numbers, numbers) == name.encode())
    return f"proto {found[0]}" if len(found) else None


def tcpdump_filter(pattern: Mapping[str, str]) -> str:
    """In pcap-filter syntax, for the mirrored traffic. The probe is where to capture, so it is no part of it."""
    terms = []
    for field, value in pattern.items():
        end = field[:3]
        if field in ("srcIP", "dstIP"):
            terms.append(_pcap_address(end, value))
        elif field.endswith("Port") and pattern.get("proto", "tcp") in ("tcp", "udp", "sctp"):
            terms.append(f"{end} port {value}")
        elif field == "proto" and (protocol := _pcap_protocol(value)):
            terms.append(protocol)
    if not terms and "erspanip" in pattern:
        return _pcap_address("src", pattern["erspanip"])  # the packets in which it mirrors or exports
    return " and ".join(terms) or "ip or ip6"


def mine_command(pattern: Mapping[str, str], config: Config, period: tuple[int, int] | None) -> str:
    words = ["flowminer", "mine", *(os.path.abspath(path) if path != "-" else path for path in config.paths)]
    if config.file:
        words += ["--config", os.path.abspath(config.file)]
    if where := " ".join(filter(None, (config.where.text if config.where else "", pattern_text(pattern)))):
        words += ["--where", where]
    if period:
        words += ["--since", time_text(period[0]), "--until", time_text(period[1])]
    return shlex.join(words)
