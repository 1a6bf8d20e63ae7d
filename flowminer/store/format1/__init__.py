"""The step from format 1, which release 0.1 wrote, to format 2. Names with `old` hold its JSON values."""
