"""The compiled loops over text. Each serves a measured hot path."""
