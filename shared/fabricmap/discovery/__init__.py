"""The discover step, which asks a source for its graph and stores it."""
