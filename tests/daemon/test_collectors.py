"""docs/router.md, on loopback: real collectors are sent NetFlow, and `run` follows their files to a page."""

import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
import yaml

from tests.conftest import ROOT
from tests.daemon.process import FLOWMINER, VICTIM
from tests.delivery.receivers import until
from tests.files.netflow import free_udp_port, is_bound, send

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/router.md").read_text()
SECONDS, RATE = 90, 10


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def on_loopback(text, port):
    """With the shortest intervals that the collectors take."""
    text = text.replace("192.0.2.5", "127.0.0.1").replace("2055", str(port))
    return text.replace("-t 60", "-t 2").replace("print_refresh_time: 10", "print_refresh_time: 1")


@contextmanager
def collecting(name, program, folder, port):
    (commands,) = (on_loopback(block, port) for block in blocks("sh") if name in block)
    _install, make_folder, collect = commands.splitlines()
    (folder / "flows").rmdir()
    (folder / "nfacctd.conf").write_text(on_loopback(blocks("ini")[0], port))
    subprocess.run(shlex.split(make_folder), cwd=folder, check=True)
    arguments = [program(name), *shlex.split(collect)[1:-1]]
    with subprocess.Popen(arguments, cwd=folder, start_new_session=True) as collector:
        try:
            until(lambda: is_bound(port))
            yield
        finally:
            os.killpg(collector.pid, signal.SIGKILL)  # nfacctd's plugins are processes of their own


def traffic(start, end, flood=False):
    for second in range(start, end):
        for number in range(RATE):
            yield second, f"172.16.{number}.{second % 250}", "10.1.0.1", 1500
        if flood:
            yield second, f"198.51.100.{second % 250}", VICTIM, 500_000_000


@pytest.mark.parametrize("collector", ["nfcapd", "nfacctd"])
def test_netflow_becomes_a_page(daemon, hook, program, collector):
    port, start = free_udp_port(), int(time.time()) - SECONDS
    daemon.configure(**yaml.safe_load(blocks("yaml")[0].replace("https://pager.example.com/hook", hook.url)))
    check, run = (shlex.split(line) for block in blocks("sh") if "flowminer" in block for line in block.splitlines())
    daemon.config = daemon.config.rename(daemon.folder / run[-1])
    assert run[:-1] == ["flowminer", "run", "--config"]  # as `daemon` runs it

    with collecting(collector, program, daemon.folder, port):
        subprocess.run([*FLOWMINER, *check[1:]], cwd=daemon.folder, check=True)
        assert hook.accepted
        daemon.start()
        sent = send(port, traffic(start, start + 10))
        daemon.until(lambda: daemon.metric("flows_total") == sent)
        daemon.stop()
        sent += send(port, traffic(start + 10, start + SECONDS, flood=True))
        daemon.start()
        daemon.until(lambda: VICTIM in str(hook.accepted))
        daemon.until(lambda: daemon.metric("flows_total") >= sent)
        assert (daemon.metric("flows_total"), sum(daemon.metrics("rejected_lines_total").values())) == (sent, 0)
        assert (daemon.metric("refused_files"), daemon.metric("unreadable_files")) == (0, 0)
        assert len(daemon.metrics("series_flows_total")) == 1
