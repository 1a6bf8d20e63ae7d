"""The one path from lines to alerts, for `run` and `replay` alike."""

from flowminer.pipeline.live import Pipeline, Snapshot
from flowminer.pipeline.warming import warm_up

__all__ = ["Pipeline", "Snapshot", "warm_up"]
