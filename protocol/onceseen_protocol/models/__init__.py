"""Published models: their manifest, their store, and running them."""
