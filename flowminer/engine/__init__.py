"""The one path from lines to alerts, for `run` and `replay` alike."""

from flowminer.engine.live import Pipeline, Snapshot
from flowminer.engine.warming import warm_up

__all__ = ["Pipeline", "Snapshot", "warm_up"]
