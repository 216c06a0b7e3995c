"""The sources of topology, one module or package each. No provider depends on an engine."""
