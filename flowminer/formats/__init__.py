"""Lines to typed columns and counted rejects."""
