"""Made-up views of a pipeline, in the states that an operator meets."""

import math
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

from flowminer.config import Config
from flowminer.engine.view import Health, PatternView, ReceiverHealth, SeriesView, TrafficPoint, View
from flowminer.schema.patterns import pattern_text
from flowminer.web.page.report import render_report
from flowminer.web.server import Server

END = 1_767_236_400
HOSTILE = '</pre></script><img src=x onerror="document.title=1">{{7*7}}\\ \n\x1b[2J\u202e\udcff'
LONG_SIX = {
    "srcIP": "2001:db8:85a3:8d3f:1319:8a2e:3707:7348",
    "dstIP": "2001:db8:ffff:abcd:1234:5678:9abc:def0",
    "dstPort": "8443",
    "erspanip": "2001:db8:aaaa:bbbb:cccc:dddd:eeee:1",
}


def at(offset):
    return f"{datetime.fromtimestamp(END + offset, UTC):%Y-%m-%dT%H:%M:%SZ}"


WINDOW = {"start": at(-60), "end": at(0), "flows": 16806}


def pattern(fields, support, names=None):
    trend = [None if step == 4 else support * (1 + 0.2 * math.sin(step + support * 99)) for step in range(30)]
    return PatternView(fields, pattern_text(fields), round(support * 16806), support, trend, names or {})


def incident(id, kind, fields, severity="warning", usual=0.0, level=130.0, **changes):
    points = [{"time": at(step * 10), "value": level if step > -12 else usual} for step in range(-30, 1)]
    top = [{"value": f"203.0.113.{host}", "share": 0.4 / host} for host in range(2, 7)]
    evidence = {
        "now": {"share": 0.31, "rate": level},
        "usual": {"share": 0.0, "rate": usual},
        "onset": at(-120),
        "peak": points[-1],
        "timeline": {"measure": "slow_share" if kind == "slow" else "rate", "usual": usual, "points": points},
        "height": {"start": at(-70), "end": at(-10), "level": {"share": 0.33, "rate": level}},
        "rtt": {"unit": "ms", "now": {"p50": 31.5, "p90": 58, "p99": 140}, "usual": None},
        "fields": {"srcIP": {"distinct": 5210, "top": top}, "dstPort": {"distinct": 0, "top": []}},
        "patterns": [{"pattern": fields | {"erspanip": "192.0.2.1"}, "share": 0.8}],
        "related": [{"kind": "surge", "pattern": {"srcIP": "10.2.9.0/24"}, "relation": "replies"}],
        "samples": [{"srcIP": "203.0.113.2"} | fields, LONG_SIX],
        "names": {"10.2.9.0/24": "web rack"},
        "tcpdump": "dst net 10.2.9.0/24 and src port 53",
        "command": f"flowminer mine /var/log/flows --where '{pattern_text(fields)}'",
    }
    summary = f"{pattern_text(fields)} surged to 31% of flows (usually 0%)"
    line = {"version": 1, "seq": 1, "id": id, "time": at(-90), "status": "firing", "kind": kind, "severity": severity}
    line |= {"pattern": fields, "count": 5210, "support": 0.31, "summary": summary, "window": WINDOW}
    return line | {"evidence": evidence} | changes


def resolved(alert, offset=0, **changes):
    return alert | {"status": "resolved", "reason": "recovered", "time": at(offset)} | changes


FLOOD = incident("9f2c41d07ab3", "surge", {"dstIP": "10.2.9.0/24", "srcPort": "53"}, "critical")
SLOW = incident("5d1e0c77a2f4", "slow", {"erspanip": "192.0.2.2"}, usual=0.02, level=0.94)
DROP = incident("c07b9e3312aa", "drop", LONG_SIX, usual=22.0, level=0.0)
FREQUENT = incident("0a0a0a0a0a0a", "frequent", {"dstPort": "443"}, "info", evidence={})
STALE = incident("57a1e57a1e00", "stale", {"series": "flows_b.csv"}, evidence={"silent_seconds": 400.0})
CLOCK = incident(
    "c10cc10cc10c",
    "input",
    {"series": "flows_a.csv", "erspanip": "192.0.2.1"},
    summary="The clock of 192.0.2.1 in flows_a.csv is 5 min ahead; its times are corrected by that",
    evidence={"offset_seconds": 300.0},
)
UNFILLED = incident("f1e1df1e1d00", "input", {"field": "rtt"}, summary="flows_a.csv stopped filling rtt", evidence={})
VOLUME = incident("b175b175b175", "surge", {"dstIP": "10.2.4.4"}, usual=4e7, level=2.5e9, measure="bytes")
VOLUME["evidence"]["timeline"]["measure"] = "bps"
VOLUME["evidence"]["now"] = {
    "share": 0.01,
    "rate": 3,
    "bytes_share": 0.84,
    "bps": 2.5e9,
    "packets_share": 0.5,
    "pps": 2.1e5,
}
VOLUME["evidence"]["usual"] = {
    "share": 0.01,
    "rate": 3,
    "bytes_share": 0.07,
    "bps": 4e7,
    "packets_share": 0.02,
    "pps": None,
}

QUIET = View(
    clock="event",
    window=WINDOW,
    min_support=0.1,
    patterns=[
        pattern({"dstIP": "10.2.1.17", "dstPort": "443", "rtt": "2-5"}, 0.31, {"10.2.1.17": "shop"}),
        pattern({"srcIP": "10.1.0.0/16", "dstPort": "8080"}, 0.18),
        pattern({"srcIP": "10.1.0.0/24", "dstPort": "80"}, 0.14),
        pattern(LONG_SIX, 0.11),
    ],
    pattern_total=4,
    names={"10.2.1.17": "shop", "192.0.2.1": "switch 1", "192.0.2.11": "switch 11"},
    firing=[FREQUENT],
    learned=1.0,
    traffic=[
        TrafficPoint(at(step * 10), 2800, 280 + 25 * math.sin(step / 3), {"p50": 3.1, "p90": 9 + step % 3, "p99": 48})
        for step in range(-120, 1)
    ],
    rtt_unit="ms",
    series=[SeriesView("flows_a.csv", 1_204_113, time.time(), 2.0, False)],
    flows=1_204_113,
    rejected={"columns": 3, "address": 0},
    slides=430,
)
LEARNING = replace(
    QUIET, learned=0.4, provisional=True, window=WINDOW | {"estimated": True}, traffic=QUIET.traffic[-9:]
)
BUSY = replace(
    QUIET,
    firing=[FREQUENT, SLOW, DROP, FLOOD],
    history=[resolved(incident("77aa00bb11cc", "surge", {"srcIP": "10.1.3.7", "dstPort": "22"}), -20)],
)
_NASTY = incident("badbadbadbad", "surge", {"proto": HOSTILE}, summary=HOSTILE + "x" * 200)
_NASTY["evidence"] |= {"names": {HOSTILE: HOSTILE}, "tcpdump": HOSTILE, "info_because": HOSTILE}
TROUBLED = replace(
    QUIET,
    patterns=[pattern({"proto": HOSTILE}, 0.5, {HOSTILE: HOSTILE})],
    firing=[
        _NASTY,
        STALE,
        SLOW | {"muted": HOSTILE},
        VOLUME,
        CLOCK | {"pattern": {"series": HOSTILE, HOSTILE: HOSTILE}},
    ],
    history=[resolved(STALE, -200, reason="accepted")],
    series=[SeriesView(HOSTILE, 5, 0.0, 0.0, True, True)],
    offsets={(HOSTILE, HOSTILE): 300.0},
    unknown_fields={HOSTILE: HOSTILE},
    unfollowed=3,
    refused_files={HOSTILE: HOSTILE},
)

WELL = Health(ready=True, files=2, slide_seconds=0.02, receivers=[ReceiverHealth("alertmanager", delivered=4)])
UNWELL = Health(
    ready=True,
    degraded=HOSTILE,
    reload_ok=False,
    unreadable_files={"/var/log/flows/b.csv": "Permission denied"},
    unread_bytes=52_000_000,
    lag_seconds=400,
    receivers=[ReceiverHealth(HOSTILE, failures=9, queued=2, error=HOSTILE)],
)


def report_of(view, lines, paths=()):
    return render_report(view, lines, Config(paths=paths), {})


@contextmanager
def serving(view=QUIET, health=WELL, listen="127.0.0.1:0", **http):
    """A real server. Setting `view` or `health` on the result changes what it shows."""
    site = SimpleNamespace(view=view, health=health)
    site.server = Server(Config(listen=listen, http=http), lambda: site.view, lambda: site.health)
    site.server.start()
    site.url = site.server.url
    try:
        yield site
    finally:
        site.server.stop()
