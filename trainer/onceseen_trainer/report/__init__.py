"""Results, and the page and table that show them."""
