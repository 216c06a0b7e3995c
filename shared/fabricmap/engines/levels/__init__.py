"""Schedulers that read an ordered list of node labels from an object: Kueue, KAI and Grove."""
