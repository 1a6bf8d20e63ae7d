import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from flowminer.synthetic.events import Flood
from flowminer.synthetic.network import Network
from flowminer.web.metrics import METRICS
from tests.delivery.receivers import Hook, free_port, until

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"
RULES = [
    rule for group in yaml.safe_load((CONFIG / "prometheus-rules.yml").read_text())["groups"] for rule in group["rules"]
]
PANELS = json.loads((CONFIG / "grafana-dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
START = 1_767_225_600
DAEMON = """
import json, sys
from flowminer import config
from flowminer.daemon.service import run
run(lambda: config.load(None, json.loads(sys.argv[1])))
"""


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """The address of a real daemon whose input ends in the middle of a flood."""
    folder, address = tmp_path_factory.mktemp("daemon"), f"127.0.0.1:{free_port()}"
    flood = Flood(START + 900, START + 2000, "10.2.9.0/24", 53, reflected=True)
    Network().flows(START, 1050, 100, [flood]).write_csv(folder / "flows.csv")
    with Hook() as hook:
        settings = {"paths": [str(folder / "flows.csv")], "listen": address, "webhooks": [{"url": hook.url}]}
        with running(sys.executable, "-c", DAEMON, json.dumps(settings)) as process:
            until(lambda: hook.accepted or process.poll() is not None, 180)
            assert hook.accepted
            yield address


@pytest.fixture(scope="module")
def ask(program, daemon, tmp_path_factory):
    """Queries a real Prometheus that runs the shipped config, but for the port and the pace."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    shipped = (CONFIG / "prometheus.yml").read_text()
    (folder / "prometheus.yml").write_text(shipped.replace("127.0.0.1:10417", daemon).replace("15s", "1s"))
    (folder / "prometheus-rules.yml").symlink_to(CONFIG / "prometheus-rules.yml")
    flags = (
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    )
    with running(program("prometheus"), *flags), httpx.Client(base_url=f"http://{address}", trust_env=False) as client:

        def query(expression):
            return client.get("/api/v1/query", params={"query": expression}).raise_for_status().json()["data"]["result"]

        def has_rates():
            time.sleep(0.2)
            try:
                return query("count_over_time(flowminer_flows_total[1m]) >= 3")
            except httpx.HTTPError:
                return False

        until(has_rates, 60)
        yield query


@pytest.mark.parametrize("check", ["check config prometheus.yml", "test rules prometheus-rules-test.yml"])
def test_promtool_passes(program, check):
    checked = subprocess.run([program("promtool"), *check.split()], cwd=CONFIG, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_every_rule_has_a_case_and_a_row_in_the_manual():
    names = [rule["alert"] for rule in RULES]
    assert set(re.findall(r"alertname: (\w+)", (CONFIG / "prometheus-rules-test.yml").read_text())) == set(names)
    assert re.findall(r"^\| `(Flowminer\w+)`", (ROOT / "docs/metrics.md").read_text(), re.M) == names


def test_rules_and_panels_use_declared_metrics():
    used = re.findall(r"flowminer_(\w+)", " ".join([*QUERIES, *(rule["expr"] for rule in RULES)]))
    assert set(used) <= {metric.name for metric in METRICS}


@pytest.mark.slow
def test_promtool_passes_the_real_daemons_metrics(program, daemon):
    scraped = httpx.get(f"http://{daemon}/metrics", trust_env=False).content
    assert subprocess.run([program("promtool"), "check", "metrics"], input=scraped).returncode == 0


@pytest.mark.slow
def test_every_query_of_the_dashboard_has_data(ask):
    empty = [query for query in QUERIES if not ask(query.replace("$instance", ".*").replace("$__rate_interval", "1m"))]
    assert empty == []


@pytest.mark.slow
def test_the_flood_and_nothing_else_is_an_alert_in_prometheus(ask):
    [alert] = until(lambda: ask('ALERTS{alertname!="FlowminerDown"}'))
    assert (alert["metric"]["alertname"], alert["metric"]["kind"]) == ("FlowminerIncident", "surge")
    assert "dstIP=10.2.9.0/24 srcPort=53" in alert["metric"]["pattern"]
