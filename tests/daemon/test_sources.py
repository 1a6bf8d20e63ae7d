"""No source delays, skews or blinds the others, in the real process. Flows are written faster than they happened.

What takes minutes of the wall clock is in tests/windows, with a made-up one.
"""

import json
import shlex
import subprocess
import time
from datetime import UTC, datetime

import polars as pl
import pytest

from tests.daemon.process import FLOWMINER
from tests.engine.driving import T0, csv, stamped
from tests.windows.sites import (
    FAULTY,
    IS_FAULTY,
    TO_2128,
    VICTIM,
    a_file_each,
    exported,
    in_packets,
    incidents,
    skewed,
    warnings,
    written,
)

pytestmark = pytest.mark.slow

FLOOD, END = 360, 440


def append(daemon, files, start, end, step=20):
    """Each step is written once the last has been read."""
    for first in range(start, end, step):
        flows = daemon.metric("flows_total")
        for name, frame in files.items():
            path, rows = daemon.file.with_name(name), written(frame, first, first + step)
            with path.open("ab") as file:
                file.write(csv(rows, header=not file.tell()))
            flows += len(rows)
        daemon.until(lambda flows=flows: daemon.metric("flows_total") == flows)


def start(daemon, **settings):
    daemon.configure(**{"learning": "3m"} | settings)
    daemon.start()


def assert_only_the_flood_paged(daemon):
    pages = daemon.until(lambda: incidents(daemon.feed()), 60)
    assert [(page["kind"], page["pattern"].get("dstIP")) for page in pages] == [("surge", VICTIM)]
    return pages[0]


def test_exporters_with_wrong_clocks_in_one_file_and_a_new_one(daemon):
    offsets = {FAULTY: 300, "192.0.2.2": -8 * 3600, "192.0.2.3": TO_2128}
    frame = in_packets(exported(END, FLOOD, rate=300))
    frame = frame.filter((pl.col("erspanip") != "192.0.2.8") | (pl.col("true") >= 280))
    for number, (exporter, offset) in enumerate(offsets.items()):
        frame = skewed(frame, offset, 205 + 20 * number, which=pl.col("erspanip") == exporter)
    start(daemon)
    append(daemon, {"flows.csv": frame}, 0, 200, step=200)
    append(daemon, {"flows.csv": frame}, 200, END)
    assert_only_the_flood_paged(daemon)
    warned = [(pattern["erspanip"], offset) for _, pattern, offset in warnings(daemon.feed())]
    assert warned == [(exporter, pytest.approx(offset, abs=5)) for exporter, offset in offsets.items()]
    assert sorted(filter(None, daemon.metrics("clock_offset_seconds").values())) == sorted(dict(warned).values())
    assert daemon.metric("late_flows_total") == 0
    assert f"The clock of {FAULTY}" in daemon.get("/").text


def test_a_second_file_is_an_hour_behind_at_the_first_start(daemon):
    frame = skewed(exported(END, FLOOD, exporters=2, share=0.5), int(time.time()) - T0 - 240, which=pl.lit(True))
    files = a_file_each(skewed(frame, -3600))
    for name, rows in files.items():
        daemon.file.with_name(name).write_bytes(csv(written(rows, 0, 240)))
    start(daemon)
    daemon.until(lambda: daemon.metric("flows_total") == len(written(frame, 0, 240)) and daemon.metric("slides_total"))
    append(daemon, files, 240, END)
    assert_only_the_flood_paged(daemon)
    [(_, pattern, offset)] = warnings(daemon.feed())
    assert (pattern["series"].endswith("a.csv"), offset) == (True, pytest.approx(-3600, abs=25))
    assert daemon.metric("late_flows_total") == 0


def test_the_autumn_clock_change_with_one_file_in_local_time(daemon):
    change = int(datetime(2026, 10, 25, 1, tzinfo=UTC).timestamp())
    frame = skewed(exported(END, 0, exporters=2, share=0.5), change - T0 - 250, which=pl.lit(True))
    files = a_file_each(frame)
    local = (pl.col("time") * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone("Europe/Berlin")
    files["a.csv"] = files["a.csv"].with_columns(local.dt.strftime("%F %T%.3f"))
    start(daemon, timezone="Europe/Berlin")
    append(daemon, files, 0, 200, step=200)
    append(daemon, files, 200, END)
    daemon.until(lambda: daemon.metric("window_end_timestamp_seconds") >= change - 250 + END - 10)
    assert daemon.metric("window_flows") == pytest.approx(60 * 40, rel=0.1)
    assert (daemon.metric("late_flows_total"), daemon.metric("baseline_learned_ratio")) == (0, 1)
    assert [line for line in daemon.feed() if line["severity"] != "info"] == []


def test_a_flood_pages_while_the_other_file_has_stopped(daemon):
    files = a_file_each(exported(END, FLOOD, exporters=2, share=0.5).filter(~IS_FAULTY | (pl.col("true") < 300)))
    start(daemon)
    append(daemon, files, 0, 300, step=100)
    append(daemon, {"b.csv": files["b.csv"]}, 300, END)
    assert_only_the_flood_paged(daemon)
    assert (daemon.metric("late_flows_total"), warnings(daemon.feed())) == (0, [])


@pytest.mark.parametrize(("flooded", "paged_by"), [("slow", 1800), ("fast", 1620)])
def test_each_cluster_is_judged_at_its_own_cadence(daemon, flooded, paged_by):
    frame = exported(1800, 1560, rate=20, exporters=2, share=0.5)
    is_slow = pl.when(pl.col("dstIP") == VICTIM).then(flooded == "slow").otherwise(IS_FAULTY)
    frame = frame.with_columns(erspanip=pl.when(is_slow).then(pl.lit(FAULTY)).otherwise(pl.lit("192.0.2.2")))

    def drop_files(ends):
        for end in ends:
            for name, period, own in (("fast", 60, ~IS_FAULTY), ("slow", 300, IS_FAULTY)):
                if end % period == 0:
                    rows = written(frame.filter(own), end - period, end).drop("time")
                    daemon.file.with_name(stamped(end - period, name)).write_bytes(csv(rows))

    drop_files(range(60, 1560, 60))
    start(daemon, learning="10m")
    daemon.until(lambda: daemon.metric("slides_total") >= 25, 60)
    drop_files(range(1560, paged_by + 1, 60))
    assert_only_the_flood_paged(daemon)
    assert (daemon.metric("late_flows_total"), warnings(daemon.feed())) == (0, [])


def test_a_stray_file_with_times_among_stamped_ones_and_the_command_of_their_evidence(daemon):
    frame = exported(1800, 1560, rate=10, exporters=2)
    files = {stamped(first, "a"): written(frame, first, first + 300).drop("time") for first in range(0, 1800, 300)}
    *earlier, last = files
    for name in earlier:
        daemon.file.with_name(name).write_bytes(csv(files[name]))
    start(daemon, learning="10m")
    daemon.until(lambda: daemon.metric("slides_total") == len(earlier))
    append(daemon, {"stray.csv": exported(1800, 0, rate=30)}, 1000, 1200, step=200)
    daemon.until(lambda: daemon.metric("slides_total") > len(earlier))
    assert daemon.metric("baseline_learned_ratio") == 1
    daemon.file.with_name(last).write_bytes(csv(files[last]))
    _, *arguments = shlex.split(assert_only_the_flood_paged(daemon)["evidence"]["command"])
    lines = subprocess.check_output([*FLOWMINER, *arguments, "--json"]).splitlines()
    largest = max(map(json.loads, lines), key=lambda line: line["count"])
    assert (largest["pattern"]["dstIP"], largest["count"]) == (VICTIM, len(frame.filter(dstIP=VICTIM)))
