"""The trainer's public HTTP API."""
