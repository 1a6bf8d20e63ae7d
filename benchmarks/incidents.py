"""Plants incidents of many shapes in made-up traffic, and scores the pages that `replay` gives.

    python -m benchmarks.incidents [--seeds 1-3] [--rates 20,200,2000] [--only flood,outage] [--no-time]

A page is right if it has the incident's kind and addresses, fires while the incident lasts, and resolves within four
minutes of its end. Every other page is false.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import office
from flowminer.batch.replay import LocalReplay
from flowminer.config import load
from flowminer.synthetic import events
from flowminer.synthetic.network import Network

EPOCH = 1_767_225_600
LENGTH = 300


@dataclass(frozen=True)
class Truth:
    kind: str
    cause: dict
    start: float
    end: float


Scenario = tuple[pl.DataFrame, list[Truth]]


def on_site(plan: Callable[[Network, float, float], Sequence[events.Event]], expected=slice(None), both_ways=False):
    def scenario(seed: int, rate: float) -> Scenario:
        network = Network(seed)
        start = EPOCH + 1500 + seed * 37 % 100
        planted = plan(network, start, start + LENGTH)
        flows = network.flows(EPOCH, 2400, rate, planted)
        flows = pl.concat([flows, office.turned(flows)]).sort("time") if both_ways else flows
        return flows, [Truth(event.kind, event.cause, event.start, event.end) for event in planted[expected]]

    return scenario


def pulses(network: Network, start: float, end: float) -> list[events.Event]:
    target = network.services[20].address
    beats = [events.Flood(at, at + 25, target) for at in np.arange(start, end, 60).tolist()]
    return [events.Flood(start, beats[-1].end, target, load=0), *beats]


def ramp(network: Network, start: float, end: float) -> list[events.Event]:
    target = network.services[20].address
    rungs = [events.Flood(at, end, target, load=0.02) for at in np.arange(start, end, 30).tolist()]
    return [events.Flood(start, end, target, load=0), *rungs]


class _Congestion(events.Slowdown):
    @property
    def cause(self) -> dict[str, str]:
        return {}

    def applied(self, flows):
        return self.slowed(flows, flows.rtt >= 0)


def in_office(plant: Callable[[pl.DataFrame, float], Scenario] | None = None, replies=False, hours=8):
    def scenario(seed: int, rate: float, hours: float = hours) -> Scenario:
        flows = office.office_flows(seed, EPOCH, hours * 3600, replies=replies)
        return plant(flows, EPOCH + (hours - 0.5) * 3600) if plant else (flows, [])

    return scenario


def office_surge(cause: dict, varied: str) -> Callable[[pl.DataFrame, float], Scenario]:
    def plant(flows: pl.DataFrame, start: float) -> Scenario:
        count = 20 * LENGTH
        others = pl.Series([f"250.{number % 251}.{number // 251}.9" for number in range(count)])
        extra = flows.head(count).with_columns(
            pl.Series("time", np.linspace(start, start + LENGTH, count)),
            others.alias(varied),
            *(pl.lit(value).cast(flows.schema[name]).alias(name) for name, value in cause.items()),
        )
        return pl.concat([flows, extra]).sort("time"), [Truth("surge", cause, start, start + LENGTH)]

    return plant


def office_uplink(flows: pl.DataFrame, start: float) -> Scenario:
    during = pl.col("time").is_between(start, start + LENGTH)
    return flows.with_columns(rtt=pl.col("rtt") + 300 * during), [Truth("slow", {}, start, start + LENGTH)]


SITE = {
    "quiet": on_site(lambda n, a, b: []),
    "busy_minute": on_site(lambda n, a, b: [events.Sweep(a, a + 60, n.clients[9], 443)], slice(0)),
    "flood": on_site(lambda n, a, b: [events.Flood(a, b, n.services[20].address, load=0.2)]),
    "huge_flood": on_site(lambda n, a, b: [events.Flood(a, b, n.services[2].address, load=8)]),
    "faint_flood": on_site(lambda n, a, b: [events.Flood(a, b, n.services[35].address, load=0.03)]),
    "answered_flood": on_site(lambda n, a, b: [events.Flood(a, b, n.services[20].address, replies=True)]),
    "carpet": on_site(lambda n, a, b: [events.Flood(a, b, "10.2.99.0/24", 53, reflected=True)]),
    "two_floods": on_site(lambda n, a, b: [events.Flood(a, b, f"10.2.{net}.7", 123, True) for net in (50, 60)]),
    "pulses": on_site(pulses, slice(1)),
    "ramp": on_site(ramp, slice(1)),
    "sweep": on_site(lambda n, a, b: [events.Sweep(a, b, n.clients[400], load=0.2)]),
    "retry_storm": on_site(lambda n, a, b: [events.Job(a, b, n.services[0], load=1)]),
    "flood_that_slows": on_site(
        lambda n, a, b: [events.Flood(a, b, n.services[3].address), events.SlowService(a + 20, b, n.services[3])],
        slice(1),
    ),
    "slow_probe": on_site(lambda n, a, b: [events.SlowProbe(a, b, n.probes[1])]),
    "all_slow": on_site(lambda n, a, b: [_Congestion(a, b)]),
    "twice_as_slow": on_site(lambda n, a, b: [events.SlowProbe(a, b, n.probes[0], factor=2.2)]),
    "slow_service": on_site(lambda n, a, b: [events.SlowService(a, b, n.services[9])]),
    "outage": on_site(lambda n, a, b: [events.Outage(a, b, n.services[8])]),
    "outage_both_ways": on_site(lambda n, a, b: [events.Outage(a, b, n.services[1])], both_ways=True),
    "storm_both_ways": on_site(lambda n, a, b: [events.Job(a, b, n.services[5])], both_ways=True),
    "silent_probe": on_site(lambda n, a, b: [events.SilentProbe(a, b, n.probes[2])]),
    "one_after_another": on_site(
        lambda n, a, b: [
            events.Flood(a - 750, a - 500, n.services[20].address),
            events.Outage(a - 300, a - 50, n.services[4]),
            events.Flood(a + 100, b + 100, n.services[20].address),
        ]
    ),
    "three_at_once": on_site(
        lambda n, a, b: [
            events.Flood(a, b, "10.2.77.7"),
            events.SlowService(a + 30, b, n.services[2]),
            events.Outage(a + 60, b, n.services[5]),
        ]
    ),
}
OFFICE = {
    "office": in_office(hours=24),
    "office_both_ways": in_office(hours=24, replies=True),
    "office_flood": in_office(office_surge({"dstIP": office.SERVER, "dstPort": "445"}, "srcIP")),
    "office_scan": in_office(office_surge({"srcIP": office.host(3), "dstPort": "23"}, "dstIP")),
    "office_uplink": in_office(office_uplink),
}


@dataclass
class Score:
    delays: list[float] = field(default_factory=list)
    missed: list[Truth] = field(default_factory=list)
    false: list[dict] = field(default_factory=list)

    def __str__(self) -> str:
        delay = f", median delay {statistics.median(self.delays):.0f} s" if self.delays else ""
        return f"{len(self.delays)} named, {len(self.missed)} missed, {len(self.false)} false{delay}"


def pages(feed: Iterable[dict]) -> list[dict]:
    """Each page's firing line, with `at` and `until` in seconds."""
    found, firing = [], {}
    for alert in feed:
        at = datetime.fromisoformat(alert["time"]).timestamp()
        if alert["severity"] == "info" or alert["kind"] not in ("surge", "slow", "drop"):
            continue
        if alert["status"] == "resolved":
            firing.pop(alert["id"]).update(until=at, reason=alert["reason"], last=alert)
        elif alert["id"] not in firing:  # otherwise its severity has risen
            firing[alert["id"]] = alert | {"at": at, "until": np.inf}
            found.append(firing[alert["id"]])
    return found


def score(found: list[dict], truths: Sequence[Truth], timed: bool = True) -> Score:
    result = Score(false=list(found))
    for truth in truths:
        addresses = {name: value for name, value in truth.cause.items() if name.lower().endswith("ip")}
        for page in result.false:
            in_time = truth.start < page["at"] <= truth.end + 30 and truth.end - 60 <= page["until"] <= truth.end + 240
            if page["kind"] == truth.kind and addresses.items() <= page["pattern"].items() and (in_time or not timed):
                result.false.remove(page)
                result.delays.append(page["at"] - truth.start if timed else 0)
                break
        else:
            result.missed.append(truth)
    return result


def replayed(flows: pl.DataFrame, **settings) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        flows.write_csv(path := Path(folder, "flows.csv"))
        return list(LocalReplay(load(None, {"paths": [str(path)], **settings})).alerts())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", default="1")
    parser.add_argument("--rates", default="200", help="flows a second, or `office`")
    parser.add_argument("--only")
    parser.add_argument("--no-time", action="store_true", help="leave out the time column")
    arguments = parser.parse_args()
    first, _, last = arguments.seeds.partition("-")
    for rate in arguments.rates.split(","):
        total, scenarios = Score(), OFFICE if rate == "office" else SITE
        for seed in range(int(first), int(last or first) + 1):
            for name in arguments.only.split(",") if arguments.only else scenarios:
                flows, truths = scenarios[name](seed, 0 if rate == "office" else float(rate))
                found = pages(replayed(flows.drop("time") if arguments.no_time else flows))
                result = score(found, truths, timed=not arguments.no_time)
                total = Score(total.delays + result.delays, total.missed + result.missed, total.false + result.false)
                for truth in result.missed:
                    print(f"  {name} {seed}: missed {truth.kind} {truth.cause} from {truth.start - EPOCH:.0f} s")
                for page in result.false:
                    print(f"  {name} {seed}: false at {page['time']}: {page['summary']}")
        print(f"{rate}: {total}", flush=True)


if __name__ == "__main__":
    main()
