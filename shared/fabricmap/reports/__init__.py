"""Answers operators' questions about history, cables and placement. Reports only read."""
