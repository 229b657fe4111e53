"""Many shops, many models and many machines."""
