"""Fields and their values, flows in columns, filters and pattern text."""
