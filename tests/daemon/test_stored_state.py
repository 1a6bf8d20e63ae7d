"""The real daemon goes on from a state of each format, which was stored in the middle of a flood."""

import lzma

import pytest

from flowminer.store.database import FILE_NAME, FORMAT
from flowminer.store.incidents import read_incidents
from tests.daemon.make_stored_state import AFTER, BEFORE, FOLDER, HOME, relocate, write_before
from tests.daemon.process import VICTIM, flows

pytestmark = pytest.mark.slow

every_format = pytest.mark.parametrize("number", range(1, FORMAT + 1))


def resume(daemon, number, rows):
    """Returns the id of the incident that was firing, once it has ended."""
    daemon.state.mkdir()
    (daemon.state / FILE_NAME).write_bytes(lzma.decompress((FOLDER / f"format{number}.db.xz").read_bytes()))
    (incident,) = read_incidents(daemon.state)
    relocate(daemon.state, HOME, daemon.folder)
    write_before(daemon)
    daemon.start()
    daemon.until(lambda: daemon.metric("files") == 1)
    daemon.write(rows)
    daemon.until(lambda: daemon.metric("flows_total") == (BEFORE + rows).count("\n") - (BEFORE + rows).count("srcIP"))
    daemon.until(lambda: daemon.feed(id=incident.firing["id"], status="resolved"))
    assert not list(daemon.state.glob("damaged-*")) and "learning" not in daemon.log()
    return incident.firing["id"]


def incidents(daemon):
    return [line for line in daemon.feed() if line["kind"] != "frequent"]


@every_format
def test_a_stored_state_continues_to_the_feed_of_replay(daemon, number):
    firing = resume(daemon, number, AFTER)
    expected = daemon.replay()
    assert daemon.stop() == 0
    assert [(line["id"], line["status"]) for line in incidents(daemon)] == [(firing, "resolved")]
    (incident,) = read_incidents(daemon.state)
    assert incident.resolved["reason"] == "recovered" and incident.resolved["ended"] == "2026-01-01T00:15:00Z"
    continued = daemon.feed()
    if number == 1:  # another detector found the incident, so only the windows are the same
        continued, expected = (
            [line | {"seq": 0} for line in lines if line["kind"] == "frequent"] for lines in (continued, expected)
        )
    # The stored incident had no census, so its ties among values that hardly occur fall differently.
    for line in (*continued, *expected):
        for held in line["evidence"].get("fields", {}).values():
            held["top"] = [top for top in held["top"] if top["share"] >= 0.01]
    assert continued and continued == expected[-len(continued) :]


@every_format
def test_a_flood_just_after_the_restart_pages(daemon, number):
    second = flows(725, 850, range(725, 850)).splitlines(keepends=True)
    second = [row.replace(f"{VICTIM},80", "10.8.8.8,25") for row in second if VICTIM in row]
    firing = resume(daemon, number, "".join(sorted([*AFTER.splitlines(keepends=True), *second])))
    assert [line["status"] for line in daemon.feed(id=firing)] == ["resolved"]
    first, *others = [line for line in incidents(daemon) if line["id"] != firing]
    assert first["pattern"]["dstIP"] == "10.8.8.8" and first["time"] <= "2026-01-01T00:13:00Z"
    assert {line["id"] for line in others} <= {first["id"]}


def test_columns_that_release_0_1_did_not_read_are_no_change(daemon):
    header, *_ = BEFORE.partition("\n")
    rows = AFTER.replace("\n", ",900,2,1000,ACK\n")
    firing = resume(daemon, 1, f"{header},bytes,packets,sampling_rate,tcpFlags\n{rows}")
    assert [(line["id"], line["status"]) for line in incidents(daemon)] == [(firing, "resolved")]
