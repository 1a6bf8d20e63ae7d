"""Columns to field=value items: prefixes, buckets, matching and pattern text."""
