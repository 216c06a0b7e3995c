"""Topograph's requests: resolve one, submit it, run the steps for it, and tell its result."""
