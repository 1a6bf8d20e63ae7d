from base64 import b64encode

import pytest

from flowminer.config import Http
from flowminer.web.access import Access

HISTORY = ["/explore", "/explore/", "/api/v1/query"]
RELEASED = ["/", "/metrics", "/-/healthy", "/-/ready", "/api/v1/alerts", "/api/v1/patterns"]
OWN = {"authorization": "Bearer own"}


def basic(login):
    return {"authorization": f"Basic {b64encode(login.encode()).decode()}"}


def status(access, path, headers=(), method="GET", on_loopback=False):
    refusal = access.refusal(method, path, {"host": "localhost:10417"} | dict(headers), on_loopback)
    return refusal.status if refusal else 200


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text("configured")
    return tmp_path / "secret"


@pytest.mark.parametrize("path", HISTORY)
def test_off_loopback_the_history_needs_credentials_and_says_which(path):
    access = Access(Http(), "own")
    refusal = access.refusal("GET", path, {}, on_loopback=False)
    assert refusal.status == 401 and "state folder" in refusal.message and "bearer_token_file" in refusal.message
    assert [status(access, path, given) for given in (OWN, basic("me:own"), basic("own:"))] == [200, 200, 401]
    assert status(access, path, on_loopback=True) == 200
    assert status(Access(Http()), path, {"authorization": "Bearer "}) == 401


def test_the_released_paths_stay_open_where_they_were():
    assert {status(Access(Http(), "own"), path) for path in RELEASED} == {200}


def test_configured_credentials_open_the_history(secret):
    by_token, by_password = Http(bearer_token_file=secret), Http(username="noc", password_file=secret)
    for access in (Access(by_token, "own"), Access(by_password, "own")):
        assert [status(access, "/explore", given) for given in ({}, basic("noc:configured"), OWN)] == [401, 200, 200]


@pytest.mark.parametrize(("method", "path"), [("POST", "/api/v1/acks"), ("DELETE", "/api/v1/mutes/1")])
def test_acting_needs_a_token_even_on_loopback_and_a_password_is_none(secret, method, path):
    def answers(http, *given):
        return [status(Access(http, "own"), path, each, method, on_loopback=True) for each in given]

    assert answers(Http(), {}, {"flowminer-token": ""}, {"flowminer-token": "ow"}) == [401] * 3
    assert answers(Http(), OWN, {"flowminer-token": "own"}) == [200] * 2
    assert answers(Http(bearer_token_file=secret), {}, OWN, basic("me:configured")) == [401, 200, 200]
    login = basic("noc:configured")
    assert answers(Http(username="noc", password_file=secret), login, login | {"flowminer-token": "own"}) == [401, 200]


@pytest.mark.parametrize(
    ("headers", "wanted"),
    [
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://localhost:10417"}, 200),
        ({"origin": "https://flows.example.net"}, 200),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "rebound.example.org", "sec-fetch-site": "same-origin"}, 403),
    ],
)
def test_no_other_site_may_act_even_if_the_browser_adds_the_token(headers, wanted):
    access = Access(Http(external_url="https://flows.example.net/miner/"), "own")
    assert status(access, "/api/v1/mutes", basic("me:own") | headers, "POST", on_loopback=True) == wanted
