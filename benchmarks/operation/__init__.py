"""The whole system under faults, load and people."""
