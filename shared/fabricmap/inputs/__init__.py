"""Reads users' input: text, YAML and JSON, and parameters that pydantic checks."""
