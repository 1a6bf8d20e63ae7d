"""A made-up site: offices of clients, racks of services, and a probe on each rack's switch."""

import ipaddress
from dataclasses import dataclass

import numpy as np

from flowminer.synthetic.draft import IPV6, Draft, Floats, Ints, number, text

PORTS = (443, 53, 443, 5432, 8080, 443, 6379, 80, 9092, 3306, 22, 389, 8443, 123, 11211, 25)
EPHEMERAL = (32768, 61000)
CLIENTS_PER_OFFICE = 200


@dataclass(frozen=True)
class Service:
    address: str
    port: int
    probe: str  # the erspanip of its flows
    rtt: float  # its usual median, in milliseconds
    share: float  # of the usual flows

    @property
    def prefix(self) -> str:
        return str(ipaddress.ip_network((self.address, 64 if ":" in self.address else 24), strict=False))


def _popularity(count: int, offset: float) -> Floats:
    """A few are busy and most are not."""
    weights = 1 / (np.arange(count) + offset)
    return weights / float(weights.sum())


class Topology:
    def __init__(self, rng: np.random.Generator, clients: int, services: int, probes: int) -> None:
        if not (1 <= clients <= 50_000 and 1 <= services <= 200 and 1 <= probes <= 200):
            raise ValueError("a site has 1 to 50,000 clients, 1 to 200 services and 1 to 200 probes")
        self.probes = [f"192.0.2.{probe + 1}" for probe in range(probes)]
        hosts = rng.permutation(np.arange(10, 250))
        self.services: list[Service] = []  # the busiest first
        for rank, share in enumerate(_popularity(services, 4)):
            rack, host = rank % (2 * probes) + 1, int(hosts[rank])
            address, rtt = f"10.2.{rack}.{host}", rng.uniform(0.6, 6)
            if rank % 9 == 6:
                address = f"2001:db8:2:{rack}::{host}"
            elif rank % 9 == 8:  # far away, so always slow, and no incident for that
                address, rtt = f"198.51.100.{host}", rng.uniform(40, 140)
            probe = self.probes[(rack - 1) % probes]
            self.services.append(Service(address, PORTS[rank % len(PORTS)], probe, round(rtt, 2), float(share)))

        office, desk = np.divmod(rng.permutation(clients), CLIENTS_PER_OFFICE)
        self._clients4 = number("10.1.0.10") + (office << 8) + desk
        self._clients6 = number("2001:db8:1::10") + (office << 16) + desk
        self._client_shares = _popularity(clients, 30).cumsum()
        self._addresses = np.array([number(service.address) for service in self.services])
        self._ports = np.array([service.port for service in self.services])
        self._rtts = np.array([service.rtt for service in self.services])
        self._probes = np.array([number(service.probe) for service in self.services])
        self.clients = [text(int(client)) for client in self._clients4]  # the busiest first

    def requests(self, rng: np.random.Generator, time: Floats, services: Ints) -> Draft:
        """A flow from a usual client to each of `services`, which are ranks."""
        count = len(time)
        clients = np.searchsorted(self._client_shares[:-1], rng.random(count))
        targets = self._addresses[services]
        return Draft(
            time,
            np.where(targets >= IPV6, self._clients6[clients], self._clients4[clients]),
            rng.integers(*EPHEMERAL, count),
            targets,
            self._ports[services],
            self._rtts[services] * rng.lognormal(0, 0.35, count),
            self._probes[services],
        )

    def probe_of(self, address: str) -> str:
        """The probe that sees flows to an address or prefix: its rack's, or else the first."""
        first = ipaddress.ip_network(address)[0]
        neighbours = (service for service in self.services if first in ipaddress.ip_network(service.prefix))
        return next((service.probe for service in neighbours), self.probes[0])
