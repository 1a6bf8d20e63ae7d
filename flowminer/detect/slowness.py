"""Which flows are slow: each is held to the usual rtt of its server, so a far service is not, whatever the unit."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flowminer.detect.model import SLOW_GRADES
from flowminer.detect.sample import Rows, Sample
from flowminer.records import Floats
from flowminer.schema.fields import DST_IP, DST_PORT, SRC_IP, SRC_PORT
from flowminer.schema.patterns import Item
from flowminer.schema.table import distinct_numbers
from flowminer.schema.times import MINUTE

LEAST_READINGS, _LEAST_OF_PAIR = 8, 50
_MOST_READINGS = 60_000
LEAST_FACTOR = 1.75  # times the median, so that a very steady path is not slow at the first wobble
# In a log-normal distribution the 90th percentile is so many times as far from the median as the upper quartile,
# which a few slow flows do not move.
_QUARTILES_TO_LIMIT = 1.9
_PERCENTILES = (50, 75, 90)
_SERVICE_PORTS, _EPHEMERAL_PORTS = 1024, 32768
_STRANGER_EVERY = 10 * MINUTE
UNKNOWN = -1


@njit(cache=True, nogil=True)
def _quantiles(groups: NDArray[np.int64], rtt: Floats, counts: Floats, least: int) -> tuple[Rows, Floats]:
    """The groups but 0 that have the `least` readings, and their percentiles.

    The readings come in rising order.
    """
    sizes = np.zeros(groups.max() + 1 if len(groups) else 1)
    for row in range(len(groups)):
        sizes[groups[row]] += counts[row]
    known, places, count = np.empty(len(sizes), np.intp), np.full(len(sizes), -1), 0
    for group in range(1, len(sizes)):
        if sizes[group] >= least:
            known[count], places[group] = group, count
            count += 1
    found, below = np.zeros((len(_PERCENTILES), count)), np.zeros(count)
    for row in range(len(groups)):
        place, size = places[groups[row]], sizes[groups[row]]
        if place >= 0:
            for line in range(len(_PERCENTILES)):
                if 100 * below[place] <= _PERCENTILES[line] * size:
                    found[line, place] = rtt[row]
            below[place] += counts[row]
    return known[:count], found


class Limits:
    """For each peer, the rtt above which a flow is slow. The peer is the pair of hosts, or failing readings the
    server, its prefixes, or the client. In a table with no addresses it is everybody."""

    def __init__(self, sample: Sample, readings: Floats) -> None:
        """`readings` are the rtts of the sample's first rows, and NaN for those that are not usual."""
        self._sample = sample
        rows = np.flatnonzero(readings >= 0)
        rows = rows[:: 1 + len(rows) // _MOST_READINGS]
        rows = rows.take(np.argsort(readings.take(rows)))
        rtt, counts = readings.take(rows), sample["count"].take(rows)
        # Where many readings are 0, the smallest other one is the step in which they are measured.
        resolution = rtt[rtt > 0].min(initial=np.inf) if len(rtt) and not rtt[0] else 0.0

        def limits_of(groups: NDArray[np.int64], least: int) -> tuple[Rows, Floats]:
            known, (middle, upper, high) = _quantiles(groups, rtt, counts, least)
            middle = np.maximum(middle, resolution if np.isfinite(resolution) else 1.0)
            far = np.minimum(high, middle * (upper / middle) ** _QUARTILES_TO_LIMIT)
            return known, np.maximum(LEAST_FACTOR * middle, far)

        (pairs, *others), numbers = self._peers(rows), np.empty(len(rows), np.int32)
        firsts = distinct_numbers(pairs, (pairs == 0).view(np.uint8), numbers, first=1)
        known, limits = limits_of(numbers.astype(np.int64), _LEAST_OF_PAIR)
        order = np.argsort(known_pairs := pairs[firsts[known - 1]])
        self._pairs = np.append(known_pairs[order], np.iinfo(np.int64).max), np.append(limits[order], np.nan)
        self._by_code = []  # for each of the other kinds of peer; the last entry is for any later code
        for peers in others:
            known, limits = limits_of(peers, LEAST_READINGS)
            self._by_code.append(np.full(known.max(initial=-1) + 2, np.nan))
            self._by_code[-1][known] = limits
        self._strangers = set[int]()

    def grades(self, rows: Rows) -> NDArray[np.int8]:
        """Of each row: 0 if it is not slow, or UNKNOWN. Rows are to be given once, in order."""
        rtt, (pairs, servers, *wider) = self._sample["rtt"].take(rows), self._peers(rows)
        limits, (known, of_pair) = self._by_code[0].take(servers, mode="clip"), self._pairs
        places = np.searchsorted(known, pairs)
        np.copyto(limits, of_pair.take(places), where=known.take(places) == pairs)
        if len(unknown := np.flatnonzero((rtt >= 0) & np.isnan(limits))):
            unknown = self._first_of_strangers(rows, unknown, servers)
        for peers, by_code in zip(wider, self._by_code[1:], strict=True):
            if len(unknown):
                limits[unknown] = by_code.take(peers[unknown], mode="clip")
                unknown = unknown[np.isnan(limits[unknown])]
        times = rtt / limits
        grades: NDArray[np.int8] = np.where(np.isnan(times), UNKNOWN, np.searchsorted(SLOW_GRADES, times))
        return grades.astype(np.int8)

    def _first_of_strangers(self, rows: Rows, unknown: Rows, servers: NDArray[np.int64]) -> Rows:
        """A server with no history may just be far, so only its first row in a while is judged."""
        sample, named = self._sample, unknown[servers[unknown] != 0]
        strangers = sample.at[sample["step"][rows[named]]] // _STRANGER_EVERY << 32 | servers[named]
        firsts = distinct_numbers(strangers, None, np.empty(len(named), np.int32))
        firsts = firsts[[stranger not in self._strangers for stranger in strangers[firsts].tolist()]]
        self._strangers.update(strangers[firsts].tolist())
        # A row that names no server is comparable only where the usual ones name none either.
        return np.append(named[firsts], unknown[servers[unknown] == 0] if len(self._by_code[0]) == 1 else named[:0])

    def _peers(self, rows: Rows) -> list[NDArray[np.int64]]:
        sample = self._sample
        is_reply = replies_among(sample, rows)
        ends = np.array([[sample.column(end, n).take(rows) for n in range(3)] for end in (SRC_IP, DST_IP)], np.int64)
        clients, servers = np.where(is_reply, ends[::-1], ends) if is_reply.any() else ends
        pairs = np.where(servers[0] * clients[0] > 0, servers[0] << 32 | clients[0], 0)
        return [pairs, *servers, clients[0], (servers[0] | clients[0] == 0).astype(np.int64)]


def replies_among(sample: Sample, rows: Rows) -> NDArray[np.bool_]:
    """Which rows' ports show that the source is the server."""
    source, destination = (sample.table.keys[sample.column(port).take(rows), 2] for port in (SRC_PORT, DST_PORT))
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
