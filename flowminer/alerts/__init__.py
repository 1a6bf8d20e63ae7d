"""Windows to alerts: frequent patterns, incidents and mutes."""
