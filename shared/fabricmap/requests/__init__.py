"""Handles Topograph's requests: resolves and stores them, runs their steps, and gives results."""
