"""Every method on the field's own protocols: the runs behind docs/explanation/results.md."""
