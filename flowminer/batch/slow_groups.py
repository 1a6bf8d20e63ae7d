"""What `slow` finds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from flowminer.schema.patterns import pattern_text

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class SlowGroup:
    pattern: dict[str, str]
    count: int  # its flows, with an rtt or without
    support: float
    summary: str
    percentile: int  # 50, or 95 if only a part of its flows is slow
    rtt: float  # at that percentile, in the input's unit
    factor: float  # how many times that of its peers


@dataclass(frozen=True, repr=False)
class SlowGroups(Sequence[SlowGroup]):
    """Worst first: by the time that their slow flows lose."""

    groups: Sequence[SlowGroup]
    total: int  # flows
    measured: int  # those with an rtt
    nearest: SlowGroup | None  # if none is slow: one that is slower than its peers, but no more than they differ
    is_cut_short: bool  # there may be more
    estimated: bool  # the counts rest on a thinned part of the daemon's history
    rejected: dict[str, int]  # lines that were skipped, by reason
    refused: dict[str, str]  # files that could not be read, or not to their end, with the message

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        return self.groups[index]

    def __repr__(self) -> str:
        return f"<{len(self)} slow groups in {self.total:,} flows>"

    def to_polars(self) -> pl.DataFrame:
        import polars as pl

        schema = {"pattern": str, "count": int, "support": float, "summary": str}
        schema |= {"percentile": int, "rtt": float, "factor": float}
        return pl.DataFrame([asdict(group) | {"pattern": pattern_text(group.pattern)} for group in self], schema)
