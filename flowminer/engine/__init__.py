"""The one path from flows to alerts, for `run` and `replay` alike."""
