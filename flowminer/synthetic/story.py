"""The demo's plot: a quiet start, then rounds of a surge, a slowdown and a drop that overlap, on changing victims."""

from flowminer.synthetic.events import Event, Flood, Job, Outage, SlowProbe, SlowService, Sweep
from flowminer.synthetic.network import Network

QUIET_SECONDS = 15 * 60
ROUND_SECONDS = 15 * 60
BUSIEST = 12  # victims are chosen among so many services, since the loss of an idle one shows nothing


def round_of(network: Network, number: int, origin: float) -> list[Event]:
    """The first round is a flood, a slow switch and an outage. Each is over well before the next begins."""
    start = origin + QUIET_SECONDS + number * ROUND_SECONDS
    surge, slow, drop = (start + 40, start + 340), (start + 130, start + 370), (start + 220, start + 400)
    busy, slowed, lost = (network.services[(5 * number + offset) % BUSIEST] for offset in (0, 1, 3))
    surges = (
        Flood(*surge, f"10.2.{9 + number % 200}.0/24", 53, reflected=True),
        Sweep(*surge, network.clients[-1 - number % 1000], load=0.3),
        Flood(*surge, f"10.2.{9 + number % 200}.80", replies=True),
        Job(*surge, busy),
    )
    slowdowns = (SlowProbe(*slow, slowed.probe), SlowService(*slow, slowed), SlowService(*slow, slowed, factor=30))
    return [surges[number % len(surges)], slowdowns[number % len(slowdowns)], Outage(*drop, lost)]


def events_at(network: Network, time: float, origin: float) -> list[Event]:
    """Those of the round that `time` falls in."""
    number = int((time - origin - QUIET_SECONDS) // ROUND_SECONDS)
    return round_of(network, number, origin) if number >= 0 else []
