"""Whether a group of flows is slow beside its peers: the groups that have other values in the same fields.

Services and paths differ in their usual rtt, so a group must lie further above its peers than they lie from one
another. All of it is in logarithms of rtt, so the unit does not matter.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowminer.detect.model import SLOW_GRADES
from flowminer.detect.sample import Mask, Rows, Sample
from flowminer.detect.slowness import LEAST_FACTOR, LEAST_READINGS
from flowminer.records import Floats
from flowminer.schema.fields import DST_IP, DST_PORT, SRC_IP, SRC_PORT, Field, field_named
from flowminer.schema.filters import parse_range
from flowminer.schema.patterns import Items
from flowminer.schema.values import Form, form_of, prefix_length_of

Keys = NDArray[np.int64]

# The chance that some healthy group with given fields is named. Groups share it out by their size.
FALSE_ALARMS = 0.01
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8")
_NORMAL = NormalDist()
_FAST = 0.25  # a server is measured by this quantile, which holds until three quarters of its flows are slow
_HALF_WEIGHT = 20  # readings, at which a host has half the say of a busy one
_MAD_EFFICIENCY = 0.37  # a median deviation is as certain as a standard deviation of this share of the groups
_MEDIAN_ERROR = math.sqrt(math.pi / 2)  # times that of a mean
# A few peers say little of their spread. So a group also stands out at this many least factors above every other one.
_APART = 3
_EXPLAINED = 3  # of the peers, so many or a tenth may be slow themselves and not widen the spread


class Measure(NamedTuple):
    """One way of comparing groups."""

    by_server: bool  # each flow is held to the others of its server, so it does not matter which servers a group uses
    quantile: float  # of a group's flows, which gives its level
    least_factor: float
    # What is assumed of the spread among peers until they show it, and as how many groups that counts.
    prior_spread: float
    prior_groups: float


# Paths to one server are alike unless something is wrong, but nothing says how far servers should differ.
PATHS = Measure(True, _FAST, LEAST_FACTOR, math.log(LEAST_FACTOR) / 3, 4)
SERVERS = Measure(False, _FAST, LEAST_FACTOR, 0, 0)
AT_TIMES = Measure(True, 0.95, SLOW_GRADES[1], math.log(SLOW_GRADES[1]) / 3, 4)


@dataclass(frozen=True)
class Standing:
    """A group beside its peers."""

    items: Items
    measure: Measure
    flows: float
    rtt: float  # its median, or for AT_TIMES its quantile
    factor: float  # how many times that of its peers
    margin: float  # how far above them it is, as a share of what it takes to stand out; from 1 on it is slow

    @property
    def loss(self) -> float:
        """The time that its slow flows lose, in usual round trips."""
        return self.flows * (1 - self.measure.quantile) * (self.factor - 1)


class _Spread(NamedTuple):
    centre: float
    deviation: float
    groups: int
    runner_up: float = math.inf  # the level of the second slowest, if there are more than two


def _quantiles(keys: Keys, values: Floats, weights: Floats, quantile: float) -> tuple[Rows, Rows, Floats]:
    """Each row's group, and each group's number of rows and quantile. `values` are in rising order."""
    group, sizes = np.unique(keys, return_inverse=True, return_counts=True)[1:]
    order, ends = np.argsort(group, kind="stable"), np.cumsum(sizes)
    before = np.append(0, np.cumsum(weights[order]))
    wanted = before[ends - sizes] + quantile * (before[ends] - before[ends - sizes])
    return group, sizes, values[order[np.clip(np.searchsorted(before, wanted) - 1, ends - sizes, ends - 1)]]


def _effective(weights: Floats) -> float:
    """As how many equal ones these weights count."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _student(chance: float, freedom: float) -> float:
    """The t that is exceeded with this chance, by Wallace's approximation."""
    z = -_NORMAL.inv_cdf(chance) * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(min(z * z / freedom, 700)))


def excess_evidence(slow: Floats, measured: Floats, usual: float) -> Floats:
    """The log-likelihood ratio of a slow share as it is, against the `usual` one; 0 where it is no larger."""
    share = np.clip(slow / np.maximum(measured, 1e-30), usual, 1 - 1e-12)
    evidence: Floats = measured * (share * np.log(share / usual) + (1 - share) * np.log((1 - share) / (1 - usual)))
    return evidence


class Peers:
    """Some rows under one measure. With `are_replies`, their sources are the servers."""

    def __init__(self, sample: Sample, rows: Rows, are_replies: bool, measure: Measure) -> None:
        self._sample, self.measure = sample, measure
        client, server, port = (DST_IP, SRC_IP, SRC_PORT) if are_replies else (SRC_IP, DST_IP, DST_PORT)
        rows = rows[np.argsort(sample["rtt"][rows], kind="stable")]
        rtt = sample["rtt"][rows]
        # Where many readings are 0, the smallest other one is the step in which they are measured.
        self._step = float(rtt[rtt > 0].min(initial=rtt[-1] or 1))
        self.is_coarse = bool(rtt[0] == 0)
        values = np.log(np.maximum(rtt, self._step))
        if measure.by_server:
            values = values - self._of_servers(rows, values, server, port)
        else:
            values = values - self._of_distance(rows, values, server)
        order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
        self.rows, self.values = rows[order], values[order]
        self._flows = sample["flows"][self.rows]
        # Each host has about the same say, so that a network is not slow for its busiest host alone.
        hosts = sample.column(client if measure.by_server else server)[self.rows].astype(np.int64)
        readings, flows = (np.bincount(hosts, each)[hosts] for each in (None, self._flows))
        self._weights = self._flows / flows * readings / (readings + _HALF_WEIGHT)
        # What groups are made of: hosts, and the paths between networks. Each has a usual rtt of its own.
        ours, theirs = (sample.column(end, depth=1)[self.rows].astype(np.int64) for end in (client, server))
        units = [hosts, np.unique(ours << 32 | theirs, return_inverse=True)[1]] if measure.by_server else [hosts]
        self._units = [(keys, self._spread(np.arange(len(keys)), keys)) for keys in units]
        self._of_shape: dict[tuple[tuple[str, int, int], ...], _Spread] = {}

    def above(self, factor: float) -> Mask:
        """Which rows are so many times as slow as the fast ones."""
        fast = self.values[int(_FAST * len(self.values))] if len(self.values) else 0
        is_above: Mask = self.values > fast + math.log(factor)
        return is_above

    def standing(self, items: Items) -> Standing | None:
        """None unless the group has peers, and is for certain enough above them to matter."""
        measure, own = self.measure, self._sample.mask(items, self.rows)
        if not items or own.all() or own.sum() < self._least_readings:
            return None
        peers, level = self._peers_of(items), self._quantile(own, measure.quantile)
        shown = max(measure.quantile, 0.5)
        rtt = np.quantile(self._sample["rtt"][self.rows[own]], shown, weights=self._flows[own], method="inverted_cdf")
        factor = math.exp(self._quantile(own, shown) - self._quantile(~own, shown))
        excess = min(level - peers.centre, math.log(factor))
        rounding = math.log1p(self._step / max(rtt, self._step)) if self.is_coarse else 0
        if peers.groups < 2 or excess - rounding < math.log(measure.least_factor):
            return None
        # There are many more ways to choose two fields than one, so each gets less of the chance.
        ways = len(self._sample.fields) ** (len(items) - 1)
        chance = FALSE_ALARMS * float(self._flows[own].sum() / self._flows.sum()) / ways
        if self._evidence(own, self.values >= level) < -math.log(chance):
            return None
        needed = self._reach(peers, chance)
        for keys, spread in self._units:
            if spread.groups > 2:  # a group of a few hosts or paths varies as they do, whatever its peers are made of
                units = _effective(np.bincount(keys[own], self._weights[own]).astype(np.float64))
                needed = max(needed, self._reach(spread, chance) * min(1, _MEDIAN_ERROR / math.sqrt(units)))
        return Standing(items, measure, float(self._flows[own].sum()), float(rtt), factor, excess / max(needed, 1e-9))

    @property
    def _least_readings(self) -> float:
        """For a quantile to mean something, a few readings lie beyond it."""
        return LEAST_READINGS * _FAST / min(self.measure.quantile, 1 - self.measure.quantile)

    def _quantile(self, chosen: Mask, quantile: float) -> float:
        return float(np.quantile(self.values[chosen], quantile, weights=self._weights[chosen], method="inverted_cdf"))

    def _evidence(self, own: Mask, slow: Mask) -> float:
        """That a larger share of its flows is slow than of the others, and not by chance."""
        shares = [self._weights[part & slow].sum() / self._weights[part].sum() for part in (own, ~own)]
        readings, others = _effective(self._weights[own]), _effective(self._weights[~own])
        usual = (shares[1] * others + 0.5) / (others + 1)
        return float(excess_evidence(np.array(shares[0] * readings), np.array(readings), usual))

    def _reach(self, peers: _Spread, chance: float) -> float:
        """How far above the centre a healthy one of them lies, with this chance."""
        measure, freedom = self.measure, _MAD_EFFICIENCY * (peers.groups - 2)
        if freedom + measure.prior_groups <= 0:
            return math.inf
        variance = freedom * peers.deviation**2 + measure.prior_groups * measure.prior_spread**2
        freedom += measure.prior_groups
        apart = peers.runner_up - peers.centre + math.log(_APART * measure.least_factor)
        return min(_student(chance, freedom) * math.sqrt(variance / freedom), apart)

    def _of_servers(self, rows: Rows, values: Floats, server: Field, port: Field) -> Floats:
        """For each row, the level of its service; or failing readings that of its host, or else NaN."""
        sample, levels, unknown = self._sample, np.full(len(rows), np.nan), np.arange(len(rows))
        hosts = sample.column(server)[rows].astype(np.int64)
        for keys in (hosts << 32 | sample.column(port)[rows], hosts):
            group, sizes, fast = _quantiles(keys[unknown], values[unknown], sample["flows"][rows[unknown]], _FAST)
            is_known = sizes[group] >= LEAST_READINGS
            levels[unknown[is_known]], unknown = fast[group[is_known]], unknown[~is_known]
        return levels

    def _of_distance(self, rows: Rows, values: Floats, server: Field) -> Floats:
        """For each row, how much further away than a local one a typical server of its kind is.

        Private IPv4, public IPv4 and IPv6, whose addresses do not tell which they are, hold no peers of one another.
        """
        hosts, keys = self._sample.column(server)[rows], self._sample.table.keys
        is_private = np.logical_or.reduce([parse_range(server, network).mask(keys) for network in _PRIVATE])
        kinds = np.where(is_private, 0, keys[:, 0].astype(np.int64) & 255)[hosts]
        group, _, medians = _quantiles(kinds, values, 1 / np.bincount(hosts)[hosts], 0.5)
        added: Floats = medians[group] - medians[0]
        return added

    def _peers_of(self, items: Items) -> _Spread:
        shape = tuple((item.field, form_of(item.tag), prefix_length_of(item.tag)) for item in items)
        if shape not in self._of_shape:
            places, keys = np.arange(len(self.rows)), np.zeros(len(self.rows), np.int64)
            for name, form, length in shape:
                codes = self._sample.copies(field_named(name), self.rows[places]).T
                held, copy = np.nonzero(codes)
                own = self._prefixes(codes[held, copy], form, length) if length else codes[held, copy]
                places, keys = places[held], np.unique(keys[held] << 32 | own, return_inverse=True)[1]
            self._of_shape[shape] = self._spread(places, keys)
        return self._of_shape[shape]

    def _prefixes(self, codes: NDArray[np.int32], form: int, length: int) -> NDArray[np.intp]:
        """Numbers for the networks of these addresses. Those of the other family keep their own."""
        values, (word, bits) = self._sample.table.keys[codes], (2, 32) if form == Form.IPV4 else (1, 64)
        networks = np.unique(values[:, word] >> np.uint64(bits - length), return_inverse=True)[1]
        return np.where(values[:, 0] & np.uint64(255) == form, 2 * networks, 2 * codes + 1)

    def _spread(self, places: Rows, keys: Keys) -> _Spread:
        _, sizes, levels = _quantiles(keys, self.values[places], self._weights[places], self.measure.quantile)
        levels = np.sort(levels[sizes >= self._least_readings])
        if len(levels) <= 2:  # the faster is the other's only peer
            return _Spread(float(levels.min(initial=np.inf)), 0.0, len(levels))
        centre = float(np.median(levels))
        deviation = float(np.median(np.abs(levels - centre))) / _NORMAL.inv_cdf(0.75)
        if self.measure is not PATHS:
            # Many far servers are a second kind of server, and no fault.
            upper = levels[-1 - min(max(_EXPLAINED, len(levels) // 10), (len(levels) - 1) // 2)]
            deviation = max(deviation, (upper - centre) / _NORMAL.inv_cdf(0.9))
        if self.is_coarse and not self.measure.by_server:  # servers that round to one reading may differ by a step
            deviation = max(deviation, math.log1p(self._step / math.exp(centre)))
        return _Spread(centre, deviation, len(levels), float(levels[-2]))
