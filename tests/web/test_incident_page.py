import re
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from html import unescape
from urllib.parse import parse_qs, urljoin, urlsplit

import httpx
import pytest

from flowminer.config import Http
from flowminer.engine.view import View
from flowminer.schema.filters import Filter
from flowminer.store import database
from flowminer.store.incidents import write_incidents
from flowminer.web.access import Access
from flowminer.web.page.incident_page import render_incident
from flowminer.web.page.render import render_page
from tests.web.test_page import heading
from tests.web.views import (
    BUSY,
    FLOOD,
    HOSTILE,
    QUIET,
    SLOW,
    STALE,
    TROUBLED,
    VOLUME,
    WELL,
    at,
    report_of,
    resolved,
    serving,
)


def run_at(offset, seq):
    firing = FLOOD | {"seq": seq, "evidence": FLOOD["evidence"] | {"onset": at(offset)}}
    return [firing, resolved(firing, offset + 60, seq=seq + 1)]


@pytest.fixture
def health(tmp_path):
    """Its history has two ended runs of the flood and an open one, and a watch."""
    watch = SLOW | {"kind": "frequent", "id": "9f99aa"}
    with closing(sqlite3.connect(tmp_path / database.FILE_NAME)) as state, state:
        for statement in (*database.TABLES, f"PRAGMA user_version = {database.FORMAT}"):
            state.execute(statement)
        lines = [*run_at(-7200, 10), *run_at(-3600, 20), watch, resolved(watch, seq=30), FLOOD]
        write_incidents(state, lines, time.time() - 29 * 86400)
    return replace(WELL, state_dir=tmp_path)


def links(html, base):
    return [urljoin(base, unescape(href)) for href in re.findall(r'<a [^>]*href="([^"]*)"', html)]


def test_off_loopback_only_the_incidents_of_the_main_page_need_no_credentials(health, monkeypatch):
    monkeypatch.setattr("flowminer.web.server.is_loopback", lambda _: False)
    view = replace(QUIET, firing=[FLOOD], history=run_at(-3600, 20)[1:])
    with serving(view, health) as site, httpx.Client(base_url=f"{site.url}incidents/", trust_env=False) as client:
        site.server._access = Access(Http(), "own")
        paths = [f"{FLOOD['id']}?began={at(offset)}" for offset in (-3600, -7200)] + ["9f99aa", "unknown"]
        assert [client.get(path).status_code for path in paths] == [200, 401, 401, 401]
        assert [client.get(path, auth=("", "own")).status_code for path in paths] == [200, 200, 200, 404]
        assert client.get(FLOOD["id"]).text.count('class="past') == 2
        assert "Basic" in client.get("9f99aa").headers["www-authenticate"]


def test_an_id_shows_its_latest_incident_and_lists_the_earlier_ones(health):
    view = replace(QUIET, firing=[FLOOD | {"summary": "as of now"}], history=run_at(-3600, 20)[1:])
    with serving(view, health) as site, httpx.Client(trust_env=False) as client:
        latest = client.get(f"{site.url}incidents/{FLOOD['id']}")
        assert (heading(latest.text), latest.text.count('class="past')) == ("Firing", 3) and "as of now" in latest.text
        first = client.get([link for link in links(latest.text, str(latest.url)) if "began=" in link][-1]).text
        assert heading(first) == "Ended" and "It came back later" in first
        assert "01:00:00 to 01:01:00" in re.search("(?s)<article.*</article>", first)[0]
        assert "This watch alert is over" in client.get(f"{site.url}incidents/9f99").text
        assert heading(client.get(f"{site.url}incidents/9f").text) == "Which incident?"
        unknown = client.get(f"{site.url}incidents/<b>")
        assert unknown.status_code == 404 and "last 30 days has the id &lt;b&gt;" in unknown.text


def test_the_page_works_while_the_daemon_starts_and_without_a_history(health, tmp_path):
    html, status = render_incident(View(), replace(health, ready=False), FLOOD["id"], None)
    assert (heading(html), status) == ("Firing", 200) and "flowminer is starting" in html
    assert heading(render_incident(BUSY, WELL, BUSY.history[0]["id"], None)[0]) == "Ended"
    assert "older ones are not kept" in render_incident(BUSY, WELL, "abc", None)[0]
    (tmp_path / database.FILE_NAME).write_text("damaged" * 999)
    html, status = render_incident(BUSY, health, FLOOD["id"], None)
    assert status == 200 and "The history cannot be read" in html


def test_every_link_stays_behind_a_proxys_prefix_and_every_filter_in_one_is_valid():
    pages = {"": render_page(TROUBLED, WELL)}
    for alert in (*TROUBLED.firing, FLOOD):
        pages[f"incidents/{alert['id']}"] = render_incident(replace(QUIET, firing=[alert]), WELL, alert["id"], None)[0]
    for path, html in pages.items():
        assert HOSTILE[:20] not in html
        for link in links(html, f"https://proxy.example/flowminer/{path}"):
            assert re.match(r"https://proxy.example/flowminer/($|explore|incidents/\w+|metrics|api/)", link)
            for where in parse_qs(urlsplit(link).query).get("where", []):
                assert "onerror" in where or Filter.parse(where).fields
    assert "explore?" not in pages[f"incidents/{STALE['id']}"]
    assert "<a " not in report_of(QUIET, [FLOOD])


def test_a_value_narrows_the_explorer_to_itself_over_the_incidents_time():
    html, _ = render_incident(replace(QUIET, history=[resolved(VOLUME)]), WELL, VOLUME["id"], None)
    queries = [parse_qs(urlsplit(link).query) for link in links(html, "http://localhost/incidents/x")]
    span = {"since": [at(-120 - 900)], "until": [at(900)], "weight": ["bytes"]}
    for where in ("dstIP=10.2.4.4", "dstIP=10.2.4.4 srcIP=203.0.113.6", "srcIP=10.2.9.0/24"):
        assert {"where": [where], **span} in queries


def test_an_incident_of_the_first_release_keeps_its_sentence_and_its_level():
    old = FLOOD | {"evidence": {key: held for key, held in FLOOD["evidence"].items() if key != "height"}}
    over = resolved(old, summary="It is over", evidence=old["evidence"] | {"now": {"share": 0.002, "rate": 0.0}})
    html = report_of(QUIET, [old, over])
    assert f"{FLOOD['summary']}. It is over" in html and "near its height" in html
    assert '"number">31%<' in html and '"number">0.2%<' not in html
