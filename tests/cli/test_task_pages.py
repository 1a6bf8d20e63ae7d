"""The task pages, followed line by line in this process. tests/daemon/test_collectors.py follows docs/router.md."""

import gzip
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from threading import Event

import polars as pl
import pytest
import yaml

from flowminer.daemon import service
from flowminer.daemon.lifecycle import Daemon
from flowminer.daemon.signals import Signals
from flowminer.synthetic.events import Flood
from flowminer.synthetic.network import Network
from tests.conftest import ROOT
from tests.delivery.receivers import Hook, free_port, until

FLOOD_ID = "df5a597712c4"  # of the flood in sample_flows/incident.csv


class Reader:
    """Does what a page says, in the working folder, with every receiver replaced by `hook`."""

    def __init__(self, cli, hook):
        self.cli, self.hook = cli, hook

    def blocks(self, page, language):
        text = (ROOT / "docs" / page).read_text()
        return [self.here(block) for block in re.findall(rf"```{language}\n(.*?)```", text, re.S)]

    def here(self, text):
        text = re.sub(r"https?://[\w.:/-]+", self.hook.url, text).replace("/opt/flowminer/bin/flowminer", "flowminer")
        return re.sub(r"(?<=[ \[])/(?=etc/|var/)", f"{Path.cwd()}/", text)

    def save_config(self, page, path="flowminer.yaml"):
        (config,) = self.blocks(page, "yaml")
        with Path(path).open("a") as file:
            file.write(config)

    def follow(self, *blocks):
        """Returns what each of flowminer's commands printed."""
        printed = []
        for line in "".join(blocks).splitlines():
            command, _, target = line.partition(" > ")
            program, *arguments = shlex.split(command, comments=True)
            if program != "flowminer":
                assert program in ("mkdir", "head", "tail")
                subprocess.run(line, shell=True, check=True)
                continue
            if arguments[0] == "run":
                arguments += ["--listen", f"127.0.0.1:{free_port()}", "--feed", "feed.jsonl"]
            code, out, err = self.cli(*arguments)
            assert code == 0, f"{line}\n{err}"
            if target:
                Path(target).write_text(out)
            printed.append(out)
        return printed

    def alerts(self, name):
        """Those that the receiver took, as an Alertmanager or as a webhook."""
        bodies = (body if isinstance(body, list) else body["alerts"] for body in list(self.hook.accepted))
        return [alert for body in bodies for alert in body if alert["labels"]["alertname"] == name]


@pytest.fixture
def reader(cli, tmp_path, monkeypatch):
    """`flowminer run` returns once it is ready, and goes on in a thread until the test ends."""
    monkeypatch.chdir(tmp_path)
    Path("sample_flows").symlink_to(ROOT / "sample_flows")
    signals, ready, running = Signals(), Event(), []

    def serve(load_config):
        with ExitStack() as cleanup:
            daemon = Daemon(load_config, signals)
            loop = daemon.start(cleanup, None)
            ready.set()
            return daemon.serve(loop)

    def start(load_config):
        running.append(pool.submit(serve, load_config))
        until(lambda: ready.is_set() or running[0].done(), 300)
        return 0 if ready.is_set() else running[0].result()

    monkeypatch.setattr(service, "run", start)
    with Hook() as hook, ThreadPoolExecutor(1) as pool:
        yield Reader(cli, hook)
        signals.stop = True
        signals.wake()
        assert all(daemon.result() == 0 for daemon in running)


@pytest.mark.slow
def test_a_first_page_from_probes_and_its_investigation(reader):
    reader.save_config("probes.md")
    start, flood, end = reader.blocks("probes.md", "sh")
    reader.follow(start, flood)
    assert reader.alerts("FlowminerTest")
    until(lambda: reader.alerts("FlowminerSurge"), 120)
    reader.follow(end)
    until(lambda: any("reason" in alert["annotations"] for alert in reader.alerts("FlowminerSurge")), 120)
    assert {alert["labels"]["alert_id"] for alert in reader.alerts("FlowminerSurge")} == {FLOOD_ID}

    until(lambda: "in 13,103 flows" in reader.cli("top", "--state-dir", "state", "--by", "dstPort").out)
    listed, shown, top, diff, slow = reader.follow(*reader.blocks("history.md", "sh"))
    assert FLOOD_ID in listed and "tcpdump filter" in shown
    assert top.count("dstIP=10.2.9.") == 20
    assert diff.startswith("surge: dstIP=10.2.9.0/24")
    assert slow.startswith("Nothing is slow")


@pytest.mark.slow
def test_the_service_pages_and_is_silenced(reader):
    """All but the lines that change the machine. tests/daemon/test_unit.py has systemd's view of the unit."""
    for folder in ("etc/flowminer", "etc/systemd/system", "var/flows", "var/lib/flowminer"):
        Path(folder).mkdir(parents=True)
    Path("state").symlink_to("var/lib/flowminer")
    blocks = reader.blocks("service.md", "sh")
    install, start, route = ("".join(re.findall(r"\bflowminer (?:example|check) .*\n", block)) for block in blocks)
    reader.follow(install)
    reader.save_config("service.md", "etc/flowminer/flowminer.yaml")
    unit = Path("etc/systemd/system/flowminer.service").read_text()
    reader.follow(start, reader.here(re.search(r"ExecStart=(.*\n)", unit)[1]), route)
    assert all(Path(name).is_file() for name in yaml.safe_load(Path("alertmanager.yml").read_text())["templates"])

    reader.follow(reader.blocks("probes.md", "sh")[1].replace("> flows/", "> var/flows/"))
    labels = until(lambda: reader.alerts("FlowminerSurge"), 120)[0]["labels"]
    assert (labels["alert_id"], labels["site"]) == (FLOOD_ID, "ams")

    for_now, for_good = reader.blocks("silence.md", "sh")
    acknowledged, muted, listed, unmuted = reader.follow(for_now)
    assert FLOOD_ID in acknowledged and FLOOD_ID in muted and "Load test" in listed and unmuted.startswith("Ended")
    reader.save_config("silence.md")
    (replayed,) = reader.follow(for_good)
    assert re.search(rf"{FLOOD_ID}.*\(muted\)", replayed)


def copy_aws_logs(start, minutes, events):
    """As `aws s3 sync` leaves them: a file for each 5 minutes, with each flow dated by its minute."""
    flows = Network(seed=1).flows(start, minutes * 60, 5, events)
    minute = pl.col("time").cast(pl.Int64) // 60 * 60
    columns = {
        "account-id": pl.lit("123456789012"),
        "interface-id": pl.lit("eni-01"),
        "srcaddr": "srcIP",
        "dstaddr": "dstIP",
        "srcport": "srcPort",
        "dstport": "dstPort",
        "protocol": 6,
        "packets": 10,
        "bytes": 1500,
        "start": minute,
        "end": minute + 59,
        "action": pl.lit("ACCEPT"),
        "log-status": pl.lit("OK"),
    }
    for (number,), rows in flows.select(**columns).group_by(pl.col("start") // 300):
        stamp = datetime.fromtimestamp((number + 1) * 300, UTC)
        folder = Path(f"flows/aws/123456789012/vpcflowlogs/eu-west-1/{stamp:%Y/%m/%d}")
        folder.mkdir(parents=True, exist_ok=True)
        name = f"123456789012_vpcflowlogs_eu-west-1_fl-1234abcd_{stamp:%Y%m%dT%H%MZ}_fe{number % 1000:06}.log.gz"
        (folder / name).write_bytes(gzip.compress(rows.write_csv(separator=" ").encode()))


@pytest.mark.slow
def test_a_first_page_from_cloud_logs(reader):
    start = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
    copy_aws_logs(start, 20, [Flood(start + 900, start + 1200, "10.2.9.9", load=1.0)])
    reader.save_config("cloud.md")
    _copy, commands = reader.blocks("cloud.md", "sh")
    checked, top, _ = reader.follow(commands)
    assert "aws-vpc" in checked and "action=ACCEPT" in top and reader.alerts("FlowminerTest")
    assert until(lambda: reader.alerts("FlowminerSurge"), 120)[0]["labels"]["dstIP"] == "10.2.9.9"


def test_mining_a_file(reader):
    top, slow, diff, replayed = reader.follow(*reader.blocks("mine-a-file.md", "sh"))
    assert "dstIP=10.2.1.144 dstPort=443" in top and "2,293 flows" in slow
    assert diff.startswith("surge: dstIP=10.2.9.0/24")
    assert FLOOD_ID in replayed and FLOOD_ID in Path("report.html").read_text()
