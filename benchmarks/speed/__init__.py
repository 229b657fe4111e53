"""Time and memory, against a peer or a limit from the same run."""
