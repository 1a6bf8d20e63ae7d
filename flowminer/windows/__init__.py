"""Panes, clocks and the sliding window."""
