"""`diff`: the detector, with one input as its past and another as its present."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from flowminer.alerts import contents, wording
from flowminer.alerts.capture import tcpdump_filter
from flowminer.alerts.evidence import level
from flowminer.alerts.incidents import settings_of
from flowminer.alerts.model import Evidence, Rtt
from flowminer.batch.datasets import Dataset
from flowminer.config import Config
from flowminer.detect.assessment import Suspect
from flowminer.detect.comparison import Comparison
from flowminer.detect.model import Change as Kind
from flowminer.detect.two_panes import changes_between
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.schema.columns import hashes, join, rtts
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows, Measure
from flowminer.schema.names import Names
from flowminer.schema.patterns import as_pattern, pattern_text
from flowminer.windows.panes import Pane

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class Change:
    kind: Kind
    pattern: dict[str, str]
    count: int  # its flows after
    support: float
    count_before: int
    support_before: float
    summary: str
    evidence: Evidence
    measure: Measure = "flows"  # in which it shows best


class Changes(Sequence[Change]):
    """Surges, then slowdowns, then drops, the largest of each first. With `top`, the strongest first."""

    def __init__(
        self, changes: Sequence[Change], flows_before: int, flows_after: int, accounts: Sequence[Account]
    ) -> None:
        self.rejected = dict(sum((account.rejected for account in accounts), Counter[str]()))
        """Lines that were skipped, by reason."""
        self.refused = {name: message for account in accounts for name, message in account.refused.items()}
        """Files that could not be read, or not to their end, with the message."""
        self.estimated = any(account.estimated for account in accounts)
        """Whether the counts rest on a thinned part of the daemon's history."""
        self._changes, self.flows_before, self.flows_after = changes, flows_before, flows_after

    def __len__(self) -> int:
        return len(self._changes)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        return self._changes[index]

    def __iter__(self) -> Iterator[Change]:
        return iter(self._changes)

    def __repr__(self) -> str:
        return f"<{len(self)} changes between {self.flows_before:,} and {self.flows_after:,} flows>"

    def to_polars(self) -> pl.DataFrame:
        import polars as pl

        schema = {"kind": str, "pattern": str, "count": int, "support": float}
        schema |= {"count_before": int, "support_before": float, "summary": str}
        return pl.DataFrame([asdict(change) | {"pattern": pattern_text(change.pattern)} for change in self], schema)


def _pane_of(flows: Flows) -> Pane:
    """Each batch starts its draws at a place of its own, whatever the order in which batches are merged."""
    first = int(hashes(flows.take(slice(8))).sum() >> 16)
    return Pane.merged([Pane.of(replace(flows, time=None), first=first)], _SAMPLE_ROWS)


def _matches(flows: Flows, filters: Sequence[Filter]) -> list[int]:
    return [selector.select(flows).total("flows") for selector in filters]


def _added(parts: Sequence[list[int]]) -> list[int]:
    return [sum(counts) for counts in zip(*parts, strict=True)]


def compare(before: Dataset, after: Dataset, config: Config, top: int | None = None) -> Changes:
    panes = [dataset.fold(_pane_of, partial(Pane.merged, cap=_SAMPLE_ROWS)) for dataset in (before, after)]
    for name, pane in zip(("BEFORE", "AFTER"), panes, strict=True):
        if not pane.total("flows"):
            raise InputError(f"{name} has no flows to compare")
    comparison, found = changes_between(panes[0], panes[1], settings_of(config), top)
    changes, totals = [], [pane.total("flows") for pane in panes]
    if found:
        count = partial(_matches, filters=[Filter.of(as_pattern(suspect.items)) for suspect in found])
        counts = zip(before.fold(count, _added), after.fold(count, _added), strict=True)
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
        tcpdump=tcpdump_filter(pattern),
    )
    encoding = replace(config.encoding, weight=suspect.measure)
    evidence |= contents.look_into(was if suspect.kind == "drop" else now, pattern, encoding)
    evidence["names"] = contents.names_in(pattern, evidence, Names(config.names))
    summary = wording.firing_summary(suspect.kind, suspect.measure, pattern, evidence)
    return Change(suspect.kind, pattern, counts[1], shares[1], counts[0], shares[0], summary, evidence, suspect.measure)
