"""Flows to weighted transactions: counting items, and projecting rows onto the frequent ones."""
