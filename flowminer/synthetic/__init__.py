"""Seeded synthetic traffic with known incidents, for the demo, the tests and the benchmarks."""
