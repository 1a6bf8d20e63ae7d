"""What a user can say about how files are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Weight = Literal["flows", "bytes", "packets"]
RttUnit = Literal["s", "ms", "us", "ns"]
DateOrder = Literal["day-first", "month-first"]
Role = Literal[
    "srcIP", "srcPort", "dstIP", "dstPort", "proto", "rtt", "erspanip", "time", "duration", "bytes", "packets"
]


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[Role, str | int] = field(default_factory=dict)  # a column's name, or its position from 1
    timezone: str = "UTC"  # of times that name no zone
    date_order: DateOrder | None = None
    rtt_unit: RttUnit | None = None  # of an rtt column whose name and dialect give none
    weight: Weight = "flows"
    times: bool = True  # whether the caller needs `Flows.time`
