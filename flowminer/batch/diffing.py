"""`diff`: the detector, with one input as its past and another as its present."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from flowminer.alerts import contents, wording
from flowminer.alerts.capture import tcpdump_filter
from flowminer.alerts.evidence import level
from flowminer.alerts.incidents import settings_of
from flowminer.alerts.model import Evidence, Rtt
from flowminer.batch.changes import Change, Changes
from flowminer.batch.datasets import Dataset
from flowminer.config import Config
from flowminer.detect.assessment import Suspect
from flowminer.detect.comparison import Comparison
from flowminer.detect.two_panes import changes_between
from flowminer.errors import InputError
from flowminer.schema.columns import hashes, join, rtts
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.schema.names import Names
from flowminer.schema.patterns import as_pattern
from flowminer.windows.copies import counted_once
from flowminer.windows.panes import Pane

_SAMPLE_ROWS = 200_000


def pane_of(flows: Flows, cap: int = _SAMPLE_ROWS) -> Pane:
    """Each batch starts its draws at a place of its own, whatever the order in which batches are merged."""
    first = int(hashes(flows.take(slice(8))).sum() >> 16)
    return Pane.merged([Pane.of(replace(flows, time=None), first=first)], cap)


def _matches(flows: Flows, filters: Sequence[Filter]) -> list[int]:
    return [counted_once(selector.select(flows)).total("flows") for selector in filters]


def _added(parts: Sequence[list[int]]) -> list[int]:
    return [sum(counts) for counts in zip(*parts, strict=True)]


def counts_of(dataset: Dataset, patterns: Sequence[Mapping[str, str]]) -> list[int]:
    """The flows of each, in one more pass. Of the history, a connection counts once."""
    filters = [Filter.of(pattern) for pattern in patterns]
    return dataset.fold(partial(_matches, filters=filters), _added) or [0] * len(patterns)


def compare(before: Dataset, after: Dataset, config: Config, top: int | None = None) -> Changes:
    panes = [dataset.fold(pane_of, partial(Pane.merged, cap=_SAMPLE_ROWS)) for dataset in (before, after)]
    for name, pane in zip(("BEFORE", "AFTER"), panes, strict=True):
        if not pane.total("flows"):
            raise InputError(f"{name} has no flows to compare")
    comparison, found = changes_between(panes[0], panes[1], settings_of(config), top)
    patterns = [{}, *(as_pattern(suspect.items) for suspect in found)]
    totals, *counts = zip(counts_of(before, patterns), counts_of(after, patterns), strict=True)
    sides, unit = [pane.flows() for pane in panes], after.account.rtt_unit
    changes = [_change(*pair, totals, sides, comparison, unit, config) for pair in zip(found, counts, strict=True)]
    return Changes(changes, totals[0], totals[1], (before.account, after.account))


def _change(
    suspect: Suspect,
    counts: Sequence[int],
    totals: Sequence[int],
    sides: Sequence[Flows],
    comparison: Comparison,
    unit: str | None,
    config: Config,
) -> Change:
    pattern = as_pattern(suspect.items)
    was, now = (join([Filter.of(pattern).select(side)]) for side in sides)
    shares = [count / total for count, total in zip(counts, totals, strict=True)]
    usual, current = (level(comparison, suspect, steps) for steps in (comparison.usual, comparison.present))
    usual["share"], current["share"] = map(contents.rounded, shares)
    evidence = Evidence(
        now=current,
        usual=usual,
        rtt=Rtt(unit=unit, now=contents.percentiles(rtts(now)), usual=contents.percentiles(rtts(was))),
        tcpdump=tcpdump_filter(Filter.of(pattern)),
    )
    encoding = replace(config.encoding, weight=suspect.measure)
    evidence |= contents.look_into(was if suspect.kind == "drop" else now, pattern, encoding)
    evidence["names"] = contents.names_in(pattern, evidence, Names(config.names))
    summary = wording.firing_summary(suspect.kind, suspect.measure, pattern, evidence)
    return Change(suspect.kind, pattern, counts[1], shares[1], counts[0], shares[0], summary, evidence, suspect.measure)
