"""Surges, slowdowns and drops: what changed against the baseline, and who it is."""
