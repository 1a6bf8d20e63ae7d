"""The detector on traffic and settings that nobody planned for. If it raised, a daemon would crash at each restart."""

import dataclasses
import json
import random
import subprocess
import sys
import warnings

import polars as pl
import pytest

import flowminer
from benchmarks.incidents import EPOCH, pages, replayed
from flowminer.alerts.wording import firing_summary
from flowminer.synthetic.events import Flood, Outage, SlowProbe, SlowService
from flowminer.synthetic.network import Network
from tests.engine.driving import Live

NETWORK = Network(11)
VICTIM = NETWORK.services[20].address
START, END = EPOCH + 400, EPOCH + 620
TIME, RTT, ROW = pl.col("time"), pl.col("rtt"), pl.int_range(pl.len())
DURING = TIME.is_between(START, END)
ENDS = pl.col("srcIP", "dstIP")
OCTETS = r"^(\d+)\.(\d+)\.(\d+)\.(\d+)$"

EVENTS = [
    Flood(START, END, VICTIM, replies=True),
    Flood(START + 40, END, NETWORK.services[0].address, load=5),
    SlowProbe(START, END, NETWORK.probes[0]),
    SlowService(START, END, NETWORK.services[0]),
    Outage(START, END, NETWORK.services[0]),
    Outage(START + 40, END, NETWORK.services[1]),
]


def changed(*columns, **named):
    return lambda flows: flows.with_columns(*columns, **named)


def blank(name, where):
    return changed(pl.when(~where).then(pl.col(name)).alias(name))


ODDITIES = {
    **{f"no {name}": blank(name, ROW >= 0) for name in ("srcIP", "dstIP", "srcPort", "dstPort", "erspanip", "rtt")},
    **{f"{name} vanishes": blank(name, TIME > START + 60) for name in ("srcIP", "dstIP", "rtt")},
    "rtt appears": blank("rtt", TIME < START),
    "rtt is zero": changed(rtt=0),
    "rtt leaves zero": changed(rtt=RTT * DURING),
    "rtt is huge": changed(rtt=pl.when(DURING).then(1e11).otherwise(RTT)),
    "rtt is tiny": changed(rtt=(RTT * 1e-9).round(12)),
    "all is slow": changed(rtt=RTT + 900 * DURING),
    "one row": changed(pl.exclude("time", "rtt").first()),
    "two rows": changed(pl.exclude("time").gather(DURING.cast(int) * (ROW % 2))),
    "ipv6": changed(ENDS.str.replace(OCTETS, "2001:db8:$2:$3::$4")),
    "mac": changed(pl.col("srcIP", "dstIP", "erspanip").str.replace(r"^.*?(\d)\.\d*(\d)$", "02:00:00:00:0$1:0$2")),
    "odd protocols": changed(proto=pl.when(DURING).then(pl.lit("ipx/spx")).otherwise(pl.lit("253"))),
    "a flow an hour": lambda flows: flows.gather_every(150).with_columns(time=EPOCH + ROW * 3600),
    "sparse": lambda flows: flows.gather_every(40),
    "a gap of hours": changed(time=TIME + 30_000 * (TIME > START + 100)),
    "a gap of days": changed(time=TIME + 300_000 * (TIME > START + 100)),
    "lumps": changed(time=TIME // 60 * 60),
    "hourly lumps": changed(time=EPOCH + (TIME - EPOCH) // 20 * 3600),
}
SETTINGS = [
    {},
    {"learning": "1s"},
    {"learning": "30d"},
    {"accept_after": "1s"},
    {"accept_after": "366d"},
    {"slide": "5s", "window": "5s"},
    {"slide": "7500ms", "window": "15s"},
    {"slide": "1m", "window": "10h"},
    {"slide": "1d", "window": "1d"},
    {"slide": "300rows", "window": "900rows"},
    {"fields": ["rtt"]},
    {"fields": ["dstPort"]},
    {"exact": True},
    {"sensitivity": "high"},
    {"max_pane_flows": 100},
    {"mute": [{"match": "dstIP!=10.9.0.0/16"}]},
]


def traffic(*events, seconds=900):
    return NETWORK.flows(EPOCH, seconds, 25, events)


def feed_of(frame, settings, restart):
    """The flows go in as twelve reads, each under its own settings, and with a restart after each if asked."""
    live = Live(**settings[0])
    for number, part in enumerate(frame.iter_slices(len(frame) // len(settings) + 1)):
        if settings[number] is not settings[number - 1] and number:
            live.reload(**settings[number])
        live.read(part.write_csv(include_header=not number).encode())
        live.wait(1.1)
        if restart:
            live.restart()
    return live.feed


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(ODDITIES) // 2))
def test_odd_traffic_raises_nothing_and_a_restart_changes_nothing(seed):
    chance = random.Random(seed)
    frame = traffic(*chance.sample(EVENTS, 2))
    for name in list(ODDITIES)[seed :: len(ODDITIES) // 2]:
        frame = ODDITIES[name](frame)
    usual = {"learning": "4m", "min_support": "10%", "min_count": 1}  # the thinnest traffic has frequent alerts too
    first, second = (usual | chance.choice(SETTINGS + [{}] * 4) for _ in range(2))
    configs = [first] * 8 + [second] * 4
    with warnings.catch_warnings(action="error"):
        feed, restarted = (feed_of(frame, configs, restart) for restart in (False, True))
    assert feed, "where the settings leave no incident to find, there are frequent alerts to compare"
    assert json.dumps(feed, allow_nan=False, indent=0) == json.dumps(restarted, indent=0)
    firing = set()
    for line in feed:
        assert line["status"] == "firing" or line["id"] in firing
        (firing.add if line["status"] == "firing" else firing.remove)(line["id"])


@pytest.mark.parametrize("name", ODDITIES)
def test_diff_takes_odd_traffic_on_either_side(name, tmp_path):
    usual, odd = tmp_path / "usual.csv", tmp_path / "odd.csv"
    traffic(seconds=200).write_csv(usual)
    ODDITIES[name](traffic(EVENTS[0]).filter(TIME > START - 20)).write_csv(odd)
    with warnings.catch_warnings(action="error"):
        changes = [*flowminer.diff(usual, odd), *flowminer.diff(odd, usual)]
    json.dumps([dataclasses.asdict(change) for change in changes], allow_nan=False)
    assert changes
    assert all(change.count_before if change.kind == "drop" else change.count for change in changes)


def paged(frame, **settings):
    return pages(replayed(frame, learning="4m", **settings))


def test_an_outage_of_the_input_does_not_make_a_flood_normal():
    frame = ODDITIES["a gap of hours"](traffic(Flood(START, END, VICTIM)))
    feed = replayed(frame, learning="4m")
    assert [page["reason"] for page in pages(feed)] == ["recovered"]
    assert "8 h 23 min after its surge began" in [line for line in feed if line["kind"] == "surge"][-1]["summary"]


def test_a_drop_that_fired_beside_a_burst_can_recover():
    found = paged(traffic(EVENTS[1], EVENTS[3]), slide="300rows", window="900rows")
    assert {page.get("reason") for page in found} == {"recovered"}


def test_a_flood_that_is_over_is_not_accepted():
    (page,) = paged(traffic(Flood(START, END, VICTIM)), accept_after="270s")
    assert page["reason"] == "recovered"


@pytest.mark.slow
@pytest.mark.parametrize("field", ["srcIP", "dstIP", "dstPort", "rtt"])
@pytest.mark.parametrize("settings", [{}, {"slide": "300rows"}], ids=["event time", "rows"])
def test_a_field_that_vanishes_is_one_warning_about_the_input(field, settings):
    feed = replayed(blank(field, TIME > START + 60)(traffic()), learning="4m", **settings)
    assert [(line["kind"], line["pattern"]) for line in feed if line["kind"] != "frequent"] == [
        ("input", {"field": field})
    ]


def test_volume_that_is_no_longer_filled_is_a_warning_and_no_drop():
    frame = blank("bytes", TIME > START + 60)(traffic().with_columns(bytes=ROW % 1000 + 60))
    assert [
        (line["kind"], line["pattern"]) for line in replayed(frame, learning="4m") if line["kind"] != "frequent"
    ] == [("input", {"field": "bytes"})]


FLOODED = pl.col("dstIP") == VICTIM


@pytest.mark.parametrize(
    "columns",
    [
        {"sampling_rate": pl.when(FLOODED & DURING).then(4096).otherwise(100), "packets": pl.lit(1)},
        {"erspanip": pl.format("172.16.{}.{}", ROW.hash(1) % 12, ROW.hash(2) % 250)},
    ],
    ids=["sampled at another rate", "3,000 exporters"],
)
def test_a_flood_is_found_whatever_its_sources(columns):
    (page,) = paged(traffic(Flood(START, END, VICTIM)).with_columns(**columns))
    assert page["pattern"]["dstIP"] == VICTIM


@pytest.mark.slow
def test_many_independent_fields_shorten_patterns_and_hide_no_flood():
    extra = {f"f{number}": ROW.hash(number) % 2 for number in range(25)}
    frame = traffic(Flood(START, END, VICTIM)).with_columns(**extra)
    (page,) = paged(frame, fields=[f"+{name}" for name in extra], min_support="60%")
    assert page["pattern"]["dstIP"] == VICTIM


def test_a_column_that_no_file_has_is_a_warning_about_the_input():
    live = Live(where="dstprt=443")
    live.read(traffic())
    live.wait(5)
    (line,) = live.lines("input")
    assert line["pattern"] == {"column": "dstprt"} and "did you mean dstPort" in line["summary"]


def test_a_field_that_one_exporter_leaves_out_for_a_while_pages_nobody():
    frame = blank("dstPort", DURING & (pl.col("erspanip") == NETWORK.probes[0]))(traffic(seconds=1500))
    warning, over = (line for line in replayed(frame, learning="4m") if line["kind"] != "frequent")
    assert (warning["kind"], over["reason"]) == ("input", "recovered")
    assert warning["summary"].startswith(NETWORK.probes[0]) and "dstPort" in warning["summary"]


@pytest.mark.slow
def test_an_incident_of_all_traffic_reaches_the_report(tmp_path):
    flows, config, report = (tmp_path / name for name in ("flows.csv", "config.yaml", "report.html"))
    ODDITIES["all is slow"](traffic()).write_csv(flows)
    config.write_text("learning: 4m\nfields: [dstPort]\nmute: [{match: dstPort=53}]")
    command = [sys.executable, "-m", "flowminer", "replay", flows, "--config", config, "--html", report]
    assert "slow  critical  All traffic" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "All traffic" in report.read_text()


def test_the_command_for_a_drop_reaches_back_to_the_lumps_before_it():
    (page,) = paged(ODDITIES["hourly lumps"](traffic(Outage(START, END, NETWORK.services[0]))))
    assert "--since 2026-01-01T10:00:00Z --until 2026-01-01T20:00:00Z" in page["evidence"]["command"]


def test_a_drop_that_woke_nobody_does_not_silence_a_flood():
    service = NETWORK.services[0]
    frame = traffic(Outage(START, END + 100, service), Flood(START + 150, END + 100, service.address, port=9))
    (page,) = (page for page in paged(frame, mute=[{"kinds": ["drop"]}]) if "muted" not in page)
    assert (page["kind"], page["pattern"]["dstIP"]) == ("surge", service.address)


@pytest.mark.parametrize(
    ("kind", "now", "sentence"),
    [
        ("slow", {"slow_share": 0.6}, "is slow in 60% of its flows (usually 5.0%)"),
        ("surge", {"share": 0.1, "rate": 90}, "surged to 90 flows a second (usually 30)"),
        ("drop", {"share": 0.3, "rate": 9}, "dropped to 9 flows a second (usually 30)"),
        ("surge", {"rate": None}, "surged against the traffic outside other changes, and is 20% of flows"),
    ],
)
def test_a_sentence_agrees_with_its_numbers(kind, now, sentence):
    usual = {"share": 0.2, "rate": 30, "slow_share": 0.05}
    evidence = {
        "now": usual | now,
        "usual": usual,
        "rtt": {"unit": None, "now": {"p50": 20}, "usual": {"p50": 45}},
        "fields": {"srcIP": {"distinct": 1, "top": [{"value": "10.0.0.1", "share": 0.1}]}},
        "names": {},
    }
    assert firing_summary(kind, "flows", {"dstPort": "53"}, evidence) == f"dstPort=53 {sentence}"


def test_a_source_that_takes_over_is_soon_judged():
    earlier = NETWORK.flows(EPOCH - 3 * 3600, 3600, 20).with_columns(erspanip=pl.lit("192.0.2.200"))
    later = NETWORK.flows(EPOCH, 900, 20, [Flood(EPOCH + 600, EPOCH + 800, VICTIM)])
    later = later.with_columns(erspanip=pl.lit("192.0.2.201"))
    assert [page["pattern"]["dstIP"] for page in pages(replayed(pl.concat([earlier, later])))] == [VICTIM]
