"""What is derived from the past once, and used on every slide until the past changes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.judge.baseline import HOUR, LONGEST_HORIZON, Baseline
from flowminer.alerts.judge.rules import Change
from flowminer.alerts.judge.steps import COLUMNS, Mask, Rows, Steps, matching
from flowminer.projection.catalog import canonical_order
from flowminer.projection.projection import Items
from flowminer.schema.values import DST_IP, DST_PORT, SRC_IP, SRC_PORT

USUAL_SPAN = HOUR  # a pattern's usual level is its mean over so much of the past
_LEAST_POOL_ROWS, _POOL_ROWS = 4000, 24_000
_BUSIEST = 16
_NORM_ROWS = 60_000
_LEAST_READINGS = 8
_SLOW_QUANTILE = 0.9
_SLOW_FACTOR = 1.5  # times the median, so that a very steady path is not slow at the first wobble
# Whose usual rtt a flow is held to: the server's, else its prefixes', else the client's.
_OF_REQUEST, _OF_REPLY = (
    [COLUMNS.index(column) for column in ((server, 0), (server, 1), (server, 2), (client, 0))]
    for server, client in ((DST_IP, SRC_IP), (SRC_IP, DST_IP))
)
_PORTS = [COLUMNS.index((port, 0)) for port in (SRC_PORT, DST_PORT)]
_SERVICE_PORTS, _EPHEMERAL_PORTS = 1024, 32768


@dataclass(frozen=True)
class Episode:
    """An incident's interval, which is not usual; or, once it is accepted, the start of what is."""

    kind: Change
    items: Items
    start: int
    end: int | None  # None while it fires
    accepted: bool = False

    def unusual(self, at: NDArray[np.int64]) -> Mask:
        if self.accepted:
            return at <= self.start
        return (at > self.start) & (at <= (at.max(initial=0) if self.end is None else self.end))


def last_span(span: NDArray[np.int64], chosen: Mask, length: int) -> Mask:
    """The latest of the chosen steps that together cover `length`."""
    later = np.cumsum((span * chosen)[::-1])[::-1] - span
    within: Mask = chosen & (later < length)
    return within


class Reference:
    def __init__(self, baseline: Baseline, episodes: Sequence[Episode]) -> None:
        self.baseline, self.past, self.episodes = baseline, baseline.past, tuple(episodes)
        # Steps outside the incidents that are over, and steps outside those that still fire too.
        self.clean, self.calm = np.ones((2, len(self.past)), np.bool_)
        for episode in episodes:
            if not episode.accepted:
                self.calm &= (outside := ~episode.unusual(self.past.at))
                self.clean &= outside | (episode.end is None)
        usual = last_span(self.past.span, self.clean, USUAL_SPAN)
        # The pool only proposes suspects, for which a few times the rows of the present are enough.
        per_step = int(self.past.total[usual].sum()) // max(1, int(usual.sum()))
        rows = self.past.in_proportion(usual, min(max(4 * LONGEST_HORIZON * per_step, _LEAST_POOL_ROWS), _POOL_ROWS))
        self.pool = self.past.items.take(rows, axis=1)
        self.pool_rtt = self.past.rtt[rows]
        # Flows a millisecond that one row of the pool stands for.
        self.row_rate = float(self.past.total[usual].sum() / max(1, len(rows)) / max(1, self.past.span[usual].sum()))
        self.memo: dict[Any, Any] = {}

    @cached_property
    def busiest_sources(self) -> NDArray[np.int64]:
        """For each step, the sampled rows of each of the busiest sources, and last of all the rest."""
        sources = self.past.items[COLUMNS.index((SRC_IP, 0))]
        counts = np.bincount(sources)
        counts[0] = 0
        # Ties are left out, as codes differ after a restart.
        busiest = np.flatnonzero(counts > np.sort(np.pad(counts[counts > 0], (_BUSIEST + 1, 0)))[-_BUSIEST - 1])
        busiest = busiest[canonical_order(self.baseline.table.keys[busiest])]
        of_hosts = [self.past.per_step(np.flatnonzero(sources == code)) for code in busiest]
        return np.column_stack([*of_hosts, self.past.sizes - sum(of_hosts)])

    @cached_property
    def _limits(self) -> NDArray[np.float32]:
        """For each address, the rtt above which a flow is slow; NaN with too few readings."""
        past = self.past
        rows = past.spread(past.sizes * min(1.0, _NORM_ROWS / max(1, past.sizes.sum())))
        items, rtt = past.items.take(rows, axis=1), past.rtt[rows]
        at = np.repeat(past.at, past.per_step(rows))
        for episode in self.episodes:
            if episode.kind == "slow" or (episode.kind == "surge" and not episode.accepted):
                own = matching(items, self.baseline.coded(episode.items))
                rtt[own[episode.unusual(at[own])]] = np.nan
        measured = np.flatnonzero(rtt >= 0)
        codes = self._peers(items).take(measured, axis=1).astype(np.int64)
        readings = np.sort((codes << 32 | rtt[measured].view(np.uint32)).ravel())
        starts = np.flatnonzero(np.diff(readings >> 32, prepend=-1))
        counts = np.diff(starts, append=len(readings))
        known = (counts >= _LEAST_READINGS) & (readings[starts] >> 32 != 0)
        starts, counts = starts[known], counts[known]
        middle, high = (
            readings[starts + (counts * share).astype(np.int64)].astype(np.uint32).view(np.float32)
            for share in (0.5, _SLOW_QUANTILE)
        )
        # The last entry serves every address that is newer than the past.
        limits = np.full(int(codes.max(initial=0)) + 2, np.nan, np.float32)
        limits[readings[starts] >> 32] = np.maximum(high, _SLOW_FACTOR * middle)
        return limits

    def slowness(self, items: NDArray[np.int32], rtt: NDArray[np.float32]) -> tuple[Mask, Mask]:
        """Which rows can be judged, and which of them are slow."""
        server, *others = self._peers(items)
        limit = self._limits.take(server, mode="clip")
        for peer in others:
            unknown = np.flatnonzero(np.isnan(limit))
            limit[unknown] = self._limits.take(peer[unknown], mode="clip")
        return (rtt >= 0) & (limit >= 0), rtt > limit

    def repeats_of_strangers(self, steps: Steps) -> Rows:
        """Rows of a server with no history, but for its first in each step: one far newcomer is no incident."""
        server = self._peers(steps.items)[0]
        strangers = np.flatnonzero(np.isnan(self._limits.take(server, mode="clip")) & (server != 0))
        step = np.repeat(np.arange(len(steps)), steps.per_step(strangers))
        return np.delete(strangers, np.unique(step << 32 | server[strangers], return_index=True)[1])

    def _peers(self, items: NDArray[np.int32]) -> NDArray[np.int32]:
        source, destination = (self.baseline.table.keys[:, 2][items[column]] for column in _PORTS)
        is_reply = (source > 0) & (destination >= np.where(source < _SERVICE_PORTS, _SERVICE_PORTS, _EPHEMERAL_PORTS))
        is_reply &= source < _EPHEMERAL_PORTS
        return np.where(is_reply, items[_OF_REPLY], items[_OF_REQUEST]) if is_reply.any() else items[_OF_REQUEST]
