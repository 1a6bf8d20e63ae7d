"""The tailer and the pipeline together, on real files."""

import json

import polars as pl
import pytest

import flowminer
from flowminer.engine.followed import CUT_SHORT_SECONDS
from flowminer.engine.judged import extent
from flowminer.engine.view import Health
from flowminer.files.paths import is_side_log
from flowminer.web.metrics import METRICS
from flowminer.web.page.report import render_report
from flowminer.web.page.status import notices
from flowminer.windows.series import MAX_SERIES
from tests.engine.driving import Live, csv, replay, rows, steady
from tests.files.following import Follower, append

FAST_LOG = b"03/01/2026-10:00:00.1  [**] [1:1:1] probe [**] {TCP} 192.0.2.1:1 -> 192.0.2.2:2\n"


class Following(Live):
    def __init__(self, folder, **settings):
        super().__init__(**settings)
        self.tailer = Follower(folder).tailer

    def poll(self):
        files, self.now = self.pipeline.files, self.now + 1
        files.forget(self.tailer.scan(self.now))
        files.locate(self.tailer.path_of, is_side_log)
        files.review_stopped(self.tailer.stopped)
        for stream, start in files.take_rewinds().items():
            self.tailer.rewind(stream, start)
        for series in self.tailer.waiting():
            while chunk := self.tailer.read(series):
                self.pipeline.ingest(chunk, self.now)
        self.advance()
        return self.view.flows, len(self.view.refused_files)


@pytest.fixture
def live(tmp_path):
    following = Following(tmp_path)
    yield following
    following.tailer.close()


def test_rows_refused_in_mid_file_are_read_once_the_settings_allow(live, tmp_path):
    append(file := tmp_path / "flows.csv", csv(steady(0, 10)))
    assert live.poll() == (100, 0)
    live.reload(weight="bytes")
    for start in (10, 20):
        append(file, csv(steady(start, start + 10), header=False))
        assert live.poll() == (100, 1)
    live.restart()
    assert (live.poll(), live.view.rejected["no_header"]) == ((100, 1), 200)
    live.reload()
    assert live.poll() == live.poll() == (300, 0)


@pytest.mark.parametrize("is_completed", [True, False])
@pytest.mark.parametrize(("indent", "lacking"), [(None, 20), (1, 20), (1, len(" }\n]\n"))])
def test_a_document_that_stays_cut_short_is_named(live, tmp_path, caplog, indent, lacking, is_completed):
    whole = json.dumps(rows(range(3)).to_dicts(), indent=indent).encode() + b"\n"
    append(file := tmp_path / "flows.json", whole[:-lacking])
    assert live.poll()[1] == live.poll()[1] == 0
    live.restart()
    live.now += CUT_SHORT_SECONDS
    assert live.poll()[1] == live.poll()[1] == 1
    assert any(f"{file}: ends with JSON that is cut short" in notice.detail for notice in notices(live.view, Health()))
    assert caplog.text.count("cut short") == 1
    append(file, whole[-lacking:]) if is_completed else file.unlink()
    for _ in range(2):
        assert live.poll()[1] == 0
        live.now += CUT_SHORT_SECONDS
    assert live.view.flows == 3 or not is_completed


def test_a_last_line_with_no_end_is_not_a_document_cut_short(live, tmp_path):
    records = rows(range(3)).to_dicts()
    append(tmp_path / "whole.json", json.dumps({"records": records}, indent=1).encode())
    append(tmp_path / "lines.json", "\n".join(map(json.dumps, records)).encode()[:-20])
    for _ in range(3):
        assert live.poll()[1] == 0
        live.now += CUT_SHORT_SECONDS


def test_a_column_that_looks_like_a_time_is_on_the_page_until_it_is_used(live, tmp_path):
    def hints():
        return [notice.detail for notice in notices(live.view, Health()) if "looks like one" in notice.detail]

    append(file := tmp_path / "flows.csv", csv(steady(0, 1).rename({"time": "noted"})))
    live.poll()
    live.restart()
    (hint,) = hints()
    assert hint.startswith(str(file)) and "{time: noted}" in hint
    live.reload(columns={"time": "noted"})
    append(file, csv(steady(1, 2), header=False))
    assert (live.poll(), hints()) == ((20, 0), [])


@pytest.mark.parametrize(("flows", "unit"), [(1, "flow"), (50, "row")])
def test_rows_are_called_flows_only_if_each_is_one(live, tmp_path, flows, unit):
    append(tmp_path / "flows.csv", csv(frame := steady(0, 2, flows=flows)))
    assert live.poll() == (20, 0)
    live.restart()
    _, view = replay(tmp_path / "stored", {"flows.csv": frame})
    assert (live.view.unit, extent(view, found=False)) == (unit, f"in 20 {unit}s")
    report = render_report(view, [], live.config, {})
    assert f"<dt>{unit.title()}s</dt><dd>20</dd>" in report
    assert ("20 flows" in report) == (flows == 1)


def test_a_long_file_is_at_fault_while_its_writer_is(live, tmp_path):
    append(file := tmp_path / "flows.csv", csv(steady(0, 500)) + b"torn\n")
    assert live.poll() == (5000, 0)
    append(file, b"1767225600,1,host,443\n" * 1500)
    assert live.poll() == (5000, 1)
    assert live.view.refused_files[str(file)].endswith("Line 5,003 is: 1767225600,1,host,443")
    append(file, csv(steady(500, 600), header=False))
    assert live.poll() == (6000, 0)


@pytest.mark.parametrize("flow_log", ["conn.log", "eve.json"])
def test_logs_beside_the_flows_are_no_fault_and_are_not_waited_for(live, tmp_path, flow_log):
    append(tmp_path / "stderr.log", b"listening on eth0\n")
    live.poll()
    append(tmp_path / flow_log, csv(steady(0, 60)))
    append(tmp_path / "fast.log", FAST_LOG * 3)
    append(tmp_path / "stats.log", b"uptime | Total | 8\n" * 500)
    assert (live.poll(), sum(live.view.rejected.values())) == ((600, 0), 0)
    live.now += 2
    live.advance([str(tmp_path / "stats.log")])
    assert live.view.slides and [series.name for series in live.view.series] == [str(tmp_path / flow_log)]
    assert live.pipeline.progress(str(tmp_path / "stats.log")) > live.pipeline.progress(str(tmp_path / flow_log))
    found = flowminer.mine(tmp_path)
    assert (found.total, found.rejected, found.refused) == (600, {}, {})


def test_a_backlog_in_one_chunk_is_slid_over_many_calls_with_the_same_feed():
    whole, stepwise = Live(), Live()
    for live in (whole, stepwise):
        live.read(steady(0, 300))
        live.now += 5
    whole.advance()
    slides = []
    while not slides or stepwise.pipeline.is_behind:
        stepwise.feed += stepwise.pipeline.advance(stepwise.now, [], lambda: False)
        slides.append(stepwise.view.slides)
        if len(slides) == 10:
            stepwise.restart()
            stepwise.feed += stepwise.pipeline.advance(stepwise.now, [], lambda: False)
            slides.append(stepwise.view.slides)
    assert slides[:-1] == list(range(1, whole.view.slides + 1))
    assert [line["id"] for line in stepwise.feed] == [line["id"] for line in whole.feed] != []


def test_the_cap_on_exporters_shows_in_the_log_the_metrics_and_the_page(caplog):
    live = Live()
    exporters = [f"10.9.{number // 250}.{number % 250}" for number in range(1200)]
    frame = rows([number / 200 for number in range(1200)] + [30] * 100)
    live.read(frame.with_columns(erspanip=pl.Series(exporters + exporters[:100])))
    live.wait(5)
    (metric,) = (metric for metric in METRICS if metric.name == "crowded_series")
    assert metric.read(live.view, Health()) == 1
    assert "Over 1,000 exporters" in [notice.title for notice in notices(live.view, Health())]
    assert caplog.text.count("past 1000 exporters in flows.csv") == 1


def test_the_cap_on_series_shows_in_the_metrics_and_the_page(live):
    live.read(rows([0]))
    (metric,) = (metric for metric in METRICS if metric.name == "series")
    for count in (MAX_SERIES - 1, MAX_SERIES):
        for number in range(1, count):
            live.pipeline.state.series.heard(f"site{number}.csv", "event", live.now, live.now)
        live.wait(1)
        assert metric.read(live.view, Health()) == count
        titles = [notice.title for notice in notices(live.view, Health())]
        assert ("2,000 series or more" in titles) == (count == MAX_SERIES)


def test_a_log_that_was_taken_for_flows_is_not_missed(live, tmp_path):
    header = b"#separator \\x09\n#path\tdns\n#fields\tts\tuid\tid.orig_h\tid.resp_h\tproto\ttrans_id\tquery\n"
    append(tmp_path / "dns.log", header + b"1767225600\tC1\t10.0.0.1\t10.0.0.53\tudp\t1\texample.com\n")
    live.reload(fields="+query")
    assert live.poll() == (1, 0)
    live.reload()
    assert (live.poll(), live.view.series) == ((1, 0), [])
