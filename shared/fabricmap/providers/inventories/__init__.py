"""Cables as a data centre's inventory records them, followed through patch panels."""
