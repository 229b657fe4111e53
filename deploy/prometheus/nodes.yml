# The edge nodes to watch, as host:port. Prometheus notices a change by itself.
- targets:
    - edge:8000
