"""Frequent sets and rules over weighted transactions of integers."""
