"""Frequent patterns and incidents in network flows."""

__version__ = "0.1.0"
