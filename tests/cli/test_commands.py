"""`replay`, `diff`, `incidents`, `check` and `example`, and mistakes in any command."""

import runpy
import sqlite3
import time
from contextlib import closing

import pytest

from flowminer.cli.examples import EXAMPLES
from flowminer.store import database
from flowminer.store.incidents import write_incidents
from tests.conftest import ROOT

SAMPLE, INCIDENT = "sample_flows/six_columns.csv", "sample_flows/incident.csv"
FLOOD = {"dstIP": "10.2.9.0/24", "srcPort": "53"}
EXPORTED_FLOWS = {
    "argus_ra.csv": 226,
    "aws_vpc.log": 2,
    "aws_vpc_nodata.log": 0,
    "goflow2.jsonl": 100,
    "nfdump_1.7.1.csv": 1000,
    "nfdump_1.7.5.csv": 1000,
    "pmacct.csv": 3074,
    "silk_rwcut.txt": 9,
    "tshark.csv": 2995,
    "tstat.log": 22,
    "zeek_conn.jsonl": 2,
    "zeek_conn.log": 92,
}


def test_the_samples_are_what_their_script_writes(tmp_path):
    runpy.run_path(str(ROOT / "sample_flows/make.py"))["write_samples"](tmp_path)
    files = [file.relative_to(tmp_path) for file in tmp_path.rglob("*.*")]
    assert len(files) == 5
    assert [
        file for file in files if (tmp_path / file).read_bytes() != (ROOT / "sample_flows" / file).read_bytes()
    ] == []


def test_replay_names_the_planted_flood(cli, tmp_path):
    lines = [line for line in cli("replay", INCIDENT, "--json").json if line["kind"] != "frequent"]
    assert [(line["kind"], line["status"]) for line in lines] == [("surge", "firing"), ("surge", "resolved")]
    assert all(line["pattern"].items() >= FLOOD.items() for line in lines)
    out = cli("replay", INCIDENT, "--html", tmp_path / "report.html").out
    assert lines[0]["id"] in out and "1 incident in 13,103 flows" in out
    assert "10.2.9.0/24" in (tmp_path / "report.html").read_text()


def test_a_report_never_replaces_an_input(cli, tmp_path):
    (tmp_path / "a.csv").write_text("kept")
    assert cli("replay", "--html", tmp_path / "a.csv", SAMPLE).code == 2
    assert (tmp_path / "a.csv").read_text() == "kept"


def test_diff(cli):
    (change,) = cli("diff", SAMPLE, INCIDENT, "--json").json
    assert (change["kind"], change["count"], change["count_before"]) == ("surge", 1200, 0)
    assert "tcpdump filter" in cli("diff", SAMPLE, INCIDENT).out
    assert cli("diff", SAMPLE, SAMPLE).out.startswith("No changes")


def test_incidents(cli, tmp_path):
    feed = cli("replay", INCIDENT, "--json").json
    firing, resolved = (line for line in feed if line["kind"] != "frequent")
    with closing(sqlite3.connect(tmp_path / database.FILE_NAME)) as state, state:
        for statement in (*database.TABLES, f"PRAGMA user_version = {database.FORMAT}"):
            state.execute(statement)
        write_incidents(state, feed, time.time())
    command = ("incidents", "--state-dir", tmp_path)
    assert cli(*command, "--json").json == [{"firing": firing, "resolved": resolved}]
    _, row = cli(*command).out.splitlines()
    assert row.startswith(firing["id"]) and "recovered after" in row
    assert "dst net 10.2.9.0/24" in cli(*command, firing["id"][:4]).out
    assert cli(*command, "zz").code == 1
    for flags, found in [
        (("--since", "2026-01-01T09:15"), 1),
        (("--since", "2026-01-01T09:17"), 0),  # it had ended, though it had not yet resolved
        (("--where", "dstIP=10.2.0.0/16 srcPort=53"), 1),
        (("--where", f"srcIP={resolved['evidence']['samples'][0]['srcIP']}"), 1),
        (("--where", "host=10.2.9.251"), 1),
        (("--where", "srcPort=5"), 0),
    ]:
        assert len(cli(*command, *flags, "--json").json) == found
    assert cli(*command, "--where", "srcPort=5").out == "No incidents in the last 30 days with srcPort=5.\n"
    assert cli(*command, "--since", "soon").code == cli(*command, "--where", "dstPort=x").code == 2
    cli(*command, "--html", tmp_path / "night.html")
    assert "09:14:00 to 09:16:00 · 2 min" in (tmp_path / "night.html").read_text()


@pytest.mark.parametrize("name", EXPORTED_FLOWS)
def test_exporters_need_no_options(cli, shared, name):
    for command in ("mine", "replay", "check"):
        code, out, err = cli(command, shared / "data/exporters" / name)
        assert (code, err) == (0, "")
        assert f" {EXPORTED_FLOWS[name]:,} flows" in out


def test_check_shows_disorder_and_rejects(cli):
    rows = b"end,Source IP,dst_ip,rtt_ms\n1767225660,10.0.0.1,10.0.0.2,\n1767225600,10.0.0.1,10.0.0.2,3\ntorn,1\n"
    code, out, _ = cli("check", "-", stdin=rows)
    facts = {" ".join(line.split()) for line in out.splitlines()}
    assert code == 0
    assert facts >= {
        "srcIP from Source IP",
        "rtt unit ms",
        "time span 2026-01-01T00:00:00Z to 2026-01-01T00:01:00Z",
        "lateness median 60 s, 99% within 60 s, at most 60 s",
        "lines 4 = 2 flows + 1 rejected + 1 headers and blanks",
        "for example standard input:4: too_few_columns: torn,1",
    }


@pytest.mark.parametrize("bad", ["missing.csv", "sample_flows/ten.baskets"])
def test_check_goes_on_past_a_bad_path_and_fails(cli, bad):
    code, out, err = cli("check", bad, SAMPLE)
    assert code == 1
    assert "2,293 flows" in out and bad in out + err


def test_check_accepts_a_config_whose_input_is_yet_to_come(cli, tmp_path):
    (tmp_path / "flowminer.yaml").write_text(f"paths: [later, {ROOT / SAMPLE}]")
    code, out, err = cli("check", "--config", tmp_path / "flowminer.yaml")
    assert (code, err) == (0, f"flowminer: {tmp_path}/later: no such file or folder; run will wait for it\n")
    assert ": valid" in out and "2,293 flows" in out


def test_flags_override_the_config(cli, tmp_path):
    (tmp_path / "flowminer.yaml").write_text(f"paths: {ROOT / SAMPLE}\nmin_support: 50%\nexact: true")
    found = cli("mine", "--config", tmp_path / "flowminer.yaml", "--min-support", "5%")
    assert found == cli("mine", SAMPLE, "--exact", "--min-support", "0.05")


@pytest.mark.parametrize("command", ["run", "replay", "mine", "rules", "check", "incidents", "diff a b"])
def test_a_bad_config_exits_with_78(cli, tmp_path, command):
    (tmp_path / "flowminer.yaml").write_text("min_suport: 1%\nwindow: 60")
    code, out, err = cli(*command.split(), "--config", tmp_path / "flowminer.yaml")
    assert (code, out, len(err.splitlines())) == (78, "", 2)


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(cli, name):
    assert cli("example", name) == (0, (ROOT / EXAMPLES[name]).read_text(), "")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("mine", 2, "give a PATH"),
        ("run", 2, "give a PATH"),
        ("run -", 2, "for standard input use replay"),
        ("check", 2, "give a PATH or --config"),
        ("example nothing", 2, "config, unit"),
        ("mine nothing.csv", 1, "no such file"),
        ("mine sample_flows/ten.baskets", 1, "wanted a header with at least two of srcIP"),
        ("mine --config nothing.yaml", 78, "No such file"),
        (f"mine {SAMPLE} --min-support 5", 2, "--min-support: 5 is more than all"),
        (f"mine {SAMPLE} --weight bytes", 1, "no bytes column"),
        (f"mine {SAMPLE} --top 0", 2, "--top"),
        (f"rules {SAMPLE} --min-confidence 80", 2, "--min-confidence"),
        (f"replay {SAMPLE} --window 60s --slide 7s", 2, "--slide: the window, 60s"),
        (f"replay {SAMPLE} --html nowhere/report.html", 2, "does not exist"),
        (f"diff {SAMPLE} -", 1, "AFTER has no flows"),
        ("incidents --state-dir nowhere", 1, "no state here"),
    ],
)
def test_mistakes(cli, arguments, code, message):
    outcome = cli(*arguments.split())
    assert (outcome.code, outcome.out) == (code, "")
    assert message in outcome.err
