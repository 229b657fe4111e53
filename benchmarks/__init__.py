"""Measurements of the commands on real photos. docs/benchmarks.md has the figures."""
