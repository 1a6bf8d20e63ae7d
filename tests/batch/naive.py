"""Mining by brute force on text, sharing no code with the product."""

import csv
import math
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address, ip_network
from itertools import combinations, product

FIELDS = ("srcIP", "dstIP", "srcPort", "dstPort", "proto", "erspanip", "rtt")
BOUNDS = [Decimal(digit).scaleb(power) for power in range(-4, 6) for digit in (1, 2, 5)]


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def values_of(field, text, exact):
    """All that a cell stands for."""
    if not text:
        return []
    if field == "rtt":
        rtt = Decimal(text).normalize()
        if exact or rtt == 0:
            return [f"{rtt:f}"]
        return [f"{max(b for b in BOUNDS if b <= rtt):f}-{min(b for b in BOUNDS if b > rtt):f}"]
    if field in ("srcIP", "dstIP") and not exact:
        lengths = (24, 16) if ip_address(text).version == 4 else (64, 48)
        return [text, *(str(ip_network(f"{text}/{length}", strict=False)) for length in lengths)]
    return [text]


def counted(rows, exact=False, fields=FIELDS, weight="flows", order=FIELDS):
    """Every pattern's count, and the total. A pattern is a tuple of (field, value), in the order it is written."""
    counts, total = Counter(), 0
    for row in rows:
        amount = 1 if weight == "flows" else int(row[weight] or 0)
        total += amount
        choices = [[None, *((f, v) for v in values_of(f, row.get(f), exact))] for f in order if f in fields]
        for choice in product(*choices):
            counts[tuple(filter(None, choice))] += amount
    del counts[()]
    return counts, total


def frequent(counts, total, support, max_length=None):
    least = max(1, math.ceil(Fraction(str(support)) * total))
    return {pattern: n for pattern, n in counts.items() if n >= least and len(pattern) <= (max_length or 99)}


def _wider(pattern, exact):
    """The patterns that say one step less."""
    for place, (field, value) in enumerate(pattern):
        yield pattern[:place] + pattern[place + 1 :]
        if field in ("srcIP", "dstIP") and not exact:
            holders = values_of(field, value.partition("/")[0], exact)
            for holder in holders[holders.index(value) + 1 :]:
                yield (*pattern[:place], (field, holder), *pattern[place + 1 :])


def of_kind(patterns, kind, exact=False):
    if kind == "frequent":
        return patterns
    if kind == "longest":
        longest = max(map(len, patterns), default=0)
        return {pattern: n for pattern, n in patterns.items() if len(pattern) == longest}
    pairs = ((wider, n) for pattern, n in patterns.items() for wider in _wider(pattern, exact))
    beaten = {wider for wider, n in pairs if kind == "maximal" or patterns.get(wider) == n}
    return {pattern: n for pattern, n in patterns.items() if pattern not in beaten}


def rules(patterns, total, min_confidence, min_lift):
    """Each rule's count, support, confidence, lift, leverage and conviction."""
    found = {}
    for pattern, both in patterns.items():
        for left in (part for size in range(1, len(pattern)) for part in combinations(pattern, size)):
            right = tuple(item for item in pattern if item not in left)
            support, before, after = (Fraction(n, total) for n in (both, patterns[left], patterns[right]))
            confidence = support / before
            if confidence >= Fraction(min_confidence) and confidence / after >= Fraction(min_lift):
                conviction = (1 - after) / (1 - confidence) if confidence < 1 else math.inf
                measures = support, confidence, confidence / after, support - before * after, conviction
                found[left, right] = (both, *map(float, measures))
    return found


def text(pattern):
    return " ".join(f"{field}={value}" for field, value in pattern)


def in_order(patterns):
    return sorted(patterns.items(), key=lambda entry: (-entry[1], text(entry[0])))


def listed(result):
    return [(tuple(found.pattern.items()), found.count) for found in result]
