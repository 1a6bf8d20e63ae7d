import pytest

from tests.engine.driving import Live, seconds, steady

WATCH = [{"match": "dstPort=443"}]


def marks(live, kind="frequent"):
    return [(seconds(line["time"]), line.get("muted")) for line in live.lines(kind)]


@pytest.mark.parametrize(
    ("mute", "zone", "muted"),
    [
        ({"match": "dstIP=10.0.0.0/8"}, "UTC", True),
        ({"match": "dstIP=10.0.1.0/24"}, "UTC", False),
        ({"match": "dstIP=10.0.0.0/8 srcPort=53"}, "UTC", False),
        ({"kinds": "frequent"}, "UTC", True),
        ({"kinds": ["surge", "drop"]}, "UTC", False),
        ({"schedule": "Wed 22:00-06:00"}, "UTC", True),
        ({"schedule": "Thu 22:00-06:00"}, "UTC", False),
        ({"schedule": "Thu 09:00-10:00"}, "Asia/Tokyo", True),
        ({"schedule": "Thu 09:00-10:00"}, "UTC", False),
        ({"until": "2026-01-01 05:00"}, "UTC", True),
        ({"until": "2026-01-01 05:00"}, "Asia/Tokyo", False),
    ],
)
def test_what_a_mute_covers(mute, zone, muted):
    live = Live(watch=WATCH, mute=[mute | {"reason": "backup"}], timezone=zone)
    live.follow(0, 30, flows=steady(0, 30))
    assert marks(live) == [(10, "backup" if muted else None)]


@pytest.mark.parametrize("mute", [{"until": "2026-01-01T00:01:00Z"}, {"schedule": "23:00-00:01"}])
def test_an_alert_that_outlasts_its_mute_pages_once(mute):
    live = Live(watch=WATCH, mute=[mute | {"reason": "backup"}])
    live.follow(0, 100, flows=steady(0, 100))
    live.restart()
    live.follow(100, 150, flows=steady(100, 150))
    assert marks(live) == [(10, "backup"), (60, None)]


def test_a_reload_mutes_and_unmutes_without_waiting_for_flows():
    live = Live(watch=WATCH)
    live.follow(0, 30, flows=steady(0, 30))
    live.reload(watch=WATCH, mute=[{"match": "dstPort=443", "reason": "known"}])
    assert [alert["muted"] for alert in live.view.firing] == ["known"]
    live.reload(watch=WATCH)
    assert marks(live) == [(10, None), (20, "known"), (20, None)]


def test_a_stale_series_is_muted_by_the_wall_clock():
    live = Live(mute=[{"kinds": "stale", "schedule": "00:05-00:15", "reason": "reboot"}, {"match": "dstPort!=1"}])
    live.follow(0, 100, flows=steady(0, 100))
    live.wait(900)
    assert marks(live, "stale") == [(500, "reboot"), (900, None)]
