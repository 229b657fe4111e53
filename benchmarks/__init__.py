"""Measurements of the commands on real photos. docs/explanation/benchmarks.md has the figures."""
