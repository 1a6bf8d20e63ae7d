"""The real process, from the outside."""

import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from itertools import pairwise

import pytest

from flowminer.store.database import write_rows
from flowminer.store.incidents import read_incidents
from tests.daemon.process import FLOWMINER, HEADER, RATE, VICTIM, flows
from tests.delivery.receivers import Hook, RealAlertmanager

pytestmark = pytest.mark.slow


def statuses(hook):
    return [status for _, status in hook.told()]


def patterns(daemon):
    return {text: count for (text,), count in daemon.metrics("pattern_flows").items()}


def test_torn_rows_are_counted_once_and_patterns_come_and_go(daemon):
    daemon.configure(state_dir=None, min_support="20%")
    daemon.start(WATCHDOG_USEC="2000000")
    assert daemon.get("/-/ready").status_code == daemon.get("/-/healthy").status_code == 200
    rng = random.Random(0)

    def append(text):
        cuts = [0, *sorted(rng.sample(range(len(text)), 6)), len(text)]
        for start, end in pairwise(cuts):
            daemon.write(text[start:end])
            whole_rows = max(0, daemon.file.read_text().count("\n") - 1)
            daemon.until(lambda rows=whole_rows: daemon.metric("flows_total") == rows)

    append(HEADER + flows(0, 200, flood=range(100, 200)))
    daemon.until(lambda: any(VICTIM in line["pattern"].values() for line in daemon.feed(status="firing")))
    window = daemon.get("/api/v1/patterns").json()
    shares = {each["pattern"]["dstIP"]: each["count"] / window["window"]["flows"] for each in window["patterns"]}
    assert shares == {VICTIM: 0.5, "10.1.0.1": 0.25, "10.2.0.2": 0.25}

    append(flows(200, 400))
    (resolved,) = daemon.until(lambda: daemon.feed(status="resolved"))
    assert resolved["pattern"]["dstIP"] == VICTIM
    assert patterns(daemon) == {
        "dstIP=10.1.0.1 dstPort=443 erspanip=10.0.0.1 rtt=10-20": 30 * RATE,
        "dstIP=10.2.0.2 dstPort=5432 erspanip=10.0.0.1 rtt=1-2": 30 * RATE,
    }
    assert not any(daemon.metrics("rejected_lines_total").values())
    daemon.until(lambda: daemon.notices().count("WATCHDOG=1") > 1)
    assert daemon.stop() == 0
    assert "STOPPING=1" in daemon.notices() and daemon.log().count("from memory") == 1


def test_a_page_waits_for_alertmanager_across_a_kill_and_then_resolves_there(daemon, hook, program, tmp_path):
    alertmanager = RealAlertmanager(program("prometheus-alertmanager"), tmp_path / "alertmanager", hook)
    daemon.configure(alertmanagers=[{"urls": [alertmanager.url]}])
    daemon.write(HEADER + flows(0, 900))
    daemon.start()
    daemon.write(flows(900, 1020, flood=range(900, 1020)))
    (fired,) = daemon.until(lambda: daemon.feed(kind="surge"))
    daemon.until(lambda: any(daemon.metrics("delivery_failures_total").values()))
    daemon.stop(signal.SIGKILL)
    daemon.start()
    try:
        alertmanager.start()
        (there,) = daemon.until(alertmanager.alerts)
        assert there["labels"].items() >= {"dstIP": VICTIM, "alert_id": fired["id"], "kind": "surge"}.items()
        daemon.until(hook.told)
        assert read_incidents(daemon.state)[0].resolved is None
        daemon.write(flows(1020, 1400))
        daemon.until(lambda: alertmanager.alerts() == [] and len(hook.told()) > 1)
    finally:
        alertmanager.stop()
    assert statuses(hook) == ["firing", "resolved"]
    (incident,) = read_incidents(daemon.state, fired["id"][:4])
    assert [incident.firing, incident.resolved] == daemon.feed(kind="surge")


def test_a_backlog_pages_for_what_still_fires_and_reloads_take_effect_or_change_nothing(daemon, hook):
    daemon.configure(webhooks=[{"url": hook.url}])
    over = flows(900, 960, flood=range(900, 960)).replace(f"{VICTIM},80", "10.8.8.8,25")
    daemon.write(HEADER + flows(0, 900) + over + flows(960, 1500, flood=range(1380, 1500)))
    daemon.start()
    daemon.until(lambda: hook.told() and len(daemon.feed(kind="surge")) == 3)
    assert [body["commonLabels"]["dstIP"] for body in hook.accepted] == [VICTIM]

    daemon.configure(min_suport="5%")
    daemon.reload()
    assert daemon.notices()[0] == "RELOADING=1" and daemon.notices()[1].startswith("MONOTONIC_USEC=")
    assert daemon.metric("config_last_reload_successful") == 0 and "min_suport" in daemon.log()
    assert daemon.notices()[2].startswith("STATUS=The reload was refused") and "min_suport" in daemon.notices()[2]

    with Hook() as added:
        both = [{"url": hook.url}, {"url": added.url}]
        daemon.configure(webhooks=both, listen="127.0.0.1:0")
        daemon.reload()
        assert "STATUS=Watching" in daemon.notices()
        assert daemon.until(added.told) == hook.told()
        assert daemon.metric("config_last_reload_successful") == 1 and "listen takes a restart" in daemon.log()

        daemon.configure(webhooks=both, mute=[{"match": f"dstIP={VICTIM}"}])
        daemon.reload()
        daemon.write(flows(1500, 1530, flood=range(1500, 1530)))
        daemon.until(lambda: statuses(hook) == statuses(added) == ["firing", "resolved"])
        daemon.write(flows(1530, 1900))
        daemon.until(lambda: len(daemon.feed(kind="surge", status="resolved")) == 2)
        assert daemon.stop() == 0
        assert statuses(hook) == statuses(added) == ["firing", "resolved"]


def test_with_no_room_for_state_it_pages_from_memory_and_repeats_no_line(daemon, hook):
    def limit_files_to(size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    daemon.configure(webhooks=[{"url": hook.url}])
    daemon.write(HEADER + flows(0, 900))
    daemon.start()
    daemon.until(daemon.feed)
    limit_files_to(60_000)  # enough for the feed and the log
    daemon.write(flows(900, 1020, flood=range(900, 1020)))
    daemon.until(lambda: hook.told() and daemon.feed(kind="surge") and daemon.metric("degraded"))
    assert read_incidents(daemon.state) == [] and "goes on from memory" in daemon.log()
    daemon.stop(signal.SIGKILL)

    daemon.start()
    daemon.until(lambda: read_incidents(daemon.state))
    limit_files_to(60_000)
    daemon.write(flows(1020, 1400))
    daemon.until(lambda: daemon.feed(kind="surge", status="resolved") and daemon.metric("degraded"))
    limit_files_to(resource.RLIM_INFINITY)
    daemon.until(lambda: not daemon.metric("degraded"))
    assert read_incidents(daemon.state)[0].resolved
    assert daemon.stop() == 0
    assert daemon.feed() == daemon.replay()


def test_a_blocked_and_then_closed_standard_output_stops_no_page_and_keeps_its_lines(daemon, hook):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 4096)
    os.set_blocking(writer, True)
    daemon.configure(feed=None, webhooks=[{"url": hook.url}])
    daemon.write(HEADER + flows(0, 1020, flood=range(900, 1020)))
    daemon.start(stdout=writer)
    os.close(writer)
    daemon.until(hook.told)
    os.close(reader)
    daemon.write(flows(1020, 1400))
    daemon.until(lambda: statuses(hook) == ["firing", "resolved"] and daemon.metric("degraded"))
    assert daemon.stop() == 0

    daemon.configure(feed="/dev/stdout", webhooks=[{"url": hook.url}])
    with daemon.feed_file.open("wb") as output:
        daemon.start(stdout=output)
    daemon.until(lambda: daemon.feed(kind="surge", status="resolved"))
    assert [line["seq"] for line in daemon.feed()] == list(range(1, len(daemon.feed()) + 1))
    assert statuses(hook) == ["firing", "resolved"]


def test_a_second_daemon_is_refused_and_a_damaged_state_is_set_aside_but_for_its_history(daemon):
    daemon.write(HEADER + flows(0, 1020, flood=range(900, 1020)))
    daemon.start()
    second = subprocess.run([*FLOWMINER, "run", "--config", daemon.config], capture_output=True, text=True)
    assert second.returncode == 1 and "in use by another" in second.stderr and "Traceback" not in second.stderr
    (fired,) = daemon.until(lambda: daemon.feed(kind="surge"))
    assert daemon.stop(signal.SIGINT) == 0
    with closing(sqlite3.connect(daemon.state / "state.db")) as database, database:
        database.execute("UPDATE blobs SET data = zeroblob(length(data))")
    daemon.file.write_text(HEADER + flows(0, 100))
    daemon.start()
    daemon.until(lambda: daemon.metric("flows_total") == 100 * RATE)
    (aside,) = daemon.state.glob("damaged-*.db")
    assert aside.name in daemon.log() and "Traceback" not in daemon.log()
    (incident,) = read_incidents(daemon.state)
    assert incident.firing == fired and incident.resolved["reason"] == "interrupted"
    assert "interrupted" in subprocess.check_output([*FLOWMINER, "incidents", "--state-dir", daemon.state], text=True)


@pytest.mark.parametrize("key", ['["pipeline"]', '["tailer", "streams", 1]'])
def test_a_record_of_the_wrong_shape_stops_the_start_and_is_left_alone(daemon, key):
    daemon.write(HEADER + flows(0, 100))
    daemon.start()
    daemon.until(daemon.feed)
    assert daemon.stop() == 0
    with closing(sqlite3.connect(daemon.state / "state.db")) as database, database:
        write_rows(database, [(key, '{"renamed": 1}')])
    before = (daemon.state / "state.db").read_bytes()
    daemon.launch()
    assert daemon.process.wait(300) == 1
    assert "left alone" in daemon.log() and "Traceback" not in daemon.log()
    assert (daemon.state / "state.db").read_bytes() == before and not list(daemon.state.glob("damaged-*"))


def test_rows_that_read_as_nuls_count_once_when_they_are_filled_in(daemon):
    def write_with_hole(start):
        """Returns what fills it. The hole begins and ends in mid-row."""
        text = flows(start, start + 10).encode()
        place, cut = daemon.file.stat().st_size, len(flows(start, start + 5)) - 20
        daemon.write((text[:20] + bytes(cut - 20) + text[cut:]).decode())

        def fill():
            with daemon.file.open("r+b") as file:
                file.seek(place)
                file.write(text)

        return fill

    def counted(seconds):
        daemon.until(lambda: daemon.metric("flows_total") == seconds * RATE)

    daemon.write(HEADER + flows(0, 100))
    daemon.start()
    counted(100)
    daemon.write(flows(100, 101))
    fill = write_with_hole(101)
    counted(101)
    fill()
    counted(111)

    fill = write_with_hole(111)
    counted(116)  # the rows behind the hole, once it is overdue
    daemon.until(lambda: daemon.metric("unreadable_files") == 1)
    assert "read as NULs" in daemon.log()
    daemon.stop(signal.SIGKILL)
    fill()
    daemon.write(flows(121, 130))
    daemon.start()
    counted(130)
    daemon.until(lambda: daemon.metric("unreadable_files") == 0)
    assert daemon.metric("flows_total") == 130 * RATE and not any(daemon.metrics("rejected_lines_total").values())


def test_a_stop_during_the_first_compile_is_prompt_and_clean(daemon, tmp_path):
    cache = tmp_path / "cache"
    daemon.launch(NUMBA_CACHE_DIR=str(cache))
    daemon.until(lambda: any(cache.rglob("*.nbc")), 120)
    assert daemon.get("/-/ready").status_code == 503
    assert daemon.stop() == 0
    assert "READY=1" not in daemon.notices() and "Watching" not in daemon.log()


def test_the_process_fails_when_a_thread_dies(daemon):
    broken = "from flowminer.delivery.feed import FeedWriter; FeedWriter._send = None; import flowminer.__main__"
    daemon.write(HEADER + flows(0, 100))
    daemon.launch(command=[sys.executable, "-c", broken])
    assert daemon.process.wait(300) == 1
    assert "the thread of feed has died" in daemon.log()
