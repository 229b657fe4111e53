"""What a replay can read."""
