"""Things that happen to a network. Each knows the truth: the `kind` of alert it deserves, and its `cause`."""

import ipaddress
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flowminer.synthetic.draft import Draft, Floats, Ints, Mask, joined, number
from flowminer.synthetic.topology import EPHEMERAL, Service, Topology

# Spoofed sources come from 240.0.0.0/4, which is reserved and so belongs to nobody.
SPOOFED, SPOOFED_COUNT = number("240.0.0.0"), 1 << 28


@dataclass(frozen=True)
class Event(ABC):
    start: float  # epoch seconds
    end: float
    kind: ClassVar[str]

    @property
    @abstractmethod
    def cause(self) -> dict[str, str]:
        """The pattern that names the flows concerned."""

    def during(self, time: Floats) -> Mask:
        return (self.start <= time) & (time < self.end)


@dataclass(frozen=True, kw_only=True)
class Load(Event):
    """Adds flows."""

    kind = "surge"
    load: float = 0.5  # as a multiple of the usual rate: 0.5 makes them a third of all flows

    @abstractmethod
    def flows(self, site: Topology, rng: np.random.Generator, time: Floats, serial: Ints) -> Draft:
        """`serial` numbers the event's flows from its start."""


@dataclass(frozen=True)
class Fault(Event):
    """Changes or removes flows."""

    @abstractmethod
    def applied(self, flows: Draft) -> Draft: ...


def _unanswered(
    site: Topology, time: Floats, source: Ints, source_port: Ints, target: str, hosts: Ints, port: Ints
) -> Draft:
    """Flows to the hosts of `target`, an address or a prefix."""
    network = ipaddress.ip_network(target)
    targets = number(str(network[0])) + hosts % min(network.num_addresses, 1 << 16)
    probe = np.full(len(time), number(site.probe_of(target)))
    return Draft(time, source, source_port, targets, port, np.full(len(time), np.nan), probe)


def _endpoint(service: Service) -> dict[str, str]:
    return {"dstIP": service.address, "dstPort": str(service.port)}


def _flows_to(service: Service, flows: Draft) -> Mask:
    chosen: Mask = (flows.target == number(service.address)) & (flows.target_port == service.port)
    return chosen


@dataclass(frozen=True)
class Flood(Load):
    """From addresses that are never repeated (within 2**28 flows), to one address or all over a prefix."""

    target: str
    port: int = 443
    reflected: bool = False  # `port` is the source port, as when DNS servers answer forged questions
    replies: bool = False  # each flow is answered by a flow of its own

    @property
    def cause(self) -> dict[str, str]:
        return {"dstIP": self.target, "srcPort" if self.reflected else "dstPort": str(self.port)}

    def flows(self, site: Topology, rng: np.random.Generator, time: Floats, serial: Ints) -> Draft:
        count = len(time)
        # An odd factor permutes the numbers modulo a power of two.
        scattered = (serial + int(self.start)) % SPOOFED_COUNT * 0x9E3779B % SPOOFED_COUNT
        sources = scattered + (number("2001:db8:f000::") if ":" in self.target else SPOOFED)
        fixed, varied = np.full(count, self.port), rng.integers(1024, 65536, count)
        source_port, port = (fixed, varied) if self.reflected else (varied, fixed)
        flood = _unanswered(site, time, sources, source_port, self.target, rng.integers(0, 1 << 16, count), port)
        if not self.replies:
            return flood
        answers = flood._replace(source=flood.target, source_port=port, target=sources, target_port=source_port)
        return joined([flood, answers])


@dataclass(frozen=True)
class Sweep(Load):
    """One host tries one port on each address of a prefix in turn."""

    source: str
    port: int = 22
    target: str = "10.2.0.0/16"

    @property
    def cause(self) -> dict[str, str]:
        return {"srcIP": self.source, "dstPort": str(self.port)}

    def flows(self, site: Topology, rng: np.random.Generator, time: Floats, serial: Ints) -> Draft:
        count = len(time)
        source, port = np.full(count, number(self.source)), np.full(count, self.port)
        return _unanswered(site, time, source, rng.integers(*EPHEMERAL, count), self.target, serial, port)


@dataclass(frozen=True)
class Job(Load):
    """The usual clients put extra load on one service."""

    service: Service

    @property
    def cause(self) -> dict[str, str]:
        return _endpoint(self.service)

    def flows(self, site: Topology, rng: np.random.Generator, time: Floats, serial: Ints) -> Draft:
        return site.requests(rng, time, np.full(len(time), site.services.index(self.service)))


@dataclass(frozen=True, kw_only=True)
class Slowdown(Fault):
    kind = "slow"
    factor: float = 10.0

    def slowed(self, flows: Draft, chosen: Mask) -> Draft:
        return flows._replace(rtt=np.where(chosen & self.during(flows.time), flows.rtt * self.factor, flows.rtt))


@dataclass(frozen=True)
class SlowProbe(Slowdown):
    """A switch is congested, so all that its probe sees is slow."""

    probe: str

    @property
    def cause(self) -> dict[str, str]:
        return {"erspanip": self.probe}

    def applied(self, flows: Draft) -> Draft:
        return self.slowed(flows, flows.probe == number(self.probe))


@dataclass(frozen=True)
class SlowService(Slowdown):
    service: Service

    @property
    def cause(self) -> dict[str, str]:
        return _endpoint(self.service)

    def applied(self, flows: Draft) -> Draft:
        return self.slowed(flows, _flows_to(self.service, flows))


@dataclass(frozen=True)
class Outage(Fault):
    """A service gets no flows."""

    kind = "drop"
    service: Service

    @property
    def cause(self) -> dict[str, str]:
        return _endpoint(self.service)

    def applied(self, flows: Draft) -> Draft:
        return flows.where(~(_flows_to(self.service, flows) & self.during(flows.time)))


@dataclass(frozen=True)
class SilentProbe(Fault):
    kind = "drop"
    probe: str

    @property
    def cause(self) -> dict[str, str]:
        return {"erspanip": self.probe}

    def applied(self, flows: Draft) -> Draft:
        return flows.where(~((flows.probe == number(self.probe)) & self.during(flows.time)))
