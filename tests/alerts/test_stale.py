import pytest

from flowminer.synthetic.events import Flood
from tests.engine.driving import T0, Live, between, seconds, site, stamped, steady, traffic


def changes(live):
    return [(seconds(line["time"]), line.get("reason", "firing")) for line in live.lines("stale")]


def trickle(live, length, name="flows.csv"):
    for _ in range(0, length, 10):
        live.wait(10)
        live.read(steady(0, 1).drop("time"), name)


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("stops", [0, 1])
def test_a_series_that_stops_is_one_page_and_windows_go_on(timed, stops):
    live, frame = Live(learning="4m"), traffic(0, 1200, 30)
    for time in range(0, 1200, 10):
        live.now += 10
        for number, probe in enumerate(site().probes):
            if number != stops or not 400 <= time < 1000:
                part = between(frame, time, time + 10).filter(erspanip=probe)
                live.read(part[:, 1 - timed :], f"{'ab'[number]}.csv")
        if time == 900:
            assert live.end >= 900
            assert [series.stale for series in live.view.series] == [stops == 0, stops == 1]
    name = f"{'ab'[stops]}.csv"
    assert changes(live) == [(800, "firing"), (1010, "recovered")]
    assert [(page["kind"], page["pattern"]) for page in live.pages] == [("stale", {"series": name})] * 2
    assert not live.lines("drop") + live.lines("surge")
    assert live.view.late == 0


def test_a_flood_pages_while_a_series_is_silent():
    live, frame = Live(learning="4m"), traffic(0, 600, 30, [Flood(T0 + 500, T0 + 600, "10.2.9.80")])
    for time in range(0, 600, 10):
        live.now += 10
        part = between(frame, time, time + 10).drop("time")
        live.read(part[::2], "a.csv")
        if time < 400:
            live.read(part[1::2], "b.csv")
    assert [page["pattern"]["dstIP"] for page in live.pages] == ["10.2.9.80"]


def test_a_restart_makes_no_series_stale():
    live = Live()
    trickle(live, 100)
    live.restart(down=86_400)
    live.wait(300)
    assert not changes(live)
    live.wait(110)
    assert len(changes(live)) == 1


def test_after_a_restart_a_stale_series_is_neither_reported_again_nor_waited_for():
    live = Live()
    live.follow(0, 600, a=steady(0, 600), b=steady(0, 100))
    live.restart()
    live.follow(600, 700, a=steady(600, 700))
    assert (changes(live), live.end) == ([(500, "firing")], 690)


def test_a_file_that_was_dropped_once_is_not_missed():
    live = Live()
    live.read(steady(0, 100))
    live.wait(1000)
    assert not changes(live)


def test_a_long_silence_is_accepted():
    live = Live(accept_after="10m")
    trickle(live, 100)
    live.wait(900)
    live.wait(900)
    assert (changes(live), live.view.series) == ([(500, "firing"), (1100, "accepted")], [])


def test_outages_do_not_become_the_cadence():
    live = Live()
    for _ in range(4):
        trickle(live, 100)
        live.wait(900)
    assert [time for time, change in changes(live) if change == "firing"] == [500, 1500, 2500, 3500]


@pytest.mark.parametrize("period", [300, 900, 3600])
def test_dropped_files_are_missed_after_their_own_cadence(period):
    live = Live()
    for number in range(5):
        for _ in range(3):
            live.read(steady(0, 5).drop("time"), stamped(period * number, "a"))
            live.now += 0.01
        if number == 1:
            live.restart(down=100)
        live.wait(period - 100 * (number == 1))
    live.wait(1.4 * period)
    assert not changes(live)
    live.wait(0.2 * period)
    assert [line["evidence"]["cadence_seconds"] for line in live.lines("stale")] == [period]


def test_hourly_files_that_are_appended_to_are_missed_within_minutes():
    live = Live()
    live.read(steady(-3600, -3590), stamped(-3600, "a"))
    for time in range(0, 100, 10):
        live.wait(10)
        live.read(steady(time, time + 10), stamped(0, "a"))
    live.wait(400)
    assert changes(live) == [(500, "firing")]


def test_a_series_returns_though_the_wall_clock_was_set_back():
    live = Live()
    trickle(live, 100)
    live.wait(500)
    live.now -= 3600
    trickle(live, 10)
    assert [change for _, change in changes(live)] == ["firing", "recovered"]
