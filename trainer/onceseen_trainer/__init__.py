"""The trainer: it collects batches, learns them, measures forgetting and publishes models."""
