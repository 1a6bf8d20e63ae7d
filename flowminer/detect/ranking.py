"""The strongest changes between two inputs, whether or not they would page.

With no threshold to meet, a pattern's strength is how far the change is concentrated in it: the log-likelihood ratio
that the excess falls inside it as often as it does, and not evenly on all flows. To compare kinds, it is taken for each
flow, or for each slow one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowminer.detect.assessment import Suspect
from flowminer.detect.candidates import Candidates
from flowminer.detect.comparison import Comparison
from flowminer.detect.findings import Settings, explaining
from flowminer.detect.model import CHANGES, SLOW_GRADES, Change
from flowminer.detect.naming import is_narrow, most_specific
from flowminer.detect.sample import Rows, Sample
from flowminer.records import Floats
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Items

_LEAST_SHARE, _LEAST_ROWS = 0.02, 3  # of the rows that are mined, for a candidate
_LEAST_DEVIATIONS = 2.0  # by which a pattern must differ from before


def strongest(comparison: Comparison, settings: Settings, top: int) -> list[Suspect]:
    """In order. The flows of each are set aside before the next of its kind is sought."""
    found: list[tuple[float, Suspect]] = []
    for kind in CHANGES:
        rest, weakest = comparison, np.inf
        for _ in range(top):
            measures: Sequence[Measure] = ["flows"] if kind == "slow" else comparison.sample.measures
            options = [_best(rest, settings, kind, measure) for measure in measures]
            strength, suspect = max(options, key=lambda option: option[0])
            if strength <= 0:
                break
            weakest = min(weakest, strength)  # a later one is measured against fewer flows, so may seem stronger
            found.append((weakest, suspect))
            if (without := explaining(rest, replace(suspect, grade=len(SLOW_GRADES)))) is rest:
                break
            rest = without
    return [suspect for _, suspect in sorted(found, key=lambda entry: -entry[0])[:top]]


def _best(comparison: Comparison, settings: Settings, kind: Change, measure: Measure) -> tuple[float, Suspect]:
    sample, suspect = comparison.sample, Suspect(kind, measure, (), grade=int(kind == "slow"))
    lines = sample.lines_of(settings.encoding)
    now, before = (sample.rows_in(steps) for steps in (comparison.present, np.flatnonzero(comparison.usual)))
    now, before = now[comparison.kept(now)], before[comparison.kept(before)]
    if kind == "drop":
        now, before = before, now
    weights = sample[measure]
    if not (weights[now].sum() and weights[before].sum()):
        return 0.0, suspect
    # Volume is counted in flows of the mean size, so that strengths can be compared.
    weights = weights * sample["flows"][now].sum() / weights[now].sum()

    def mined(rows: Rows) -> Candidates:
        least = max(_LEAST_ROWS, _LEAST_SHARE * float(weights[rows].sum()))
        return Candidates(sample, lines, rows, weights[rows], least, np.zeros(0, np.intp))

    if kind == "slow":
        (judged, slow), (was_judged, was_slow) = comparison.grades(now, 1), comparison.grades(before, 1)
        if not (slow.any() and was_judged.any()):
            return 0.0, suspect
        candidates = mined(now[slow])
        exposure, hits, trials = (
            candidates.count(rows, weights[rows]) for rows in (now[judged], before[was_slow], before[was_judged])
        )
        prior = (trials[-1] + 2) / (hits[-1] + 1)  # flows with the usual share of all, of which one is slow
        expected = exposure * (hits + 1) / (trials + prior)
        expected_outside = (exposure[-1] - exposure) * (hits[-1] - hits + 1) / (trials[-1] - trials + prior)
    else:
        candidates = mined(now)
        exposure = candidates.count(before, weights[before]) + 0.5
        expected = exposure * candidates.counts[-1] / exposure[-1]
        expected_outside = np.full(len(expected), np.inf)
    seen = candidates.counts
    strengths = _concentration(seen - expected, seen[-1] - seen - expected_outside, exposure / exposure[-1])
    strengths[seen - expected < _LEAST_DEVIATIONS * np.sqrt(seen)] = 0
    is_nowhere = strengths.max() < _LEAST_DEVIATIONS**2 * np.log(len(seen) + 1)
    if kind == "slow" and is_nowhere and seen[-1] - expected[-1] > _LEAST_DEVIATIONS * seen[-1] ** 0.5:
        return float(1 - expected[-1] / seen[-1]), suspect  # it is everywhere alike
    best = int(np.argmax(strengths))
    named = _widened(candidates, best, strengths, expected, settings.sensitivity(kind, None).factor)
    items = shortest(sample, most_specific(candidates.items(named)), now)
    return float(strengths[best] / seen[-1]), replace(suspect, items=items)


def _widened(candidates: Candidates, best: int, strengths: Floats, expected: Floats, factor: float) -> int:
    """A change is often worst in one part of a pattern. If the rest has clearly changed too, the whole is named."""
    while True:
        more, more_expected = candidates.counts - candidates.counts[best], expected - expected[best]
        has_changed = (more > 0) & (more - _LEAST_DEVIATIONS * np.sqrt(np.abs(more)) >= factor * np.abs(more_expected))
        items = set(candidates.items(best))
        wider = [n for n in np.flatnonzero(has_changed[:-1]).tolist() if set(candidates.items(n)) < items]
        if not wider:
            return best
        best = max(wider, key=lambda n: strengths[n])


def _concentration(inside: Floats, outside: Floats, part: Floats) -> Floats:
    """`inside` and `outside` are the excess, and `part` is the pattern's part of all flows."""
    inside, outside, part = np.maximum(inside, 1e-9), np.maximum(outside, 1e-9), np.clip(part, 1e-12, 1 - 1e-12)
    excess = inside + outside
    ratio = inside * np.log(inside / (excess * part)) + outside * np.log(outside / (excess * (1 - part)))
    return np.where(inside > excess * part, ratio, 0.0)


def shortest(sample: Sample, items: Items, rows: Rows) -> Items:
    """Without the items that exclude none of these rows, hosts aside."""
    count = sample.mask(items, rows).sum()
    for item in items:
        rest = tuple(other for other in items if other != item)
        if not is_narrow(item) and sample.mask(rest, rows).sum() == count:
            items = rest
    return items
