import pytest

from flowminer.alerts.actions import MOST_MUTES, Acknowledge, EndMute, NotFound, StartMute
from flowminer.errors import UsageError
from tests.engine.driving import T0, YEAR, Live, seconds, steady

WATCH = [{"match": "dstPort=443"}]


def act(live, kind, **body):
    answer = live.pipeline.act(kind.model_validate(body), live.now)
    live.advance()
    return answer


def mute(live, length="2h", **body):
    return act(live, StartMute, **body, **{"for": length})


def marks(live, key="muted", kind="frequent"):
    return [line.get(key) for line in live.lines(kind)]


@pytest.fixture
def live():
    """One alert is firing, on flows that are a year behind the wall clock."""
    live = Live(now=T0 + YEAR, watch=WATCH)
    live.follow(0, 30, flows=steady(0, 30))
    return live


def test_an_acknowledgement_lasts_through_slides_and_restarts_to_the_alerts_end(live):
    [fired] = live.view.firing
    act(live, Acknowledge, id=fired["id"][:4], note="on it")
    live.restart()
    live.follow(30, 60, flows=steady(30, 60))
    wanted = {"time": "2027-01-01T00:00:30Z", "note": "on it"}
    assert [(alert["time"], alert["acknowledged"]) for alert in live.view.firing] == [(fired["time"], wanted)]
    live.follow(60, 260, flows=steady(60, 260, dstPort=80))
    live.follow(260, 400, flows=steady(260, 400))
    lines = [(line["status"], line.get("acknowledged")) for line in live.feed if line["id"] == fired["id"]]
    assert lines == [("firing", None), ("firing", wanted), ("resolved", wanted), ("firing", None)]


def test_a_rise_in_severity_needs_a_new_acknowledgement_and_keeps_the_old_note(live):
    ledger = live.pipeline._engine.ledger
    acknowledged = act(live, Acknowledge, id=live.view.firing[0]["id"], note="on it")["alert"]
    ledger.fire(live.feed[0] | {"severity": "critical"})
    [line] = ledger.take_lines()
    assert "acknowledged" not in line and line["acknowledged_before"] == acknowledged["acknowledged"]


def test_a_mute_ends_by_the_wall_clock_though_no_flow_comes(live):
    answer = mute(live, match="dstIP=10.0.0.0/8", note="backup")
    assert seconds(answer["mute"]["until"]) == YEAR + 30 + 7200 and len(answer["alerts"]) == 1
    assert answer["alerts"][0]["time"] == live.feed[0]["time"] != live.feed[1]["time"]
    live.restart(down=7199)
    live.advance()
    assert marks(live) == [None, "backup"] and len(live.view.mutes) == 1
    live.wait(1)
    assert marks(live) == [None, "backup", None] and live.view.mutes == []


def test_flows_whose_time_races_ahead_do_not_end_a_mute():
    live = Live(watch=WATCH)
    mute(live, "1m", match="port=443")
    for start in range(0, 300, 10):
        live.read(steady(start, start + 10))
        live.wait(1)
    assert live.end > 200
    assert marks(live) == ["for 1 min"]


def test_a_repeated_mute_replaces_itself_and_outlives_a_reload_beside_the_configs(live):
    first = mute(live, match="dstPort=443 dstIP=10.0.0.1", note="first")["mute"]
    assert mute(live, "3h", match="dstIP=10.0.0.1  dstPort=443", note="second")["mute"]["id"] == first["id"]
    live.reload(watch=WATCH, mute=[{"match": "dstPort=443", "reason": "known"}, {"until": "2020-01-01"}])
    assert [(each.id, each.reason) for each in live.view.mutes] == [(first["id"], "second"), (None, "known")]
    act(live, EndMute, id=first["id"])
    assert marks(live) == [None, "first", "second", "known"]


def test_an_alert_with_no_pattern_of_flows_is_muted_by_its_id():
    live = Live(watch=WATCH)
    live.follow(0, 100, flows=steady(0, 100))
    live.wait(900)
    [stale] = live.lines("stale")
    assert mute(live, match="dstPort!=1", kinds="stale")["alerts"] == []
    mute(live, alert=stale["id"][:6], note="reboot")
    assert (marks(live, kind="stale"), marks(live)) == ([None, "reboot"], [None])


def test_what_cannot_be_done_changes_nothing(live):
    with pytest.raises(NotFound, match="no firing alert"):
        act(live, Acknowledge, id="zz")
    with pytest.raises(NotFound, match="no mute"):
        act(live, EndMute, id="zz")
    with pytest.raises(UsageError, match="dstPrt"):
        mute(live, match="dstPrt=443")
    for port in range(1, MOST_MUTES + 1):
        mute(live, match=f"srcPort={port}")
    with pytest.raises(UsageError, match="limit"):
        mute(live, match="dstPort=443")
    mute(live, "3h", match="srcPort=1")
    assert marks(live) == [None] and len(live.view.mutes) == MOST_MUTES


def test_filters_with_the_same_terms_in_other_groups_are_two_mutes(live):
    for match in ("port=1 proto=udp or port=2", "port=1 or proto=udp port=2", "port = 2 or proto=17 and port=1"):
        mute(live, match=match)
    assert len(live.view.mutes) == 2


def test_an_alert_that_rises_from_info_under_a_mute_has_not_paged(live):
    ledger = live.pipeline._engine.ledger
    ledger.fire(alert := live.feed[0] | {"id": "other", "severity": "info"})
    mute(live, match="dstPort=443")
    assert ledger.firing["other"]["muted_later"]
    ledger.fire(alert | {"severity": "warning"})
    assert "muted" in ledger.firing["other"] and "muted_later" not in ledger.firing["other"]
