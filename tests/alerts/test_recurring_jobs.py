from benchmarks.incidents import EPOCH, pages, replayed
from flowminer.synthetic.events import Flood, Job
from flowminer.synthetic.network import Network

HOUR, DAY = 3600, 86_400


def test_hourly_and_nightly_jobs_page_once_and_a_flood_on_the_second_day_still_does():
    network = Network(3, clients=200, services=12)
    hourly, nightly, victim = network.services[8], network.services[10], network.services[6]
    # Neither starts on the second, as jobs that wait for something else do not.
    starts = [EPOCH + hour * HOUR + 1200 + hour * 17 % 60 for hour in range(48)]
    events = [Job(start, start + 240, hourly, load=1) for start in starts]
    events += [
        Job(start, start + 2400, nightly, load=1.5) for start in (EPOCH + 2 * HOUR, EPOCH + DAY + 2 * HOUR + 200)
    ]
    events.append(Flood(EPOCH + DAY + 14 * HOUR, EPOCH + DAY + 14 * HOUR + 300, victim.address, load=1))
    found = pages(replayed(network.flows(EPOCH, 2 * DAY, 5, events)))
    assert [(page["kind"], page["pattern"]["dstIP"], (page["at"] - EPOCH) // HOUR) for page in found] == [
        ("surge", hourly.address, 0),
        ("surge", nightly.address, 2),
        ("surge", victim.address, 38),
    ]
