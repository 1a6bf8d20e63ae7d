"""What the screens say, against flows whose truth is known."""

import re
import subprocess
from html import unescape

import polars as pl
import pytest
from playwright.sync_api import expect

from flowminer.cli.incidents import show_replay
from flowminer.config import Config
from flowminer.mining import miner
from flowminer.synthetic.events import Flood, Outage, SlowProbe
from flowminer.web.metrics import registry
from flowminer.web.page.incident_page import render_incident
from flowminer.web.page.render import render_page
from tests.daemon.process import FLOWMINER, HEADER, VICTIM, Daemon, flows
from tests.engine.driving import T0, Live, csv, replay, site, steady, traffic
from tests.web.test_page import heading
from tests.web.views import WELL


def text(html):
    return " ".join(unescape(re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]*>", " ", html)).split())


def replayed(frame, folder, capsys, **settings):
    """What `replay --html` prints, and its report."""
    (folder / "flows.csv").write_bytes(csv(frame))
    show_replay(Config(paths=[str(folder / "flows.csv")], **settings), False, folder / "report.html", None)
    return capsys.readouterr().out, (folder / "report.html").read_text()


@pytest.mark.slow
def test_a_flood_and_its_watch_are_the_same_on_every_screen_of_the_real_daemon(page, tmp_path):
    rows = flows(0, 900, flood=range(420, 540)).splitlines(keepends=True)
    sources = len({row.split(",")[1] for row in rows if VICTIM in row})
    whole = f"from {sources:,} sources"
    with Daemon(tmp_path, watch=[{"match": "dstPort=80", "per": "dstIP", "above": "10flows/s"}]) as daemon:
        daemon.write(HEADER + "".join(rows[:12_500]))
        daemon.start()
        surge = daemon.until(lambda: daemon.feed_file.exists() and daemon.feed(kind="surge"))[0]
        page.goto(f"http://{daemon.address}/#{surge['id']}")
        expect(page.locator("h1")).to_have_text("Firing")
        daemon.write("".join(rows[12_500:]))
        (ended,) = daemon.until(lambda: daemon.feed(kind="surge", status="resolved"))
        page.clock.run_for(2000)
        expect(page.locator("h1")).to_have_text("Ended")
        daemon.until(lambda: len(daemon.get("/api/v1/alerts").json()["history"]) == 2)
        (watch,) = daemon.feed(kind="frequent", severity="warning", status="resolved")
        for line in (ended, watch):
            assert (line["evidence"]["onset"], line["ended"]) == ("2026-01-01T00:07:00Z", "2026-01-01T00:09:00Z")
            assert "peaked at 20 flows a second" in line["summary"] and line["summary"].endswith(whole)
            for path in ("", f"incidents/{line['id']}"):
                page.goto(f"http://{daemon.address}/{path}")
                told = page.locator("article" if path else f"#history li[data-key^='{line['id']}']")
                expect(told).to_contain_text("00:07:00 to 00:09:00 · 2 min")
                expect(told).to_contain_text(line["summary"])
            expect(told).to_contain_text(f"srcIP {sources:,} distinct")
        page.get_by_role("link", name="Explore its flows").press("Enter")
        expect(page.locator("body")).to_contain_text("2,400")
        listed = subprocess.check_output([*FLOWMINER, "incidents", "--state-dir", daemon.state], text=True)
    assert listed.count("00:07:00Z  2026-01-01T00:09:00Z  recovered after 2 min") == listed.count(whole) == 2


def test_sources_that_left_the_window_before_it_fired_are_counted(tmp_path):
    frame = traffic(0, 700, 10, [Flood(T0 + 300, T0 + 420, "10.2.9.80", load=1.0)])
    sources = frame.filter(dstIP="10.2.9.80")["srcIP"].n_unique()
    feed, _ = replay(tmp_path, {"flows.csv": frame}, learning="4m", window="10s", slide="10s")
    assert [line["evidence"]["fields"]["srcIP"] for line in feed if line["kind"] == "surge"][-1]["distinct"] == sources


@pytest.mark.slow
def test_each_figure_of_an_ended_slowdown_or_drop_is_under_the_time_it_is_from(tmp_path):
    events = [SlowProbe(T0 + 420, T0 + 540, site().probes[0]), Outage(T0 + 620, T0 + 760, site().services[0])]
    frame = traffic(0, 1000, 20, events)
    _, view = replay(tmp_path, {"flows.csv": frame}, learning="4m")
    slow, drop = (next(line for line in view.history if line["kind"] == kind) for kind in ("slow", "drop"))
    page = text(render_incident(view, WELL, slow["id"], None)[0])
    start, end = re.search(r"Against the baseline (\S+) to (\S+) Usual", page).groups()
    clock = pl.from_epoch(pl.col("time").cast(pl.Int64)).dt.strftime("%T")
    then = frame.filter(clock >= start, clock < end, **slow["pattern"])
    assert "00:07:00" <= start < end <= "00:09:00" and "At the end" not in page
    assert float(re.search(r"rtt p50 (\S+)", page)[1]) == pytest.approx(then["rtt"].median(), rel=0.02)
    assert slow["evidence"]["peak"]["value"] >= slow["evidence"]["height"]["level"]["slow_share"]
    assert "Sample flows from before the drop" in text(render_incident(view, WELL, drop["id"], None)[0])


def test_an_incident_that_has_stopped_says_so_before_it_resolves(tmp_path):
    frame = traffic(0, 520, 10, [Flood(T0 + 300, T0 + 420, "10.2.9.80", load=1.0)])
    _, view = replay(tmp_path, {"flows.csv": frame}, learning="4m")
    assert "00:05:00 to 00:07:00 · 2 min seems over, not yet resolved" in text(render_page(view, WELL))


def test_a_replay_says_what_it_did_not_judge_and_what_its_filter_kept(tmp_path, capsys):
    frame = traffic(0, 400, 10, [Flood(T0 + 60, T0 + 180, "10.2.9.80")])
    kept = frame.filter(dstPort=443)
    printed, report = replayed(frame, tmp_path, capsys, learning="5m", where="dstPort=443")
    assert heading(report) == "No incidents" and '<header id="top" class="info">' in report
    for said in (printed, text(report)):
        first, end = re.search(r"The first ([\d,]+) flows, up to (\S+), made the baseline", said).groups()
        learned = len(kept.filter(pl.from_epoch(pl.col("time").cast(pl.Int64)).dt.strftime("%FT%TZ") < end))
        assert first == f"{learned:,}" and f"in the {len(kept) - learned:,} of {len(kept):,} flows that were" in said
        assert f"Of {len(frame):,} flows read, {len(kept):,} match dstPort=443." in said


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_a_quiet_report_says_who_dominated_the_whole_span(page, tmp_path, capsys, width):
    early, late = steady(0, 300, rate=3, dstIP="10.1.1.1"), steady(300, 400, rate=3, dstIP="172.16.2.2")
    replayed(pl.concat([early, late]), tmp_path, capsys, names={"10.1.1.1": "backup"})
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#leaders [data-key='field dstIP'] tr")).to_have_text(["10.1.1.1backup 75%", "172.16.2.2 25%"])
    expect(page.locator("#frequent td").first).to_contain_text("10.1.1.1")
    lines = (
        "(cell) => { const range = new Range(); range.selectNodeContents(cell); return range.getClientRects().length }"
    )
    assert page.locator("#frequent td.number").first.evaluate(lines) == 1
    assert page.evaluate("document.documentElement.scrollWidth") == width


def lines_of(html):
    return [path.count("M") for path in re.findall(r'<path class="line [^"]*" d="([^"]*)"', html)]


def test_a_silence_is_a_gap_and_a_sentence_and_a_slow_cadence_is_none(tmp_path, capsys):
    _, report = replayed(pl.concat([traffic(0, 120, 10), traffic(1920, 120, 10)]), tmp_path, capsys)
    assert "No flows from 00:02:00 to 00:32:00, which is 30 min." in report and lines_of(report) == [2] * 4
    frequent = text(report).partition("What was frequent")[2].partition("The last window")[0]
    assert max(map(int, re.findall(r"(\d+) min", frequent))) == 3
    batches = [steady(start, start + 10, rtt=1.0) for start in range(0, 3000, 300)]
    _, report = replayed(pl.concat(batches), tmp_path, capsys)
    assert "No flows from" not in report and lines_of(report) == [1] * 4


@pytest.mark.slow
@pytest.mark.parametrize("watch", [{"min_support": "30%"}, {"above": "5flows/s"}])
def test_a_watch_is_an_incident_like_any_other_across_restarts(tmp_path, capsys, watch):
    frame = traffic(0, 400, 10, [Flood(T0 + 100, T0 + 220, "10.2.9.80", port=23, load=1.0)])
    settings = {"watch": [{"match": "dstPort=20-23 dstIP=10.2.9.0/24", **watch}]}
    printed, report = replayed(frame, tmp_path, capsys, **settings)
    assert "1 incident in" in printed and heading(report) == "1 incident"
    for said in ("00:01:40 to 00:03:40 · 2 min", "from 1,200 sources", "Limit", "Sample flows", "--until"):
        assert said in text(report)
    live = Live(**settings)
    for start in range(0, 400, 50):
        live.follow(start, start + 50, flows=frame)
        live.restart()
    expected, _ = replay(tmp_path, {"flows.csv": frame}, **settings)
    assert live.pages == [line for line in expected if line["severity"] != "info"] and live.pages[0]["count"]
    assert [line["id"] for line in live.view.history] == [live.pages[0]["id"]]


@pytest.mark.parametrize(
    ("watch", "settings", "reason"),
    [
        ({"above": "1Gbps"}, {}, "the flows have no bytes"),
        ({"above": "1kpps", "per": "vlan"}, {}, "the flows have no packets and no vlan"),
        ({"above": "1flows/s"}, {"window": "100rows"}, "a window of rows has no rates"),
    ],
)
def test_a_watch_that_cannot_fire_says_why(watch, settings, reason):
    live = Live(watch=[{"match": "dstPort=443", **watch}], **settings)
    live.follow(0, 30, flows=steady(0, 30))
    assert [line["kind"] for line in live.pages] == ["input"] and reason in text(render_page(live.view, WELL))
    live.reload(**settings)
    live.follow(30, 60, flows=steady(30, 60))
    assert [line["status"] for line in live.pages] == ["firing", "resolved"]


def metric(view, name):
    return registry(lambda: view, lambda: WELL).get_sample_value(f"flowminer_{name}")


def test_shortened_patterns_show_on_the_page_and_in_the_metrics(tmp_path, monkeypatch):
    frame = traffic(0, 330, 10, [Flood(T0 + 270, T0 + 330, "10.2.9.80")])
    _, plain = replay(tmp_path, {"flows.csv": frame}, learning="4m")
    monkeypatch.setattr(miner, "_AFFORDABLE_LENGTHS", (2,))
    _, view = replay(tmp_path, {"flows.csv": frame}, learning="4m")
    assert metric(plain, "shortened_searches_total") == 0 < metric(view, "shortened_searches_total")
    assert "Patterns are shortened" in render_page(view, WELL) and "are shortened" not in render_page(plain, WELL)


@pytest.mark.slow
def test_a_source_that_is_learned_anew_shows_until_it_is_judged_again():
    frame = traffic(0, 1500, 6).with_columns(
        bytes=100, sampling_rate=pl.when(pl.col("time") >= T0 + 400, erspanip=site().probes[0]).then(100).otherwise(10)
    )
    live = Live(learning="4m")
    live.follow(0, 480, step=40, flows=frame)
    assert f"Learning 1 source {site().probes[0]} in flows.csv" in text(render_page(live.view, WELL))
    assert (metric(live.view, "sources_learning"), metric(live.view, "resampled_sources_total")) == (1, 1)
    live.follow(480, 1500, step=60, flows=frame)
    assert (metric(live.view, "sources_learning"), metric(live.view, "resampled_sources_total")) == (0, 1)


def test_the_rate_is_not_read_off_a_pane_that_the_window_has_left():
    live = Live()
    live.follow(0, 60, flows=traffic(0, 60, 10))
    assert '<p class="reading"><b>' in render_page(live.view, WELL)
    live.wait(60)
    live.read(traffic(120, 5, 500))
    live.wait(5)
    assert live.view.provisional and '<p class="reading"><b>' not in render_page(live.view, WELL)
