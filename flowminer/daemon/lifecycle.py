"""Wires the daemon's parts, starts them, reloads them, and stops them in reverse."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from flowminer.alerts.model import Alert
from flowminer.config import Config
from flowminer.daemon.history import HistoryFeed
from flowminer.daemon.inbox import Inbox
from flowminer.daemon.loop import Loop
from flowminer.daemon.notify import Notifier
from flowminer.daemon.publisher import Publisher
from flowminer.daemon.signals import Signals
from flowminer.daemon.temporary import temporary_folder
from flowminer.delivery.delivery import Delivery
from flowminer.delivery.endpoint import Endpoint, endpoints
from flowminer.delivery.feed import FeedWriter
from flowminer.delivery.notice import Sender
from flowminer.engine.live import Pipeline
from flowminer.engine.view import Health, View
from flowminer.engine.warming import warm_up
from flowminer.errors import FlowminerError, UsageError
from flowminer.files.tailer import Tailer
from flowminer.files.watcher import Watcher
from flowminer.store.contact import Address, Contact
from flowminer.store.database import DamageError
from flowminer.store.store import Store, StoreError, UnreadableError
from flowminer.store.values import EngineCodec
from flowminer.web.server import Server

log = logging.getLogger(__name__)


class _Parts(NamedTuple):
    tailer: Tailer
    pipeline: Pipeline
    publisher: Publisher


class Daemon:
    def __init__(self, load_config: Callable[[], Config], signals: Signals) -> None:
        self._load_config = load_config
        self._config = _with_paths(load_config())
        self._signals = signals
        self._notifier = Notifier()
        self._inbox = Inbox(signals.wake)
        self._server = Server(self._config, self._view, self._health, self._inbox.submit)
        self._contact: Contact | None = None
        self._watcher = Watcher(self._config.paths, self._files_changed)
        self._loop: Loop | None = None
        self._refused_reload: str | None = None
        self._codec = EngineCodec()

    @property
    def url(self) -> str:
        return self._server.url

    def start(self, cleanup: ExitStack, on_alert: Callable[[Alert], None] | None) -> Loop:
        """What a user may have got wrong is tried before the slow compile."""
        receivers = endpoints(self._config)
        store = self._open_store(cleanup)
        self._contact = self._open_contact(cleanup)
        self._server.start(self._contact.token if self._contact else None)
        cleanup.callback(self._server.stop)
        self._publish_address()

        log.info("Loading the kernels. The first start compiles them, which may take a while.")
        self._notifier.status("Loading the kernels")
        warm_up(self._signals.leave_if_stopped)

        tailer, pipeline, publisher = self._resume(store, receivers)
        cleanup.callback(tailer.close)
        cleanup.callback(publisher.drain)
        for worker in publisher.workers:
            worker.start()
        history = HistoryFeed(pipeline, self._contact.folder if self._contact else None)
        history.configure(self._config.history)
        cleanup.callback(history.stop)
        self._loop = Loop(tailer, pipeline, publisher, history, on_alert)
        self._watcher.start()
        cleanup.callback(self._watcher.stop)
        log.info("Watching %s. The page and the metrics are at %s", ", ".join(self._config.paths), self.url)
        self._notifier.ready()
        return self._loop

    def serve(self, loop: Loop) -> int:
        dead = None
        while not self._signals.stop and (dead := self._dead_thread(loop)) is None:
            if self._signals.reload:
                self._reload(loop)
            self._publish_address()
            loop.act(self._inbox)
            rest = loop.step()
            self._notifier.progress()
            self._report_status(loop)
            self._signals.wait(rest)
        self._notifier.stopping()
        if dead is not None:
            log.error("Stopping, because the thread of %s has died.", dead)
        loop.finish()
        return 0 if dead is None else 1

    def _open_store(self, cleanup: ExitStack) -> Store | None:
        if self._config.state_dir is None:
            log.warning("Running from memory: a restart reads the files from their start. --state-dir keeps state.")
            return None
        store = Store(self._config.state_dir)
        cleanup.callback(store.close)
        store.open()
        return store

    def _open_contact(self, cleanup: ExitStack) -> Contact | None:
        """With no state folder, a temporary one holds the token and the history."""
        folder = self._config.state_dir
        if folder is None:
            try:
                folder = cleanup.enter_context(temporary_folder())
            except OSError as error:
                log.warning(
                    "There is no history, and ack and mute cannot find this daemon, since it has no folder: %s", error
                )
                return None
            log.info("Until it stops, commands find this daemon and its token with --state-dir %s", folder)
        contact = Contact(folder)
        cleanup.callback(contact.close)
        return contact

    def _publish_address(self) -> None:
        if self._contact is not None:
            self._contact.publish(Address(self.url, self._server.certificate))

    def _resume(self, store: Store | None, receivers: Sequence[Endpoint]) -> _Parts:
        if store is not None and store.state:
            try:
                state = self._codec.decode(store.state.pipeline, store.load)
                state.files |= store.state.files
                pipeline = Pipeline(self._config, state)
            except DamageError as error:
                store.set_aside(error)
            except StoreError:
                raise
            except Exception as error:
                raise UnreadableError(store.folder, error) from None
            else:
                log.info("Resuming from the state in %s.", store.folder)
                return self._assemble(pipeline, store, receivers)
        elif store is not None:
            log.info("There is no state in %s yet, so the files are read from their start.", store.folder)
        return self._assemble(Pipeline(self._config), store, receivers)

    def _assemble(self, pipeline: Pipeline, store: Store | None, receivers: Sequence[Endpoint]) -> _Parts:
        state = store.state if store else None
        feed = FeedWriter(self._config.feed, state.feed if state else None)
        publisher = Publisher(
            store, self._codec, feed, Delivery(receivers, self._sender(), state.delivery if state else None)
        )
        ours = [feed.path, self._contact.folder] if self._contact else [feed.path]
        tailer = Tailer(self._config.paths, state.tailer if state else None, ours)
        return _Parts(tailer, pipeline, publisher)

    def _reload(self, loop: Loop) -> None:
        self._signals.reload = False
        self._notifier.reloading()
        try:
            config = self._with_fixed_settings(_with_paths(self._load_config()))
            receivers = endpoints(config)
            self._server.reconfigure(config)
        except FlowminerError as error:
            log.error("The old config stays in force: %s", error)
            self._refused_reload = f"The reload was refused, and the old config stays in force: {error}"
        else:
            self._config, self._refused_reload = config, None
            loop.reconfigure(config)
            loop.publisher.delivery.reconfigure(receivers, self._sender())
            self._watcher.set_paths(config.paths)
            log.info("Reloaded the config.")
        self._report_status(loop)
        self._notifier.ready()

    def _report_status(self, loop: Loop) -> None:
        self._notifier.status("; ".join(filter(None, (self._refused_reload, loop.publisher.degraded()))) or "Watching")

    def _with_fixed_settings(self, new: Config) -> Config:
        old = self._config
        pairs = {
            "state_dir": (old.state_dir, new.state_dir),
            "listen": (old.listen, new.listen),
            "feed.path": (old.feed.path, new.feed.path),
        }
        if changed := [key for key, (before, after) in pairs.items() if before != after]:
            log.warning("A change of %s takes a restart.", " and ".join(changed))
        feed = new.feed.model_copy(update={"path": old.feed.path})
        return new.model_copy(update={"state_dir": old.state_dir, "listen": old.listen, "feed": feed})

    def _dead_thread(self, loop: Loop) -> str | None:
        if not self._server.alive():
            return "the HTTP server"
        return next((worker.name for worker in loop.publisher.workers if not worker.alive()), None)

    def _sender(self) -> Sender:
        return Sender.at(self._config.http.external_url or self.url, self._server.address)

    def _files_changed(self, paths: list[str]) -> None:
        if self._loop is not None and self._loop.files_changed(paths):
            self._signals.wake()

    def _view(self) -> View:
        return self._loop.view if self._loop else View()

    def _health(self) -> Health:
        health = self._loop.health() if self._loop else Health()
        return replace(health, reload_ok=not self._refused_reload, state_dir=self._config.state_dir)


def _with_paths(config: Config) -> Config:
    if not config.paths:
        raise UsageError("Nothing to watch: give a PATH, or `paths` in the config.")
    return config
