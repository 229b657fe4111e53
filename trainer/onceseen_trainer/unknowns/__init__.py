"""What nodes did not know: gathering it, grouping it, and learning what a person names."""
