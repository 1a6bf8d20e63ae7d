"""Association rules: each way to split a frequent set into an antecedent and a consequent."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from flowminer.mining import limits, lookup
from flowminer.mining.kernel import Array
from flowminer.mining.transactions import Hierarchy, Int32s, Int64s, Itemsets

Floats = NDArray[np.float64]

_ROUNDING = 1e-12  # Far more than the relative error of a lift computed in floats.
_ADVICE = "raise --min-support or --min-confidence, or set a low --max-length"


@dataclass(frozen=True, eq=False)
class Rules:
    """Rule r says: rows with the set `antecedents[r]` of `frequent` also have its set `consequents[r]`."""

    frequent: Itemsets
    total: int
    antecedents: Int32s
    consequents: Int32s
    counts: Int64s  # The weight of the rows that have both.

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def support(self) -> Floats:
        return self.counts / float(self.total)

    @property
    def confidence(self) -> Floats:
        return self.counts / self.frequent.counts[self.antecedents].astype(np.float64)

    @property
    def lift(self) -> Floats:
        return self.counts * float(self.total) / self._product_of_sides()

    @property
    def leverage(self) -> Floats:
        return (self.counts * float(self.total) - self._product_of_sides()) / float(self.total) ** 2

    @property
    def conviction(self) -> Floats:
        """Infinite for a rule that never fails."""
        before, after = self.frequent.counts[self.antecedents], self.frequent.counts[self.consequents]
        failures = before - self.counts
        expected = before.astype(np.float64) * (self.total - after)
        conviction = np.full(len(self), np.inf)
        np.divide(expected, failures * float(self.total), out=conviction, where=failures > 0)
        return conviction

    def _product_of_sides(self) -> Floats:
        return self.frequent.counts[self.antecedents].astype(np.float64) * self.frequent.counts[self.consequents]


def rules(
    frequent: Itemsets,
    total: int,
    min_confidence: Fraction,
    min_lift: Fraction,
    hierarchy: Hierarchy | None = None,
    wanted: NDArray[np.bool_] | None = None,
) -> Rules:
    """Every rule that meets both thresholds exactly. `frequent` is all frequent sets of rows that weigh `total`.

    Items under one root of the hierarchy are one field, and a field is never on both sides. `wanted` marks the sets
    that may be consequents.
    """
    total = int(total)
    min_lift = min(min_lift, Fraction(total + 1))  # No lift is above the total, and a float holds that.
    index = lookup.indexed(frequent)
    fields = np.arange(len(index.keys), dtype=np.int32) if hierarchy is None else hierarchy.roots
    lengths = frequent.lengths
    found = np.empty((int(min(np.exp2(np.minimum(lengths, 60)).sum(), limits.MAX_RULES + 1)), 3), np.int32)
    rough_lift = float(min_lift) * (1 - _ROUNDING) / max(total, 1)
    moved = np.empty(lengths.max(initial=0), np.int64)
    ceilings = _antecedent_ceilings(frequent.counts, min_confidence, total)
    movable = np.full(len(index.keys), wanted is None)
    if wanted is None:
        wanted = np.ones(len(frequent), np.bool_)
    else:
        movable[frequent.where(wanted).items] = True
    size, tried = lookup.split(
        index, fields, ceilings, rough_lift, movable, wanted, limits.MAX_RULES_TRIED, moved, found
    )
    if size == lookup.MISSING:
        raise ValueError("rules need all frequent sets, but a subset of one is missing")
    if size > limits.MAX_RULES:
        raise limits.TooManyPatterns(f"the answer passes the limit of {limits.MAX_RULES:,} rules", _ADVICE)
    if tried > limits.MAX_RULES_TRIED:
        raise limits.TooManyPatterns(f"the search passes the limit of {limits.MAX_RULES_TRIED:,} rules tried", _ADVICE)

    antecedents, consequents, unions = found[:size].T
    rough = Rules(frequent, total, antecedents, consequents, frequent.counts[unions])
    keep = _meets_lift(rough, min_lift)
    return Rules(frequent, total, antecedents[keep], consequents[keep], rough.counts[keep])


def _exact(values: Int64s, largest_product: int) -> Array:
    """The values in a type whose products cannot overflow: Python's integers, where 64 bits are too few."""
    return values if largest_product < 2**63 else values.astype(object)


def _antecedent_ceilings(counts: Int64s, min_confidence: Fraction, total: int) -> Int64s:
    """For each set, the largest count of an antecedent that leaves its rules confident enough."""
    if min_confidence <= 0:
        return np.full(len(counts), total, np.int64)
    numerator, denominator = min_confidence.as_integer_ratio()
    ceilings = _exact(counts, max(total, 1) * max(numerator, denominator)) * denominator // numerator
    return np.asarray(np.minimum(ceilings, total), np.int64)


def _meets_lift(rough: Rules, min_lift: Fraction) -> NDArray[np.bool_]:
    """Floats have settled all but the rules whose lift is within rounding of the threshold."""
    keep = np.ones(len(rough), np.bool_)
    if min_lift > 0 and len(rough):
        close = np.flatnonzero(rough.lift <= float(min_lift) * (1 + _ROUNDING))
        numerator, denominator = min_lift.as_integer_ratio()
        largest = rough.total**2 * max(numerator, denominator)
        both = _exact(rough.counts[close], largest)
        before = _exact(rough.frequent.counts[rough.antecedents[close]], largest)
        after = _exact(rough.frequent.counts[rough.consequents[close]], largest)
        keep[close] = both * (rough.total * denominator) >= before * after * numerator
    return keep
