"""The long-running process: threads, signals, reload and stored state."""
