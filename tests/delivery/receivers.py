"""Alerts to send, and receivers on loopback to send them to."""

import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def alert(name="a", status="firing", **changes):
    return {
        "version": 1,
        "seq": 1,
        "id": name,
        "time": "2026-01-01T00:00:10Z",
        "status": status,
        "kind": "surge",
        "severity": "warning",
        "pattern": {"dstIP": "10.2.9.0/24", "srcPort": "53"},
        "count": 31,
        "support": 0.31,
        "summary": f"{name} surged",
        "window": {"start": "2026-01-01T00:00:00Z", "end": "2026-01-01T00:00:10Z", "flows": 100},
        "evidence": {},
    } | changes


class Hook:
    """Answers with `status` and `text`, which may be functions of the body. It hangs while `answering` is clear."""

    def __init__(self, tls=None):
        self.status, self.text, self.headers = 200, "", {"Location": "/elsewhere"}
        self.requests = []  # path, headers, body
        self.accepted = []
        self.answering = threading.Event()
        self.answering.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.requests.append((self.path, self.headers, body))
                hook.answering.wait()
                status, text = (each(body) if callable(each) else each for each in (hook.status, hook.text))
                if status < 300:
                    hook.accepted.append(body)
                self.send_response(status)
                for header in hook.headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def told(self):
        """As a webhook: each accepted alert's id and status."""
        return [(body["commonLabels"]["alert_id"], body["status"]) for body in self.accepted]


class RealAlertmanager:
    """Has its address before it is started. It notifies `hook` at once, unless `config` is changed."""

    def __init__(self, binary, folder, hook):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        route = {"receiver": "hook", "group_by": ["..."], "group_wait": "100ms", "group_interval": "100ms"}
        receivers = [{"name": "hook", "webhook_configs": [{"url": hook.url}]}]
        folder.mkdir()
        self.config, self.folder = {"route": route, "receivers": receivers}, folder
        self._command = [
            binary,
            f"--config.file={folder / 'config.yml'}",
            f"--storage.path={folder}",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]
        self._process = None

    def start(self):
        (self.folder / "config.yml").write_text(json.dumps(self.config))
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        until(lambda: self.alerts() is not None)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def alerts(self):
        """Those that have not ended, or None while it is down."""
        try:
            return httpx.get(f"{self.url}/api/v2/alerts", trust_env=False).json()
        except httpx.TransportError:
            return None
