"""Turning folders of photos into batches of records."""
