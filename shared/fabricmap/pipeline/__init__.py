"""Trigger, discover and publish: the same steps on every platform. All truth is in the store."""
