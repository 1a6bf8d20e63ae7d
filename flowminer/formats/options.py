"""What a user can say about how files are read, and what a caller needs of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from flowminer.schema.fields import DEFAULT, KNOWN, Field
from flowminer.schema.flows import MEASURES, Measure

RttUnit = Literal["s", "ms", "us", "ns"]
DateOrder = Literal["day-first", "month-first"]
ROLES = (*(known.name for known in KNOWN), "time", "duration", *MEASURES, "sampling_rate")


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str | int] = field(default_factory=dict)  # for a role, a column's name or position from 1
    timezone: str = "UTC"  # of times that name no zone
    date_order: DateOrder | None = None
    rtt_unit: RttUnit | None = None  # of an rtt column whose name and dialect give none
    weight: Measure = "flows"  # a file must have it, and a row with a bad one is rejected
    sampling: int | Mapping[str, int] = 1  # for rows that state no rate: of all exporters, or by address
    fields: tuple[Field, ...] = DEFAULT  # to be read
    times: bool = True  # whether the caller needs `Flows.time`
    all_numbers: bool = False  # whether it needs all of `Flows.numbers`, and not just the weight
    chosen: tuple[Field, ...] = ()  # known fields beyond the default that the user asked for by name

    @cached_property
    def named_columns(self) -> tuple[Field, ...]:
        """The fields that no dialect knows, which are found by their own names."""
        return tuple(each for each in self.fields if each not in KNOWN)
