"""How patterns are written."""

from collections.abc import Mapping

# Who, then what, then where and how fast.
FIELD_ORDER = ("srcIP", "dstIP", "srcPort", "dstPort", "proto", "erspanip", "rtt")


def ordered(pattern: Mapping[str, str]) -> dict[str, str]:
    return {field: pattern[field] for field in FIELD_ORDER if field in pattern}


def pattern_text(pattern: Mapping[str, str]) -> str:
    return " ".join(f"{field}={value}" for field, value in pattern.items())


def percent(share: float) -> str:
    """Two digits are enough in a sentence, but a share near an end must not round to it."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.0%}" if share >= 0.0995 or share == 0 else f"{share:.1%}"
