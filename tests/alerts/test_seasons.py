"""Nine days of a site whose people work on weekdays, at a slide that makes them quick to replay."""

import polars as pl
import pytest

from benchmarks.incidents import EPOCH, pages, replayed
from flowminer.synthetic.network import Network

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 86_400
FAILED_DAY = 8  # the second Friday


@pytest.fixture(scope="module")
def found():
    machines, people = (Network(seed, clients=100, services=6, swing=0) for seed in (1, 2))
    seconds, hour = pl.col("time") - EPOCH, (pl.col("time") - EPOCH) % DAY / HOUR
    at_work = ((seconds // DAY + 3) % 7 < 5) * (hour - 8).clip(0, 1) * (18 - hour).clip(0, 2) / 2
    one_day = [network.flows(EPOCH, DAY, rate) for network, rate in ((machines, 0.2), (people, 0.6))]
    steady, staff = (pl.concat(day.with_columns(pl.col("time") + n * DAY) for n in range(9)) for day in one_day)
    staff = staff.filter(pl.int_range(pl.len()) * 0.618034 % 1 < at_work)
    staff = staff.filter((seconds // DAY != FAILED_DAY) | (pl.col("dstIP") != people.services[0].address))
    feed = replayed(pl.concat([steady, staff]).sort("time"), slide="10m", window="10m", min_support=1)
    return pages(feed), people.services[0].address


def test_mornings_evenings_and_the_weekend_page_on_the_first_day_at_most(found):
    assert {(page["at"] - EPOCH) // DAY for page in found[0]} <= {0, FAILED_DAY}
    assert len(found[0]) <= 4


def test_a_service_that_failed_before_dawn_is_missed_in_the_morning(found):
    (page,) = (page for page in found[0] if (page["at"] - EPOCH) // DAY == FAILED_DAY)
    assert (page["kind"], page["pattern"]["dstIP"]) == ("drop", found[1])
    assert 8 <= (page["at"] - EPOCH) % DAY / HOUR <= 11
