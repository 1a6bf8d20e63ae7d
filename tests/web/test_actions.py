import json
from dataclasses import replace

import httpx
import pytest

from flowminer.alerts.actions import MOST_CHARACTERS
from tests.web.acting import acting
from tests.web.views import HOSTILE, WELL

CLIENT = httpx.Client(trust_env=False)


@pytest.fixture
def site(tmp_path):
    with acting(tmp_path) as site:
        yield site


def post(site, path, body, **headers):
    headers = {"Authorization": f"Bearer {site.token}", "Content-Type": "application/json"} | headers
    content = body if isinstance(body, bytes) else json.dumps(body)
    return CLIENT.post(f"{site.url}api/v1/{path}", content=content, headers=headers)


def test_both_show_in_the_api_and_the_metrics_and_a_note_is_kept_as_it_is(site):
    note = (HOSTILE.encode(errors="ignore").decode() + "\n\0").ljust(MOST_CHARACTERS, "\N{FIRE}")
    assert post(site, "acks", {"id": site.id, "note": note}).json()["alert"]["acknowledged"]["note"] == note
    mute = post(site, "mutes", {"match": {"dstPort": 443}, "for": "2h", "note": note}).json()["mute"]
    [alert] = CLIENT.get(f"{site.url}api/v1/alerts").json()["alerts"]
    assert alert["acknowledged"]["note"] == alert["muted"] == note
    assert CLIENT.get(f"{site.url}api/v1/mutes").json() == {"mutes": [mute]}
    metrics = CLIENT.get(f"{site.url}metrics").text
    assert f'flowminer_alert_acknowledged{{id="{site.id}"}} 1' in metrics and 'mutes{source="timed"} 1' in metrics
    assert CLIENT.delete(f"{site.url}api/v1/mutes/{mute['id']}").status_code == 401
    ended = CLIENT.delete(f"{site.url}api/v1/mutes/{mute['id']}", auth=("", site.token))
    assert "muted" not in ended.json()["alerts"][0]


def test_a_bad_request_is_explained_and_changes_nothing(site):
    for path, body, status, words in [
        ("acks", {}, 400, "id: is required"),
        ("acks", {"id": ""}, 400, "id: must have at least 1"),
        ("acks", {"id": "ffff"}, 404, "no firing alert"),
        ("acks", {"id": site.id, "note": "x" * 1001}, 400, "note: is over the limit of 1,000"),
        ("acks", {"id": site.id, "note": ["x"]}, 400, "note: must be one value"),
        ("acks", {"id": site.id, "notes": "x"}, 400, "did you mean note?"),
        ("acks", {"id": site.id, "note": "\ud800"}, 400, "JSON"),
        ("acks", b"[" * 20_000, 400, "JSON"),
        ("acks", b"\xff", 400, "JSON"),
        ("acks", b" " * 40_000, 413, "32 KiB"),
        ("mutes", [], 400, "must hold keys"),
        ("mutes", {"for": "2h"}, 400, "say what to mute"),
        ("mutes", {"for": "2h", "kinds": []}, 400, "kinds:"),
        ("mutes", {"for": "2h", "match": ""}, 400, "match: a filter needs"),
        ("mutes", {"for": "2h", "match": "dstIP=10.0.0"}, 400, "match: '10.0.0' is not"),
        ("mutes", {"match": "dstPort=443"}, 400, "for: is required"),
        ("mutes", {"match": "dstPort=443", "for": 2}, 400, "for: '2' is not a duration"),
        ("mutes", {"match": "dstPort=443", "for": "999d"}, 400, "366d"),
    ]:
        answer = post(site, path, body)
        assert (answer.status_code, words in answer.text) == (status, True), answer.text
    assert post(site, "acks", {"id": site.id}, **{"Content-Type": "text/plain"}).status_code == 415
    assert post(site, "acks", {"id": site.id}, Authorization="").status_code == 401
    assert "access-control-allow-origin" not in CLIENT.options(f"{site.url}api/v1/acks").headers
    assert len(site.live.feed) == 1 and not site.live.view.mutes


def test_only_what_is_committed_is_answered_as_done(site, monkeypatch):
    site.health = replace(WELL, ready=False)
    assert "still starting" in post(site, "acks", {"id": site.id}).text
    site.health = WELL
    site.running.clear()
    with monkeypatch.context() as patch:
        patch.setattr("flowminer.web.actions.WAIT_SECONDS", 0.01)
        assert "nothing was changed" in post(site, "acks", {"id": site.id}).text
    site.running.set()
    site.unsaved = "the disk is full"
    answer = post(site, "mutes", {"kinds": "frequent", "for": "1h"})
    assert answer.status_code == 503 and "in force, but a restart may undo it: the disk is full" in answer.text
    assert [("muted" in alert, "acknowledged" in alert) for alert in site.live.view.firing] == [(True, False)]
