"""Every window against a recount of its rows."""

import math
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from flowminer.engine.engine import Engine
from tests.engine.driving import T0, Live, seconds


def made_up(rng):
    gaps = rng.exponential(np.repeat(rng.choice([0.02, 0.1, 3], 12), 60))
    hosts = ["10.0.0.1", "10.0.0.2", "10.0.1.1", "10.1.0.1", "10.1.0.2", ""]
    mixes = rng.dirichlet(np.ones(len(hosts)), 12)
    return [
        (round(time * 1000), rng.choice(hosts, p=mixes[n // 60]), rng.choice(["53", "80", "443"]), rng.integers(99))
        for n, time in enumerate(np.cumsum(gaps))
    ]


def items_of(host, port):
    a, b, c, _ = host.split(".") if host else "...."
    networks = [host, f"{a}.{b}.{c}.0/24", f"{a}.{b}.0.0/16"] if host else []
    return [*networks, None], [port, None]


def maximal(window, weighted, support):
    counts = Counter()
    for _, host, port, size in window:
        for pattern in product(*items_of(host, port)):
            counts[pattern] += size if weighted else 1
    least = max(1, math.ceil(support * counts[None, None]))
    frequent = {pattern for pattern, count in counts.items() if count >= least}
    wider = set()
    for host, port in frequent:
        chain = items_of(host.partition("/")[0], port)[0] if host else [None]
        wider |= set(product(chain[chain.index(host) :], {port, None})) - {(host, port)}
    return {pattern: counts[pattern] for pattern in frequent - wider - {(None, None)}}


def in_time(rows, end):
    start = end - 30_000
    while sum(start <= row[0] < end for row in rows) < 200 and start > end - 60 * 30_000:
        start -= 10_000
    return [row for row in rows if start <= row[0] < end]


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["event", "arrival", "rows"])
@pytest.mark.parametrize("seed", range(8))
def test_each_window_equals_a_recount(clock, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows, weighted, support = made_up(rng), seed % 2, Fraction(int(rng.integers(5, 40)), 100)
    extents = {"window": "150rows", "slide": "50rows"} if clock == "rows" else {"window": "30s", "slide": "10s"}
    threshold = {"min_support": support} if seed < 6 else {"min_support": support, "min_count": 1}
    live, views, slide = Live(weight="bytes" if weighted else "flows", **threshold, **extents), [], Engine.slide

    def slide_and_look(engine, *arguments):
        slide(engine, *arguments)
        views.append(engine.view())

    monkeypatch.setattr(Engine, "slide", slide_and_look)
    cuts = set(rng.integers(1, len(rows), 30).tolist())
    if clock == "arrival":
        cuts |= {n for n in range(1, len(rows)) if rows[n][0] // 10_000 != rows[n - 1][0] // 10_000}
    cuts = sorted(cuts)
    live.read(f"{'time' if clock == 'event' else 'note'},dstIP,dstPort,bytes\n".encode())
    for first, last in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        live.now = T0 + (rows[last - 1][0] + 0.5) / 1000
        live.read("".join(f"{T0 * 1000 + t},{h},{p},{b}\n" for t, h, p, b in rows[first:last]).encode())
    for number, view in enumerate(views, 1):
        if clock == "rows":
            window = rows[max(0, 50 * number - 150) : 50 * number]
            assert view.window["rows"] == [50 * number - len(window) + 1, 50 * number]
        else:
            window = in_time(rows, 1000 * seconds(view.window["end"]))
        assert view.window["flows"] == len(window)
        found = {(p.pattern.get("dstIP"), p.pattern.get("dstPort")): p.count for p in view.patterns}
        assert found == maximal(window, weighted, support)
    assert live.view.clock == clock
    assert len(views) >= 10
