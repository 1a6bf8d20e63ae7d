import socket
import ssl
import subprocess
from dataclasses import replace

import httpx
import pytest

from flowminer.config import Config
from flowminer.engine.view import Health, View
from flowminer.errors import ConfigError, FlowminerError
from flowminer.web.server import Server
from tests.web.views import BUSY, HOSTILE, LEARNING, TROUBLED, UNWELL, WELL, serving

PATHS = ["", "metrics", "-/healthy", "-/ready", "api/v1/patterns", "api/v1/alerts"]
TRUST = ssl.create_default_context()


def get(site, path="", verify=TRUST, **options):
    return httpx.get(site.url + path, verify=verify, trust_env=False, **options)


@pytest.fixture(scope="module")
def site():
    with serving(external_url="https://flows.example.net/miner/") as site:
        yield site


@pytest.fixture
def certificate(tmp_path, program):
    def make():
        subprocess.run(
            f"{program('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
            " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem".split(),
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )
        return ssl.create_default_context(cafile=tmp_path / "cert.pem")

    return make


@pytest.mark.parametrize("path", PATHS)
def test_every_path_is_read_only_and_answers_in_any_state(site, path):
    for site.view, site.health in [(View(), WELL), (BUSY, WELL), (TROUBLED, UNWELL)]:
        response = get(site, path)
        assert response.status_code == 200
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]
    assert httpx.post(site.url + path, verify=TRUST, trust_env=False).status_code == 405
    assert get(site, path + "x").status_code == 404


def test_readiness_and_health_can_fail_separately(site):
    site.health = Health()
    assert (get(site, "-/healthy").status_code, get(site, "-/ready").status_code) == (200, 503)
    site.health = replace(WELL, alive=False)
    assert (get(site, "-/healthy").status_code, get(site, "-/ready").status_code) == (503, 200)


@pytest.mark.parametrize("path", ["api/v1/patterns", "api/v1/alerts"])
def test_the_api_says_how_far_to_trust_it(site, path):
    for site.view, doubtful in [(LEARNING, True), (BUSY, False)]:
        answer = get(site, path).json()
        assert [answer[key] for key in ("learning", "provisional", "estimated")] == [doubtful] * 3


def test_the_api_gives_alerts_and_patterns_unchanged(site):
    site.view = TROUBLED
    answer = get(site, "api/v1/alerts").json()
    assert (answer["alerts"], answer["history"]) == (TROUBLED.firing, TROUBLED.history)
    [pattern] = get(site, "api/v1/patterns").json()["patterns"]
    assert (pattern["pattern"], pattern["count"], pattern["support"]) == ({"proto": HOSTILE}, 8403, 0.5)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("localhost:9000", "LOCALHOST", "127.0.0.1", "[::1]:1", "flows.example.net")],
        *[(host, 403) for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org:80", "[", "")],
    ],
)
def test_on_loopback_only_known_host_headers_are_answered(site, host, status):
    assert get(site, "metrics", headers={"Host": host}).status_code == status


def test_an_exposed_server_takes_any_host_header_and_warns(caplog):
    config = Config(listen="0.0.0.0:10417")
    server = Server(config, View, Health)  # never started: tests listen on loopback alone
    server.reconfigure(config)
    assert "anyone who can reach 0.0.0.0:10417" in caplog.text
    assert server.url == "http://127.0.0.1:10417/"
    assert server._refusal("GET", "/metrics", {"host": "flows.example.net"}) is None
    assert server._refusal("GET", "/explore", {"host": "flows.example.net"}).status_code == 401


def test_a_client_that_never_finishes_its_request_gives_up_its_place(site, monkeypatch):
    monkeypatch.setattr("flowminer.web.server.CONNECTION_SECONDS", 0.05)
    with socket.create_connection(site.server.address, timeout=20) as silent:
        silent.sendall(b"GET /metr")
        assert silent.recv(1) == b""


def test_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    with serving(listen="[::1]:0") as site:
        assert site.url.startswith("http://[::1]:") and get(site).status_code == 200


def test_a_taken_port_is_a_clear_error_and_a_stopped_server_frees_it():
    with serving() as first:
        listen = "{}:{}".format(*first.server.address)
        with (
            pytest.raises(FlowminerError, match=f"cannot listen on {listen}: the port is in use"),
            serving(listen=listen),
        ):
            pass
        assert get(first).status_code == 200 and first.server.alive()
    assert not first.server.alive()
    with serving(listen=listen) as second:
        assert get(second).status_code == 200


def test_a_token_guards_every_path_and_is_read_again_on_reload(tmp_path):
    token = tmp_path / "token"
    token.write_bytes(b"\xef\xbb\xbffirst\r\n")
    config = Config(http={"bearer_token_file": token})
    with serving(bearer_token_file=token) as site:

        def status(authorization):
            return get(site, "metrics", headers={"Authorization": authorization}).status_code

        assert {get(site, path).status_code for path in PATHS} == {401}
        assert status("Bearer first") == status("bearer first") == 200
        assert get(site, auth=("anyone", "first")).status_code == 200
        assert {status(wrong) for wrong in ("Bearer", "Bearer firs", "first", "Basic !", b"Bearer \xff")} == {401}
        token.write_text("\n")
        with pytest.raises(ConfigError, match="bearer_token_file"):
            site.server.reconfigure(config)
        assert status("Bearer first") == 200
        token.write_text("second")
        site.server.reconfigure(config)
        assert (status("Bearer first"), status("Bearer second")) == (401, 200)


def test_basic_auth(tmp_path):
    (tmp_path / "password").write_text("pä:ss\n", "utf-8")
    with serving(username="noc", password_file=tmp_path / "password") as site:
        assert get(site).headers["www-authenticate"].startswith("Basic ")
        logins = [("noc", "pä:ss"), ("other", "pä:ss"), ("noc", "")]
        assert [get(site, auth=login).status_code for login in logins] == [200, 401, 401]
        assert get(site, headers={"Authorization": "Bearer pä:ss".encode()}).status_code == 401


def test_a_renewed_certificate_is_served_after_a_reload_and_a_bad_one_is_not(tmp_path, certificate):
    files = {"tls_cert_file": tmp_path / "cert.pem", "tls_key_file": tmp_path / "key.pem"}
    old = certificate()
    with serving(**files) as site:
        assert get(site, verify=old).status_code == 200
        files["tls_key_file"].write_text("half a key")
        for bad in (files, {}):
            with pytest.raises(ConfigError, match="tls_cert_file"):
                site.server.reconfigure(Config(http=bad))
        assert get(site, verify=old).status_code == 200
        new = certificate()
        site.server.reconfigure(Config(http=files))
        assert get(site, verify=new).status_code == 200
        with pytest.raises(httpx.ConnectError):
            get(site, verify=old)


@pytest.mark.parametrize("keys", [["bearer_token_file"], ["tls_cert_file", "tls_key_file"]])
def test_a_missing_file_is_named(tmp_path, keys):
    # A secret's path is not quoted, since it may be the secret itself.
    named = "absent" if "tls_cert_file" in keys else "bearer_token_file"
    with pytest.raises(ConfigError, match=f"{named}.*No such file"):
        Server(Config(http=dict.fromkeys(keys, tmp_path / "absent")), View, Health)
