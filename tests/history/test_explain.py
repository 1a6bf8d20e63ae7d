import pytest

import flowminer
from flowminer.synthetic.events import Flood, Job, Outage
from flowminer.synthetic.network import Network
from tests.history.recording import START

NETWORK = Network(3)
BUSY, LOST, IDLE = NETWORK.services[0], NETWORK.services[2], NETWORK.services[5]
EVENTS = [
    Flood(START + 500, START + 510, "10.2.9.1"),
    Flood(START + 700, START + 800, "10.2.9.2"),
    Outage(START + 700, START + 800, LOST),
    Flood(START + 960, START + 1100, "10.2.9.3", load=0.004),
    Job(START + 960, START + 1100, BUSY, load=0.7 * BUSY.share),
]


@pytest.fixture(scope="module")
def explain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    NETWORK.flows(START, 1100, 50, EVENTS).write_csv(file := folder / "flows.csv")
    (settings := folder / "config.yaml").write_text(
        f"learning: 5m\nmute: [{{match: host={LOST.address}, reason: being moved}}]"
    )
    return lambda where, second: flowminer.explain(file, str(START + second), where=where, config=settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "second", "paged", "words"),
    [
        ("host=10.2.9.2", 720, True, "They paged at 2026-01-01T00:12"),
        (f"dstIP={LOST.address}", 750, False, "muted (being moved)"),
        ("dstIP=10.2.9.1", 505, False, "too brief"),
        ("dstIP=10.2.9.3", 1020, False, "a surge has to be 1.0%"),
        (f"dstIP={BUSY.address}", 1020, False, "a factor of 2.5"),
        (f"dstIP={IDLE.address}", 100, False, "% learned"),
        ("port=9", 400, False, "No flow matches"),
        ("port=443", -3600, False, "begins only at 2026-01-01T00:00"),
    ],
)
def test_each_reason(explain, where, second, paged, words):
    found = explain(where, second)
    assert (found.paged, words in found.reason) == (paged, True), found.reason


@pytest.mark.slow
def test_the_level_and_the_usual_range(explain):
    found = explain(f"dstIP={BUSY.address}", 1020)
    low, high = found.usual["flows"]
    assert 0.7 < low / (50 * BUSY.share) < 1 < high / (50 * BUSY.share) < 1.3
    assert found.level["flows"] == pytest.approx(1.7 * 50 * BUSY.share, rel=0.2)
