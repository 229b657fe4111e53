"""The edge node's HTTP API."""
