"""Methods that train a small adapter on the frozen encoder, in place of a whole network."""
