"""Reads and writes the store's records, and works out which configuration each belongs to."""
