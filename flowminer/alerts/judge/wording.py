"""An incident in words, and as commands to paste."""

import os
import shlex
from collections.abc import Mapping

from flowminer.alerts.judge.rules import Change
from flowminer.alerts.model import Evidence
from flowminer.config import Config
from flowminer.items.names import ADDRESS_FIELDS
from flowminer.items.text import pattern_text, percent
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


def _medians(evidence: Evidence) -> list[str]:
    rtt = evidence["rtt"]
    unit = f" {rtt['unit']}" if rtt["unit"] else ""
    return [f"{_number(figures['p50'])}{unit}" if figures else "unknown" for figures in (rtt["now"], rtt["usual"])]


def firing_summary(kind: Change, pattern: Mapping[str, str], evidence: Evidence) -> str:
    subject, now, usual = _subject(pattern, evidence), evidence["now"], evidence["usual"]
    if kind == "slow":
        median, usual_median = _medians(evidence)
        if now["slow_share"] < 0.5:  # the median has not moved
            slow = f"{percent(now['slow_share'])} of its flows (usually {percent(usual['slow_share'])})"
            return f"{subject} is slow in {slow}"
        extent = f", on {percent(now['share'])} of flows" if pattern else ""
        return f"{subject} slowed to a median rtt of {median} (usually {usual_median}){extent}"
    verb = "surged" if kind == "surge" else "dropped"
    sentence = f"{subject} {verb} to {percent(now['share'])} of flows (usually {percent(usual['share'])})"
    if kind == "surge":
        for field, word, many in (("srcIP", "from", "sources"), ("dstIP", "to", "destinations")):
            if (others := evidence["fields"].get(field)) and field not in pattern:
                top = others["top"][0]
                most = (
                    f"mostly {word} {top['value']}" if top["share"] > 0.5 else f"{word} {others['distinct']:,} {many}"
                )
                return f"{sentence}, {most}"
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


def tcpdump_filter(pattern: Mapping[str, str]) -> str:
    """In pcap-filter syntax, for the mirrored traffic. The probe is where to capture, so it is no part of it."""
    terms = []
    for field, value in pattern.items():
        end = field[:3]
        if field in ADDRESS_FIELDS and end in ("src", "dst"):
            is_mac = value.count(":") == 5 and len(value) == 17 and "::" not in value
            terms.append(f"ether {end} {value}" if is_mac else f"{end} {'net' if '/' in value else 'host'} {value}")
        elif field.endswith("Port") and pattern.get("proto", "tcp") in ("tcp", "udp", "sctp"):
            terms.append(f"{end} port {value}")
        elif field == "proto" and value in _PCAP_PROTOCOLS:
            terms.append(_PCAP_PROTOCOLS[value])
    if not terms and "erspanip" in pattern:
        return f"src host {pattern['erspanip']}"  # the packets in which it mirrors or exports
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
