"""Notices to systemd, as sd_notify(3) describes them. Outside a unit they go nowhere."""

import logging
import os
import socket
import time

log = logging.getLogger(__name__)

_STATUS_CHARACTERS = 1000  # systemd drops a notice of over 4,096 bytes


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        timeout = os.environ.get("WATCHDOG_USEC", "")
        watched = timeout.isdecimal() and os.environ.get("WATCHDOG_PID") in (None, str(os.getpid()))
        self._ping_seconds = int(timeout) / 1e6 / 4 if watched else None
        self._next_ping = 0.0
        self._status = ""

    def status(self, text: str) -> None:
        """The line that `systemctl status` shows."""
        if text != self._status:
            self._status = text
            self._send("STATUS=" + " ".join(text.split())[:_STATUS_CHARACTERS])

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def progress(self) -> None:
        """Called by the main loop alone, so that a stuck loop gets the service restarted."""
        if self._ping_seconds is not None and time.monotonic() >= self._next_ping:
            self._next_ping = time.monotonic() + self._ping_seconds
            self._send("WATCHDOG=1")

    def _send(self, notice: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.settimeout(1)
                channel.sendto(notice.encode(errors="replace"), self._address)
        except OSError as error:
            log.warning("Cannot notify systemd: %s", error)
