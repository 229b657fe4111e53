"""The edge node: it follows a model store and answers predictions."""
