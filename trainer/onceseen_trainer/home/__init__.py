"""A trainer's home: everything that it keeps on disk."""
