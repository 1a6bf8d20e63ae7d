"""From the flags to the settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowminer.errors import UsageError

if TYPE_CHECKING:
    from flowminer.batch.sources import History, Paths
    from flowminer.config import Config

_SERVICE_STATE = Path("/var/lib/flowminer")


def state_folder(config: "Config") -> Path:
    """Of the daemon that a command is about. By default it is that of the systemd unit."""
    return config.state_dir or _SERVICE_STATE


def source_of(paths: list[str] | None, given: dict[str, Any]) -> "Paths | History":
    """Takes `state_dir` out of the flags. With neither that nor a PATH, the config's paths come before its history."""
    from flowminer.batch.sources import History, Paths
    from flowminer.config import load

    state_dir = given.pop("state_dir")
    if paths and state_dir:
        raise UsageError("give a PATH, or --state-dir for the daemon's history, but not both")
    if paths or state_dir:
        return Paths(paths) if paths else History(state_dir)
    config = load(given["config"])
    if not (config.paths or config.state_dir):
        raise UsageError("give a PATH, or `paths` in the config; or --state-dir for the daemon's history")
    return History(config.state_dir) if config.state_dir and not config.paths else Paths(config.paths)


def settings(file: Path | None, given: Mapping[str, Any], daemon: bool = False) -> "Config":
    from flowminer.config import load

    config = load(file, {**given, "paths": given.get("paths") or None})
    if not config.paths:
        raise UsageError("give a PATH, or `paths` in the config")
    if daemon and "-" in config.paths:
        raise UsageError("run follows files; for standard input use replay or mine")
    return config
