"""A real server and pipeline, with a thread in place of the daemon's loop."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

from flowminer.config import Config
from flowminer.daemon.inbox import Inbox
from flowminer.store.contact import Address, Contact
from flowminer.web.server import Server
from tests.engine.driving import Live, steady
from tests.web.views import WELL


@contextmanager
def acting(folder, **http):
    """One warning is firing. While `running` is clear the loop stands still, and `unsaved` fails its commits."""
    live = Live(watch=[{"match": "dstPort=443", "severity": "warning"}])
    live.follow(0, 30, flows=steady(0, 30))
    woken, contact = threading.Event(), Contact(folder)
    inbox = Inbox(woken.set)
    site = SimpleNamespace(live=live, health=WELL, unsaved=None, token=contact.token, running=threading.Event())
    site.id = live.view.firing[0]["id"]

    def loop():
        while woken.wait() and site.running.wait() and site.health is not None:
            woken.clear()
            with inbox.applied(lambda action: live.pipeline.act(action, live.now), lambda: site.unsaved):
                live.advance()

    server = Server(Config(listen="127.0.0.1:0", http=http), lambda: live.view, lambda: site.health, inbox.submit)
    server.start(contact.token)
    site.url = server.url
    contact.publish(Address(server.url, server.certificate))
    site.running.set()
    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield site
    finally:
        server.stop()
        contact.close()
        site.health = None
        site.running.set()
        woken.set()
        thread.join()
