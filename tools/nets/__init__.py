"""Net and solver definitions: reading, overriding, initialising and generating them."""
