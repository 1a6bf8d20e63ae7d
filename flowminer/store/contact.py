"""The two files by which a command reaches the daemon of a state folder: its token, and where it listens.

Only the daemon's user can read them. The daemon holds a lock on the second, so a command never sends the token to
whatever has taken the port of a daemon that was killed.
"""

import fcntl
import json
import logging
import os
import re
import secrets
import stat
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from flowminer.errors import FlowminerError

log = logging.getLogger(__name__)

TOKEN_FILE, ADDRESS_FILE = "token", "daemon.json"
_TOKEN_BYTES = 32
_TOKEN = re.compile(r"[\w-]{32,200}", re.ASCII)
_CHECK_SECONDS = 5.0  # between looks at whether the files are still there


@dataclass(frozen=True)
class Address:
    url: str
    certificate: str | None  # PEM. A command trusts just this one, whatever name it is for


def _write(path: Path, text: str) -> TextIO:
    """Replaces the file at once, and returns it open and locked."""
    new = path.with_suffix(".new")
    new.unlink(missing_ok=True)
    file = os.fdopen(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(text, file=file, flush=True)
        new.replace(path)
    except OSError:
        new.unlink(missing_ok=True)
        file.close()
        raise
    return file


def _kept_token(path: Path) -> str | None:
    """None unless it is whole, and nobody else can have read it."""
    with suppress(OSError, UnicodeError):
        status, token = path.lstat(), path.read_text("ascii").strip()
        is_private = status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        return token if is_private and _TOKEN.fullmatch(token) else None
    return None


class Contact:
    """The daemon's side. The folder must be its own, and locked."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token = _kept_token(folder / TOKEN_FILE) or secrets.token_urlsafe(_TOKEN_BYTES)
        self._file: TextIO | None = None
        self._address: Address | None = None
        self._next_check = 0.0
        self._is_failing = False

    def publish(self, address: Address) -> None:
        """Writes what is new or has gone missing. A full disk must not stop the daemon, so this is called again."""
        if address == self._address and time.monotonic() < self._next_check:
            return
        if address != self._address or not (self.folder / ADDRESS_FILE).exists():
            self.close()
        self._address, self._next_check = address, time.monotonic() + _CHECK_SECONDS
        try:
            if _kept_token(self.folder / TOKEN_FILE) != self.token:
                _write(self.folder / TOKEN_FILE, self.token).close()
            self._file = self._file or _write(self.folder / ADDRESS_FILE, json.dumps(asdict(address)))
        except OSError as error:
            if not self._is_failing:
                log.warning(
                    "ack and mute cannot find this daemon until %s can be written: %s", self.folder, error.strerror
                )
            self._is_failing = True
        else:
            self._is_failing = False

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                (self.folder / ADDRESS_FILE).unlink()
            self._file.close()
            self._file = None


def find_daemon(folder: Path) -> tuple[Address, str]:
    """The address and the token of the daemon that is running on this state folder."""
    absent = FlowminerError(f"no flowminer is running on {folder}. Give the --state-dir of `flowminer run`.")
    try:
        with (folder / ADDRESS_FILE).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Address(**json.load(file)), (folder / TOKEN_FILE).read_text("ascii").strip()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except PermissionError:
        raise FlowminerError(f"only the daemon's user can read the token in {folder}; run this with sudo") from None
    except (ValueError, TypeError):
        raise FlowminerError(f"{folder}: {ADDRESS_FILE} or {TOKEN_FILE} is damaged; restart the daemon") from None
    raise absent
