import subprocess

import pytest

from tests.web.acting import acting


@pytest.fixture
def run(cli, tmp_path):
    return lambda *arguments: cli(*arguments, "--state-dir", tmp_path)


def test_ack_mute_list_and_unmute(run, tmp_path, monkeypatch):
    with acting(tmp_path) as site:
        assert run("ack", site.id[:5], "--note", "caf\udce9").out.startswith(f"Acknowledged {site.id}: ")
        assert f"It covers:\n  {site.id}" in run("mute", "dstPort=443 dstIP=10.0.0.1", "--for", "2h").out
        assert "covers no alert" in run("mute", "--kinds", "surge,drop", "--for", "1d", "--note", "a\x1b[2J\nb").out
        [by_id] = run("mute", site.id, "--for", "5m", "--json").json
        listed = run("mute").out.splitlines()
        assert len(listed) == 4 and "surge, drop alerts" in listed[2] and listed[2].endswith("a\\x1b[2J\\nb")
        assert run("unmute", by_id["mute"]["id"][:6]).out == f"Ended the mute of the alert {site.id}.\n"
        assert f"No longer muted:\n  {site.id}" in run("unmute", "dstIP=10.0.0.1 dstPort=443").out
        assert run("unmute").out == "Ended the mute of surge, drop alerts.\n"
        assert (run("mute").out, run("mute", "--json").out) == ("Nothing is muted.\n", "")


def test_mistakes_are_named(run, tmp_path):
    assert "no flowminer is running on" in run("ack", "9f").err
    with acting(tmp_path) as site:
        site.live.reload(mute=[{"match": "dstPort=22"}])
        for arguments, code, words in [
            (["ack", "zz"], 1, "no firing alert has the id"),
            (["mute", "dstPort=443"], 2, "--for 2h"),
            (["mute", "--for", "2h"], 2, "say what to mute"),
            (["mute", "10.0.0.1", "--for", "2h"], 2, "field=value"),
            (["mute", "dstPort=443", "--for", "soon"], 2, "not a duration"),
            (["unmute", "dstPort=22"], 1, "is in the config"),
            (["unmute", "dstPort=23"], 1, "is not in force"),
        ]:
            outcome = run(*arguments)
            assert (outcome.code, words in outcome.err) == (code, True), outcome.err


def test_the_daemon_is_reached_behind_a_password_and_a_certificate_for_another_name(run, tmp_path, program):
    make = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=probe.example.net -keyout key -out cert"
    )
    subprocess.run([program("openssl"), *make.split()], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "password").write_text("secret")
    files = {
        "tls_cert_file": tmp_path / "cert",
        "tls_key_file": tmp_path / "key",
        "password_file": tmp_path / "password",
    }
    with acting(tmp_path, username="noc", **files) as site:
        assert site.url.startswith("https") and run("ack", site.id).code == 0
