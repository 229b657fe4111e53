"""Measuring accuracy and forgetting without keeping images."""
