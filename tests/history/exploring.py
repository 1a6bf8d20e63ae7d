"""The real server on a history."""

from contextlib import contextmanager

import httpx

from flowminer.config import Config
from flowminer.engine.view import Health, View
from flowminer.web.server import Server


@contextmanager
def exploring(recorder, **settings):
    config = Config(listen="127.0.0.1:0", **settings)
    server = Server(config, View, lambda: Health(ready=True, history=recorder.health()))
    server.start()
    try:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            yield client
    finally:
        server.stop()
