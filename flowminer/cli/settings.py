"""From the flags to the settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowminer.errors import UsageError

if TYPE_CHECKING:
    from flowminer.config import Config

_SERVICE_STATE = Path("/var/lib/flowminer")


def state_folder(config: "Config") -> Path:
    """Of the daemon that a command is about. By default it is that of the systemd unit."""
    return config.state_dir or _SERVICE_STATE


def settings(file: Path | None, given: Mapping[str, Any], daemon: bool = False) -> "Config":
    from flowminer.config import load

    config = load(file, {**given, "paths": given.get("paths") or None})
    if not config.paths:
        raise UsageError("give a PATH, or `paths` in the config")
    if daemon and "-" in config.paths:
        raise UsageError("run follows files; for standard input use replay or mine")
    return config
