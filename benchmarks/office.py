"""A made-up small office: a few hosts that come and go, browse in bursts, and are sometimes busy for a minute."""

import numpy as np
import polars as pl

RESOLVER, SERVER, PROBE = "192.168.1.1", "192.168.1.10", "192.168.1.254"
_SITES = 3000


def host(number: int) -> str:
    return f"192.168.1.{100 + number}"


def office_flows(seed: int, start: float, seconds: float, hosts: int = 15, replies: bool = False) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    sites = [f"{a}.{b}.{c}.{d}" for a, b, c, d in rng.integers([240, 0, 0, 1], [244, 30, 8, 255], (_SITES, 4))]
    targets = np.array([RESOLVER, SERVER, *sites])
    ports = np.concatenate([[53, 445], rng.choice([443, 80], _SITES, p=[0.9, 0.1])])
    distance = np.concatenate([[1, 0.4], rng.lognormal(3.2, 0.9, _SITES)])
    popularity = 1 / np.arange(1, _SITES + 1)
    parts = []

    def add(number: int, times: np.ndarray, chosen: np.ndarray, congestion: float = 1.0) -> None:
        rtt = distance[chosen] * rng.lognormal(0, 0.3, len(times)) * congestion
        parts.append((times, np.full(len(times), number), chosen, rtt))

    def some_sites(count: int) -> np.ndarray:
        return 2 + rng.choice(_SITES, count, p=popularity / popularity.sum())

    for number in range(hosts):
        now = rng.uniform(-1800, 1800)
        while now < seconds:  # a stay at the desk, then a break or a night
            leaves = now + rng.lognormal(7.8, 0.8)
            beats = rng.uniform(now, leaves, rng.poisson((leaves - now) * rng.uniform(0.03, 0.2)))
            add(number, beats, rng.choice([0, 1, *some_sites(3)], len(beats)))
            while (now := now + rng.lognormal(3.8, 1.4)) < leaves:
                busy = rng.random() < 0.01
                count = int(rng.uniform(300, 1500) if busy else 1 + rng.lognormal(2.3, 1.1))
                length = rng.uniform(30, 80) if busy else rng.uniform(1, 8)
                chosen = rng.choice([0, 0, *some_sites(1 + int(rng.integers(0, 20)))], count)
                add(number, now + rng.uniform(0, length, count), chosen, rng.uniform(1, 5) if busy else 1.0)
            now = leaves + rng.lognormal(7, 1.2)
    times, numbers, chosen, rtt = (np.concatenate(column) for column in zip(*parts, strict=True))
    flows = pl.DataFrame(
        {
            "time": (start + times).round(3),
            "srcIP": np.array([host(number) for number in range(hosts)])[numbers],
            "srcPort": rng.integers(49152, 65536, len(times)),
            "dstIP": targets[chosen],
            "dstPort": ports[chosen],
            "rtt": rtt.round(3),
        }
    ).with_columns(erspanip=pl.lit(PROBE))
    if replies:
        flows = pl.concat([flows, turned(flows)])
    return flows.filter(pl.col("time").is_between(start, start + seconds, closed="left")).sort("time")


def turned(flows: pl.DataFrame) -> pl.DataFrame:
    """The replies, as an exporter that writes each direction on its own has them."""
    other_end = {"srcIP": "dstIP", "dstIP": "srcIP", "srcPort": "dstPort", "dstPort": "srcPort"}
    return flows.rename(other_end).select(flows.columns)
