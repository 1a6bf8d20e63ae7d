"""What recurs pages twice, and nothing that is real is dropped without a record."""

import pytest

from benchmarks.incidents import EPOCH, pages, replayed
from flowminer.synthetic.events import Flood, Job, Outage
from flowminer.synthetic.network import Network

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 86_400
NETWORK = Network(3, clients=200, services=12)
SERVICE = NETWORK.services[8]
SLOW_SLIDE = {"slide": "1m", "window": "1m"}  # which makes hours of traffic quick to replay


def runs(*shapes, hours=None):
    """An hourly job of these lengths and loads. Like a job that waits for another, it is not punctual."""
    starts = [EPOCH + hour * HOUR + 1200 + hour * 17 % 60 for hour in range(len(shapes))]
    jobs = [
        Job(start, start + length, SERVICE, load=load) for start, (length, load) in zip(starts, shapes, strict=True)
    ]
    feed = replayed(NETWORK.flows(EPOCH, len(shapes) * HOUR, 5, jobs), **SLOW_SLIDE)
    return [line for line in feed if line["kind"] == "surge" and line["status"] == "firing"]


def test_an_hourly_job_pages_twice_and_is_then_on_record_as_info():
    lines = runs(*[(240, 1)] * 4)
    assert [line["severity"] == "info" for line in lines] == [False, False, True, True]
    assert "schedule" in lines[-1]["evidence"]["info_because"]


@pytest.mark.parametrize("third", [(240, 4), (1500, 1)], ids=["larger", "longer"])
def test_a_scheduled_run_pages_when_it_is_unlike_the_others(third):
    assert runs((240, 1), (240, 1), third)[-1]["severity"] != "info"


def test_a_short_flood_does_not_hide_a_long_one_an_hour_later():
    floods = [
        Flood(EPOCH + start, EPOCH + start + length, SERVICE.address) for start, length in ((900, 180), (4500, 2400))
    ]
    found = pages(replayed(NETWORK.flows(EPOCH, 2 * HOUR, 10, floods), **SLOW_SLIDE))
    assert [(page["at"] - EPOCH) // 900 for page in found] == [1, 5]


def test_after_a_surge_is_accepted_its_outage_still_pages():
    service = NETWORK.services[1]
    events = [Job(EPOCH + 900, EPOCH + 9 * HOUR, service, load=1), Outage(EPOCH + HOUR, EPOCH + HOUR + 600, service)]
    found = pages(replayed(NETWORK.flows(EPOCH, 5000, 20, events), accept_after="20m"))
    assert [(page["kind"], page["reason"]) for page in found] == [("surge", "accepted"), ("drop", "recovered")]
