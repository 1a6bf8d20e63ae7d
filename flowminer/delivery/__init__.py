"""Alerts to the feed and to receivers."""
