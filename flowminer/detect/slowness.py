"""Which flows are slow: each is held to the usual rtt of its server, so a far service is not, whatever the unit."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from flowminer.detect.model import SLOW_GRADES
from flowminer.detect.sample import Rows, Sample
from flowminer.records import Floats
from flowminer.schema.fields import DST_IP, DST_PORT, SRC_IP, SRC_PORT
from flowminer.schema.patterns import Item
from flowminer.schema.times import MINUTE

LEAST_READINGS, _LEAST_OF_PAIR = 8, 50
_MOST_READINGS = 60_000
LEAST_FACTOR = 1.75  # times the median, so that a very steady path is not slow at the first wobble
# In a log-normal distribution the 90th percentile is so many times as far from the median as the upper quartile,
# which a few slow flows do not move.
_QUARTILES_TO_LIMIT = 1.9
_SERVICE_PORTS, _EPHEMERAL_PORTS = 1024, 32768
_STRANGER_EVERY = 10 * MINUTE
UNKNOWN = -1


class Limits:
    """For each peer, the rtt above which a flow is slow. The peer is the pair of hosts, or failing readings the
    server, its prefixes, or the client. In a table with no addresses it is everybody."""

    def __init__(self, sample: Sample, readings: Floats) -> None:
        """`readings` are the rtts of the sample's first rows, and NaN for those that are not usual."""
        self._sample = sample
        rows = np.flatnonzero(readings >= 0)
        rows = rows[:: 1 + len(rows) // _MOST_READINGS]
        rtt, counts = readings[rows], sample["count"][rows]
        by_rtt = np.argsort(rtt, kind="stable")
        rtt, counts = rtt[by_rtt], counts[by_rtt]
        # Where many readings are 0, the smallest other one is the step in which they are measured.
        resolution = rtt[rtt > 0].min(initial=np.inf) if len(rtt) and not rtt[0] else 0.0
        self._strangers = np.zeros(0, np.int64)
        self._tables = []
        for level, peers in enumerate(self._peers(rows[by_rtt])):
            least = LEAST_READINGS if level else _LEAST_OF_PAIR
            order = np.argsort(peers, kind="stable")
            starts = np.flatnonzero(np.diff(peers[order], prepend=-1))
            before = np.append(0, np.cumsum(counts[order]))
            sizes = np.diff(before[np.append(starts, len(order))])
            known = (sizes >= least) & (peers[order[starts]] != 0)
            starts, sizes = starts[known], sizes[known]
            middle, upper, high = (
                rtt[order[np.searchsorted(before, before[starts] + sizes * share, "right") - 1]]
                for share in (0.5, 0.75, 0.9)
            )
            middle = np.maximum(middle, resolution if np.isfinite(resolution) else 1.0)
            limits = np.maximum(
                LEAST_FACTOR * middle, np.minimum(high, middle * (upper / middle) ** _QUARTILES_TO_LIMIT)
            )
            self._tables.append((np.append(peers[order[starts]], np.iinfo(np.int64).max), np.append(limits, np.nan)))

    def grades(self, rows: Rows) -> NDArray[np.int8]:
        """Of each row: 0 if it is not slow, or UNKNOWN. Rows are to be given once, in order."""
        rtt, limits = self._sample["rtt"][rows], np.full(len(rows), np.nan)
        unknown = np.flatnonzero(rtt >= 0)
        all_peers = self._peers(rows)
        for level, (peers, (known, known_limits)) in enumerate(zip(all_peers, self._tables, strict=True)):
            if level == 2:
                unknown = self._first_of_strangers(rows, unknown, all_peers[1])
            places = np.searchsorted(known, peers[unknown])
            found = known[places] == peers[unknown]
            limits[unknown[found]] = known_limits[places[found]]
            unknown = unknown[~found]
        grades: NDArray[np.int8] = np.where(limits >= 0, np.searchsorted(SLOW_GRADES, rtt / limits), UNKNOWN).astype(
            np.int8
        )
        return grades

    def _first_of_strangers(self, rows: Rows, unknown: Rows, servers: NDArray[np.int64]) -> Rows:
        """A server with no history may just be far, so only its first row in a while is judged."""
        sample, named = self._sample, unknown[servers[unknown] != 0]
        strangers, firsts = np.unique(
            sample.at[sample["step"][rows[named]]] // _STRANGER_EVERY << 32 | servers[named], return_index=True
        )
        is_new = ~np.isin(strangers, self._strangers)
        self._strangers = np.concatenate([self._strangers, strangers[is_new]])
        # A row that names no server is comparable only where the usual ones name none either.
        return np.union1d(
            named[firsts[is_new]], unknown[servers[unknown] == 0] if len(self._tables[1][0]) == 1 else named[:0]
        )

    def _peers(self, rows: Rows) -> list[NDArray[np.int64]]:
        sample = self._sample
        is_reply = replies_among(sample, rows)
        ends = np.array([[sample.column(end, depth)[rows] for depth in range(3)] for end in (SRC_IP, DST_IP)], np.int64)
        clients, servers = np.where(is_reply, ends[::-1], ends) if is_reply.any() else ends
        pairs = np.where(servers[0] * clients[0] > 0, servers[0] << 32 | clients[0], 0)
        return [pairs, *servers, clients[0], (servers[0] | clients[0] == 0).astype(np.int64)]


def replies_among(sample: Sample, rows: Rows) -> NDArray[np.bool_]:
    """Which rows' ports show that the source is the server."""
    source, destination = (sample.table.keys[:, 2][sample.column(port)[rows]] for port in (SRC_PORT, DST_PORT))
    least = np.where(source < _SERVICE_PORTS, _SERVICE_PORTS, _EPHEMERAL_PORTS)
    is_reply: NDArray[np.bool_] = (source > 0) & (source < _EPHEMERAL_PORTS) & (destination >= least)
    return is_reply


def leading_host(sample: Sample, rows: Rows, end: Literal["client", "server"], least_share: float) -> Item | None:
    """The client or the server that has the most of these rows, and at least so large a share of them."""
    is_reply = replies_among(sample, rows)
    are_replies = bool(is_reply.all())  # where both directions are there, the requests suffice
    hosts = sample.column(SRC_IP if (end == "client") != are_replies else DST_IP)[rows[is_reply == are_replies]]
    counts = np.bincount(hosts, minlength=2)[1:]
    if not counts.max() >= least_share * len(hosts) > 0:
        return None
    return sample.named(np.flatnonzero(counts == counts.max()) + 1)[0]
