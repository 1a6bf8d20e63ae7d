"""Chooses one packet where a row has several, as tshark's has for a tunnel or an ICMP error.

A cell then lists a value for each layer, the outermost first. The packet is the innermost, except that an ICMP error
is itself the packet and not the one that it quotes.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.cells import Cells
from flowminer.formats.kernels.cells import items_of_lists
from flowminer.formats.kernels.machine import Status
from flowminer.formats.plan import Plan
from flowminer.schema.fields import KNOWN, RTT

# tshark's names for the source, destination and protocol of each IP version.
_VERSIONS = (("ipsrc", "ipdst", "ipproto"), ("ipv6src", "ipv6dst", "ipv6nxt"))
# Where a row has both versions, nothing says which is inside, except what each carries: a tunnel, UDP that may be
# one, anything else, or ICMP.
_ABSENT, _TUNNEL, _UDP, _OTHER, _ICMP = range(5)
_RANKS = {"4": _TUNNEL, "41": _TUNNEL, "43": _TUNNEL, "47": _TUNNEL, "17": _UDP, "1": _ICMP, "58": _ICMP}


def one_packet(cells: Mapping[int, Cells], status: Status, plan: Plan) -> dict[int, Cells]:
    """The cells, with one value in each of those that are a known field's."""
    versions = [[plan.positions.get(name, -1) for name in names] for names in _VERSIONS]
    (rank4, later4), (rank6, later6) = (_last_packet(cells, status, *columns) for columns in versions)
    is_v6, innermost = rank6 >= rank4, np.zeros(len(status), np.int64)
    choices = dict.fromkeys(versions[0], (status | is_v6, later4)) | dict.fromkeys(
        versions[1], (status | ~is_v6, later6)
    )
    listed = {
        column for field, found in plan.fields.items() if field in KNOWN and field != RTT for column in found.columns
    }
    chosen = dict(cells)
    for column in listed & cells.keys():
        written, (skip, later) = cells[column].written(), choices.get(column, (status, innermost))
        chosen[column] = replace(written, spans=items_of_lists(written.text, written.spans, skip, later))
    return chosen


def _last_packet(
    cells: Mapping[int, Cells], status: Status, source: int, destination: int, protocol: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For one IP version: the rank of each row's packet, and how many layers it quotes."""
    present = np.zeros(len(status), np.bool_)
    for column in cells.keys() & {source, destination, protocol}:
        present |= ~cells[column].missing(status)
    codes, lists = np.full(len(status), -1, np.int32), []
    if protocol in cells:
        lists = cells[protocol].distinct(status, codes).written().strings()
    ranks, later = np.array([*map(_judged, lists), (_OTHER, 0)])[codes].T
    return np.where(present, ranks, _ABSENT), np.ascontiguousarray(later)


def _judged(protocols: str) -> tuple[int, int]:
    ranks = [_RANKS.get(number, _OTHER) for number in protocols.split(",")]
    return (_ICMP, len(ranks) - 1 - ranks.index(_ICMP)) if _ICMP in ranks else (ranks[-1], 0)
