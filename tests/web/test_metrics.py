import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from flowminer.engine.view import Health, SeriesView, View
from flowminer.web.metrics import METRICS, MOST_SERIES, registry
from tests.web.views import BUSY, FLOOD, LEARNING, QUIET, TROUBLED, UNWELL, WELL

ROOT = Path(__file__).parents[2]


def scrape(view, health=WELL):
    return generate_latest(registry(lambda: view, lambda: health))


def samples(name, view, health=WELL):
    return {
        tuple(value for _, value in sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(scrape(view, health).decode())
        for sample in family.samples
        if sample.name == f"flowminer_{name}"
    }


def test_counters_start_at_zero():
    assert samples("flows_total", View()) == samples("window_flows", View()) == {(): 0}
    assert list(samples("alerts_firing", View()).values()) == [0] * 18
    assert samples("rejected_lines_total", QUIET) == {("columns",): 3, ("address",): 0}


def test_a_pattern_has_series_only_while_it_is_in_the_window():
    views = [QUIET]
    scraped = registry(lambda: views[-1], Health)
    label = {"pattern": "dstIP=10.2.1.17 dstPort=443 rtt=2-5"}
    assert scraped.get_sample_value("flowminer_pattern_flows", label) == 5210
    assert scraped.get_sample_value("flowminer_pattern_support_ratio", label) == 0.31
    views.append(replace(QUIET, patterns=QUIET.patterns[1:]))
    assert scraped.get_sample_value("flowminer_pattern_flows", label) is None


def test_bytes_are_not_called_flows():
    weighted = replace(QUIET, weight="bytes")
    assert (len(samples("pattern_flows", weighted)), len(samples("pattern_bytes", weighted))) == (0, 4)


def test_muted_and_info_alerts_do_not_page():
    assert len(samples("page_firing", BUSY)) == 3
    assert (FLOOD["id"], "surge", "dstIP=10.2.9.0/24 srcPort=53", "critical") in samples("page_firing", BUSY)
    muted = replace(QUIET, firing=[*QUIET.firing, FLOOD | {"muted": "a drill"}])
    assert samples("page_firing", muted) == {}
    assert samples("alerts_muted", muted) == {(): 1}
    assert [key for key, firing in samples("alerts_firing", muted).items() if firing] == [("frequent", "info")]


def test_learning_provisional_and_estimated_figures_are_marked():
    names = ("baseline_learned_ratio", "window_provisional", "window_estimated")
    assert [samples(name, LEARNING)[()] for name in names] == [0.4, 1, 1]
    assert [samples(name, QUIET)[()] for name in names] == [1, 0, 0]


def test_series_labels_are_capped_and_keep_the_stale():
    many = [SeriesView(f"probe{number}", number, 0, 0, number == 0) for number in range(1000)]
    stale = samples("series_stale", replace(QUIET, series=many))
    assert len(stale) == MOST_SERIES and stale["probe0",] == 1


def test_offsets_are_capped_and_keep_the_largest():
    offsets = {("flows.csv", f"10.0.{number // 256}.{number % 256}"): 0.0 for number in range(1000)}
    found = samples("clock_offset_seconds", replace(QUIET, offsets=offsets | {("z.csv", ""): -3600.0}))
    assert len(found) == MOST_SERIES and found["", "z.csv"] == -3600


def test_what_is_awaited_unknown_or_not_followed_is_counted():
    names = ("series_awaited", "unknown_fields", "unfollowed_changes_total")
    assert [list(samples(name, TROUBLED).values()) for name in names] == [[1], [1], [3]]
    assert [list(samples(name, QUIET).values()) for name in names] == [[0], [0], [0]]


@pytest.mark.parametrize(("view", "health"), [(View(), Health()), (BUSY, WELL), (TROUBLED, UNWELL)])
def test_promtool_finds_nothing_wrong(program, view, health):
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=scrape(view, health), capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_the_manual_lists_every_metric_as_declared():
    rows = re.findall(r"^\| `flowminer_(\w+)(?:\{(.*?)\})?` \| (.*) \|$", (ROOT / "docs/metrics.md").read_text(), re.M)
    assert rows == [(metric.name, ",".join(metric.labels), metric.help) for metric in METRICS]
    assert all(metric.type == ("counter" if metric.name.endswith("_total") else "gauge") for metric in METRICS)
