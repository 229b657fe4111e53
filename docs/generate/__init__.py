"""Writes the reference's tables from the code: `python -m docs.generate`."""
