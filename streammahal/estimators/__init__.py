"""The public classes: features by name, keys, saving."""
