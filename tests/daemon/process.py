"""The real daemon as a process, and flows for it."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import zlib
from contextlib import suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.delivery.receivers import free_port, until

FLOWMINER = [sys.executable, "-m", "flowminer"]
HEADER = "time,srcIP,srcPort,dstIP,dstPort,rtt,erspanip\n"
START = 1_767_225_600
RATE = 20
VICTIM = "10.9.9.9"


def flows(start, end, flood=range(0)):
    """Rows for those seconds, the same in every release. In the seconds of `flood` as many again go to VICTIM."""
    rows = []
    for second in range(start, end):
        for number in range(RATE):
            dice = zlib.crc32(f"{second} {number}".encode())
            time = f"{START + second}.{number * 1000 // RATE:03}"
            service = ("10.1.0.1,443,12.5", "10.2.0.2,5432,1.5")[number % 2]
            rows.append(f"{time},172.{dice % 200}.0.1,{20000 + dice % 30011},{service},10.0.0.1\n")
            if second in flood:
                rows.append(f"{time},{11 + dice % 100}.{dice % 251}.7.7,{1024 + dice % 9973},{VICTIM},80,,10.0.0.1\n")
    return "".join(rows)


class Daemon:
    """Keeps its input, config, state, feed and log in `folder`, and hears its notices as systemd would."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.file = folder / "flows" / "flows.csv"
        self.file.parent.mkdir(exist_ok=True)
        self.state, self.feed_file, self.config = folder / "state", folder / "feed.jsonl", folder / "config.yaml"
        self.address = f"127.0.0.1:{free_port()}"
        self.process = None
        self.configure(**settings)
        self._heard = []
        self._socket_folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.bind(f"{self._socket_folder.name}/notify")
        self._systemd.setblocking(False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop(signal.SIGKILL)
        self._systemd.close()
        self._socket_folder.cleanup()

    def configure(self, **settings):
        usual = {"paths": [self.file.parent], "state_dir": self.state, "feed": self.feed_file, "listen": self.address}
        self.config.write_text(json.dumps(usual | {"learning": "5m"} | settings, default=str))

    def launch(self, command=FLOWMINER, stdout=None, **environment):
        self.notices().clear()
        environment = os.environ | {"NOTIFY_SOCKET": self._systemd.getsockname()} | environment
        with (self.folder / "log").open("ab") as log:
            arguments = [*command, "run", "--config", self.config]
            self.process = subprocess.Popen(arguments, stdout=stdout, stderr=log, env=environment)

    def start(self, **how):
        self.launch(**how)
        self.until(lambda: "READY=1" in self.notices(), 300)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)

    def reload(self):
        self.notices().clear()
        self.process.send_signal(signal.SIGHUP)
        self.until(lambda: "READY=1" in self.notices())

    def until(self, condition, seconds=30):
        def check():
            assert self.process.poll() is None, self.log()
            self.notices()  # the socket holds only a few
            return condition()

        return until(check, seconds)

    def write(self, text):
        with self.file.open("a") as file:
            file.write(text)

    def notices(self):
        with suppress(BlockingIOError):
            while True:
                self._heard += self._systemd.recv(4096).decode().splitlines()
        return self._heard

    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path):
        return httpx.get(f"http://{self.address}{path}", trust_env=False, timeout=20)

    def metrics(self, name):
        """By label values."""
        samples = (
            each for family in text_string_to_metric_families(self.get("/metrics").text) for each in family.samples
        )
        return {tuple(each.labels.values()): each.value for each in samples if each.name == f"flowminer_{name}"}

    def metric(self, name):
        return self.metrics(name).get(())

    def feed(self, **wanted):
        lines = map(json.loads, self.feed_file.read_text().split("\n")[:-1])
        return [line for line in lines if wanted.items() <= line.items()]

    def replay(self):
        command = [*FLOWMINER, "replay", self.file.parent, "--config", self.config, "--json"]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]
