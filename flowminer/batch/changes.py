"""What `diff` returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from flowminer.alerts.model import Evidence
from flowminer.detect.model import Change as Kind
from flowminer.engine.intake import Account
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import pattern_text

if TYPE_CHECKING:
    import polars as pl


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
