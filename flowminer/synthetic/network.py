"""The traffic of a made-up site, at any time and rate."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from flowminer.synthetic.draft import Draft, Floats, joined
from flowminer.synthetic.events import Event, Fault, Load
from flowminer.synthetic.topology import Topology

BLOCK = 10  # seconds. Each block has its own seed, so flows do not depend on how time is cut into calls.
WAVES = 3


class Network:
    """`services` and `clients` come busiest first. Each service's load drifts by about `swing` of its mean."""

    def __init__(
        self, seed: int = 0, clients: int = 1500, services: int = 40, probes: int = 4, swing: float = 0.1
    ) -> None:
        rng = np.random.default_rng(seed)
        self._seed = seed
        self._site = Topology(rng, clients, services, probes)
        self.clients, self.services, self.probes = self._site.clients, self._site.services, self._site.probes
        self._shares = np.array([service.share for service in self.services])
        self._swing = swing
        self._periods = rng.uniform(60, 600, (WAVES, services))
        self._phases = rng.random((WAVES, services))

    def flows(self, start: float, seconds: float, rate: float, events: Sequence[Event] = ()) -> pl.DataFrame:
        """The flows with start <= time < start + seconds, by time. `rate` is the usual flows a second; rtt is in ms."""
        end = start + seconds
        first = math.floor(start / BLOCK)
        blocks = []
        for block in range(first, max(math.ceil(end / BLOCK), first + 1)):
            current = [event for event in events if event.start < (block + 1) * BLOCK and event.end > block * BLOCK]
            flows = joined([self._usual(block, rate), *self._added(block, rate, current)])
            for event in current:
                if isinstance(event, Fault):
                    flows = event.applied(flows)
            order = np.argsort(flows.time, kind="stable")
            low, high = np.searchsorted(flows.time[order], [start, end])
            blocks.append(flows.where(order[low:high]))
        return joined(blocks).frame()

    def _usual(self, block: int, rate: float) -> Draft:
        rng = np.random.default_rng([self._seed, block])
        waves = np.sin(2 * np.pi * (block * BLOCK / self._periods + self._phases)).sum(axis=0) / math.sqrt(WAVES / 2)
        counts = rng.poisson(rate * BLOCK * self._shares * np.exp(self._swing * waves - self._swing**2 / 2))
        services = rng.permutation(np.repeat(np.arange(len(self.services)), counts))
        return self._site.requests(rng, _times(rng, block, len(services)), services)

    def _added(self, block: int, rate: float, events: Sequence[Event]) -> Iterator[Draft]:
        for event in events:
            if isinstance(event, Load):
                rng = np.random.default_rng([self._seed, block, *repr(event.cause).encode()])
                age = block - math.floor(event.start / BLOCK)
                per_block = rate * event.load * BLOCK
                serial = np.arange(int(age * per_block), int((age + 1) * per_block))
                flows = event.flows(self._site, rng, _times(rng, block, len(serial)), serial)
                yield flows.where(event.during(flows.time))


def _times(rng: np.random.Generator, block: int, count: int) -> Floats:
    """Whole milliseconds, in order."""
    return (block * BLOCK * 1000 + np.sort(rng.integers(0, BLOCK * 1000, count))) / 1000
