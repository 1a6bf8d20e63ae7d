"""`diff`: the judge of incidents, with one input as its baseline and another as its present."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from flowminer.alerts.judge import contents, wording
from flowminer.alerts.judge.baseline import Baseline
from flowminer.alerts.judge.inquiry import Effort, Finding, inquire
from flowminer.alerts.judge.reference import Reference
from flowminer.alerts.judge.rules import MARGINS, Horizon
from flowminer.alerts.judge.rules import Change as Kind
from flowminer.alerts.judge.scene import Scene
from flowminer.alerts.judge.steps import Steps
from flowminer.alerts.model import Evidence, Level, Rtt
from flowminer.batch.datasets import Dataset
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.projection.projection import as_pattern
from flowminer.schema.columns import join, lowest_hashes, rtts
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Flows
from flowminer.schema.names import Names
from flowminer.schema.patterns import pattern_text

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_ROWS = 100_000
_EFFORT = Effort(rows=30_000, rounds=20)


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


class Changes(Sequence[Change]):
    """Surges, then slowdowns, then drops, the largest of each first."""

    def __init__(
        self, changes: Sequence[Change], flows_before: int, flows_after: int, accounts: Sequence[Account]
    ) -> None:
        self.rejected = dict(sum((account.rejected for account in accounts), Counter[str]()))
        """Lines that were skipped, by reason."""
        self.refused = {name: message for account in accounts for name, message in account.refused.items()}
        """Files that could not be read, or not to their end, with the message."""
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


@dataclass(frozen=True)
class _Sample:
    """Distinct rows of the lowest hashes, each weighed by its copies: the same however the input is cut."""

    flows: Flows
    rows: int

    @staticmethod
    def of(flows: Flows) -> _Sample:
        return _Sample(lowest_hashes(replace(flows, time=None, weight=None), _SAMPLE_ROWS), len(flows))

    @staticmethod
    def merged(parts: Sequence[_Sample]) -> _Sample:
        return _Sample(lowest_hashes(join([part.flows for part in parts]), _SAMPLE_ROWS), sum(p.rows for p in parts))

    def unfolded(self) -> Flows:
        copies = np.ones(0, np.int64) if self.flows.weight is None else self.flows.weight
        total = int(copies.sum())
        wanted = min(total, _SAMPLE_ROWS)
        rows = np.searchsorted(np.cumsum(copies), (np.arange(wanted) + 0.5) * (total / max(wanted, 1)))
        return replace(self.flows.take(rows), weight=None)


def _matches(flows: Flows, filters: Sequence[Filter]) -> list[int]:
    return [int(np.count_nonzero(selector.mask(flows))) for selector in filters]


def _added(parts: Sequence[list[int]]) -> list[int]:
    return [sum(counts) for counts in zip(*parts, strict=True)]


def compare(before: Dataset, after: Dataset, config: Config) -> Changes:
    samples = [dataset.fold(_Sample.of, _Sample.merged) for dataset in (before, after)]
    for name, taken in zip(("BEFORE", "AFTER"), samples, strict=True):
        if not taken.rows:
            raise InputError(f"{name} has no flows to compare")
    rows = [taken.unfolded() for taken in samples]
    baseline = Baseline()
    baseline.recent, baseline.present = (
        [Steps.of(rows[side], baseline.table, side + 1, side + 1, 1, samples[side].rows)] for side in (0, 1)
    )
    scene = Scene(baseline, Reference(baseline, ()), step=1, lump=1, has_rates=False)
    found = list(inquire(scene, Horizon(1, 1, 0, 0), MARGINS[config.sensitivity], config.encoding, (), _EFFORT))
    changes = []
    if found:
        count = partial(_matches, filters=[Filter.of(as_pattern(finding.items)) for finding in found])
        counts = zip(before.fold(count, _added), after.fold(count, _added), strict=True)
        totals, unit = [taken.rows for taken in samples], after.account.rtt_unit
        changes = [_change(*pair, totals, rows, unit, config) for pair in zip(found, counts, strict=True)]
    return Changes(changes, samples[0].rows, samples[1].rows, (before.account, after.account))


def _change(
    finding: Finding,
    counts: Sequence[int],
    totals: Sequence[int],
    rows: Sequence[Flows],
    unit: str | None,
    config: Config,
) -> Change:
    pattern = as_pattern(finding.items)
    was, now = (join([Filter.of(pattern).select(side)]) for side in rows)
    shares = [count / total for count, total in zip(counts, totals, strict=True)]
    usual, current = (Level(share=contents.rounded(share), rate=None) for share in shares)
    if finding.kind == "slow":
        usual["slow_share"] = contents.rounded(finding.verdict.usual.share)
        current["slow_share"] = contents.rounded(finding.verdict.now.share)
    evidence = Evidence(
        now=current,
        usual=usual,
        rtt=Rtt(unit=unit, now=contents.percentiles(rtts(now)), usual=contents.percentiles(rtts(was))),
        tcpdump=wording.tcpdump_filter(pattern),
    )
    evidence |= contents.look_into(was if finding.kind == "drop" else now, pattern, config.encoding)
    evidence["names"] = contents.names_in(pattern, evidence, Names(config.names))
    summary = wording.firing_summary(finding.kind, pattern, evidence)
    return Change(finding.kind, pattern, counts[1], shares[1], counts[0], shares[0], summary, evidence)
