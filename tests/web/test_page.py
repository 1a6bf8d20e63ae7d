import re
from dataclasses import replace

import pytest

from flowminer.alerts.history import paired
from flowminer.engine.view import Health, SeriesView, View
from flowminer.web.page import wording
from flowminer.web.page.charts import chart, sparkline
from flowminer.web.page.render import render_page
from tests.engine.driving import Live, stamped, steady
from tests.web.views import (
    BUSY,
    CLOCK,
    DROP,
    END,
    FLOOD,
    FREQUENT,
    LEARNING,
    QUIET,
    SLOW,
    TROUBLED,
    UNFILLED,
    UNWELL,
    VOLUME,
    WELL,
    at,
    pattern,
    report_of,
    resolved,
)

AWAITED = SeriesView("flows_b.csv", 9, 0.0, 2.0, stale=False, awaited=True)


def heading(html):
    return re.search("<h1>(.*)</h1>", html)[1]


@pytest.mark.parametrize(
    ("view", "health", "expected"),
    [
        (View(), Health(), "Starting"),
        (View(), WELL, "Waiting for flows"),
        (LEARNING, WELL, "Learning the baseline"),
        (QUIET, WELL, "All quiet"),
        (QUIET, UNWELL, "Needs attention"),
        (QUIET, replace(WELL, alive=False), "Stalled"),
        (replace(QUIET, firing=[FLOOD | {"muted": "a drill"}]), WELL, "Nothing is paging"),
        (replace(QUIET, firing=[FREQUENT | {"severity": "warning"}]), WELL, "1 incident"),
        (BUSY, WELL, "3 incidents"),
        (replace(QUIET, series=[*QUIET.series, AWAITED]), WELL, "Waiting for 1 series"),
        (replace(BUSY, series=[*QUIET.series, AWAITED]), WELL, "3 incidents"),
        (replace(BUSY, series=[AWAITED], input_stopped=True), WELL, "No flows are coming"),
        (replace(QUIET, unknown_fields={"acton": "did you mean action?"}), WELL, "Needs attention"),
    ],
)
def test_the_heading_tells_the_state(view, health, expected):
    assert heading(render_page(view, health)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("period", "within"), [(10, 60), (300, 600)])
@pytest.mark.parametrize("settings", [{}, {"window": "1000rows"}])
def test_the_heading_says_when_some_or_all_sources_stop(period, within, settings):
    live = Live(learning="1m", **settings)

    def deliver(clusters, start, end):
        for time in range(start, end, period):
            live.wait(period)
            for cluster in clusters:
                live.read(steady(time, time + period), stamped(time // 300 * 300, cluster))
        return heading(render_page(live.view, WELL))

    assert deliver("ab", 0, 1200) == "All quiet"
    assert deliver("a", 1200, 1200 + within) == "Waiting for 1 series"
    assert re.search(r"flowevent_b.csv</code> <span class=\"kind\">awaited", render_page(live.view, WELL))
    assert deliver("", 0, within) == "No flows are coming"


def test_notices_name_what_is_awaited_unknown_or_not_followed():
    view = replace(BUSY, series=[AWAITED], unknown_fields={"acton": "did you mean action?"}, unfollowed=2)
    for notice in ("Silent for longer than usual", "did you mean action?", "2 small changes not followed"):
        assert notice in render_page(view, WELL) and notice not in render_page(BUSY, WELL)


def test_input_alerts_are_cards_on_the_page_and_in_the_report():
    view = replace(QUIET, firing=[CLOCK, UNFILLED], history=[resolved(CLOCK, summary="is right again")])
    for html in (render_page(view, WELL), report_of(view, [CLOCK, UNFILLED])):
        assert set(re.findall(r'<article .* data-alert="(\w+)"', html)) == {CLOCK["id"], UNFILLED["id"]}
        assert CLOCK["summary"] in html and UNFILLED["summary"] in html
    assert "is right again" in render_page(view, WELL)


def test_volume_is_shown_in_bits_and_packets_a_second():
    page = render_page(replace(QUIET, firing=[VOLUME]), WELL)
    for text in ("in bytes", "<dd>2.5 Gbit/s", "<dd>40 Mbit/s", "Packets a second", "210k/s", "Share of all bytes"):
        assert text in page and text not in render_page(BUSY, WELL)


def test_an_incident_says_why_it_did_not_page_and_when_it_really_ended():
    evidence = FLOOD["evidence"] | {"info_because": "it recurs daily"}
    quiet = FLOOD | {"severity": "info", "evidence": evidence}
    report = report_of(QUIET, [quiet, resolved(quiet, 150, ended=at(-30))])
    assert "Not paged: it recurs daily" in report and "02:58:00 to 02:59:30" in report


def test_text_of_any_field_stays_text():
    for html in (render_page(TROUBLED, UNWELL), report_of(TROUBLED, TROUBLED.firing)):
        assert "&lt;img src=x" in html
        assert not re.search("<img src=x|[\x1b\u202e\udcff]", html)


def test_doubtful_figures_are_marked():
    for mark in ("Baseline 40% learned", "Provisional", "Estimates", "≈5,210"):
        assert mark in render_page(LEARNING, WELL) and mark not in render_page(QUIET, WELL)


def test_windows_of_rows_show_no_made_up_times():
    window = {"start": "1970-01-01T00:30:50Z", "end": "1970-01-01T00:32:20Z", "flows": 2000, "rows": [1001, 3000]}
    page = render_page(replace(QUIET, clock="rows", window=window, firing=[FLOOD | {"window": window}]), WELL)
    assert "as of row 3,000" in page and not re.search(r"\b\d\d:\d\d\b", page)


def test_the_worst_incident_comes_first():
    assert re.findall(r'<article .* data-alert="(\w+)"', render_page(BUSY, WELL)) == [
        FLOOD["id"],
        SLOW["id"],
        DROP["id"],
    ]


@pytest.mark.parametrize(
    ("write", "cases"),
    [
        (wording.amount, {0: "0", 0.0412: "0.0412", 18.34: "18.3", 9999: "9,999", 52_140: "52.1k", 999_900: "1M"}),
        (wording.percent, {0: "0%", 0.0001: "<0.1%", 0.314: "31%", 0.999: ">99%", 1: "100%"}),
        (wording.duration, {-3: "0 s", 59.6: "1 min", 200: "3 min 20 s", 7210: "2 h", 273_600: "3 d 4 h"}),
        (wording.size, {0: "0 B", 999_999: "1 MB", 52_400_000: "52.4 MB"}),
        (wording.bit_rate, {0: "0 bit/s", 999_999: "1 Mbit/s", 2.5e9: "2.5 Gbit/s"}),
        (wording.visible, {"büro 東京": "büro 東京", "a\n\x1b\u202e\udcff": r"a\n\x1b\u202e\udcff"}),
    ],
)
def test_wording(write, cases):
    assert {value: write(value) for value in cases} == cases


def test_a_chart_is_drawn_to_scale_from_zero_and_leaves_gaps():
    drawn = chart([0, 10, 20, 40], {"flows": [0, 190, None, 100]}, wording.amount, usual=50, bands=[(30, 99)])
    assert drawn.lines[0].path == "M0.0,100.0 25.0,5.0M100.0,50.0 100.0,50.0"
    assert [(level.at, level.label) for level in drawn.levels] == [(100, "0"), (50, "100"), (0, "200")]
    assert (drawn.usual, drawn.bands[0].at, drawn.bands[0].width) == (75, 75, 25)


def test_a_logarithmic_chart_gives_each_decade_the_same_height():
    drawn = chart([0, 1, 2, 3], {"p50": [0, 1, 10, 100]}, wording.amount, logarithmic=True)
    assert drawn.lines[0].path == "M0.0,100.0 33.3,100.0 66.7,50.0 100.0,0.0"
    assert [level.label for level in drawn.levels] == ["1", "10", "100"]


def test_charts_of_next_to_nothing():
    assert chart([], {"flows": []}, str) is chart([1], {"flows": [None]}, str) is None
    assert chart([END], {"flows": [0]}, str).lines[0].path == "M100.0,100.0 100.0,100.0"
    assert sparkline([]).path == sparkline([None]).path == ""


@pytest.mark.parametrize("seconds", [30, 3600, 86_400, 400 * 86_400])
def test_any_span_has_a_few_distinct_ticks(seconds):
    labels = [tick.label for tick in chart([END, END + seconds], {"flows": [1, 1]}, str).ticks]
    assert 1 <= len(set(labels)) == len(labels) <= 5


def test_a_report_pairs_each_firing_line_with_its_own_resolution():
    peak = {"time": at(-50), "value": 999.0}
    again = FLOOD | {"evidence": FLOOD["evidence"] | {"onset": at(-10)}}
    feed = [
        FREQUENT,
        FLOOD,
        SLOW,
        resolved(FLOOD, -30, summary="over", evidence=FLOOD["evidence"] | {"peak": peak}),
        again,
    ]
    _, first, slow, second = paired(feed, [SLOW | {"count": 7}])
    assert (first.summary, first.evidence["peak"], first.end - first.start) == ("over", peak, 90)
    assert (slow.alert["count"], slow.end, second.end) == (7, None, None)
    report = report_of(QUIET, feed, ["flows.csv"])
    assert heading(report) == "3 incidents" and report.count("still firing at the end") == 2
    assert "999/s" in report and "1 frequent alert" in report


def test_an_incident_that_outlasts_its_mute_is_still_one_incident():
    [incident] = paired([FLOOD | {"muted": "a drill"}, FLOOD, resolved(FLOOD)], [])
    assert incident.pages and incident.end == END


def test_a_report_does_not_call_unjudged_input_quiet():
    assert heading(report_of(View(), [])) == "Too short to judge"
    assert heading(report_of(QUIET, [FREQUENT])) == "No incidents"


@pytest.mark.parametrize(
    ("search", "shown"),
    [
        ("switch 1", ["erspanip=192.0.2.1"]),
        ("dstPort=44", []),
        ("10.2. dstPort=443", ["dstIP=10.2.1.17 dstPort=443 rtt=2-5"]),
        ("port=80 or host=10.2.0.0/16", ["dstIP=10.2.1.17 dstPort=443 rtt=2-5", "srcIP=10.1.0.0/24 dstPort=80"]),
    ],
)
def test_the_filter_is_the_language_of_where(search, shown):
    switches = [pattern({"erspanip": address}, 0.1) for address in ("192.0.2.1", "192.0.2.11")]
    html = render_page(replace(QUIET, patterns=[*QUIET.patterns, *switches]), WELL, search=search)
    assert re.findall(r'<tr data-key="(\w+=[^"]*)"', html) == shown and ('id="no-match"' in html) == (not shown)


def test_a_bad_filter_says_what_is_wrong():
    html = render_page(QUIET, WELL, search="<b>")
    assert "That is not a filter: &#39;&lt;b&gt;&#39; is no address" in html and '<b>"' not in html
