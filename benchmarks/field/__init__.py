"""Every method on the field's own protocols: the runs behind docs/results.md, and its tables."""
