"""Time for every row, panes, and the sliding window."""
