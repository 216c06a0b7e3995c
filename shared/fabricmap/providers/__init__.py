"""Sources of topology: one module or package each. None knows an engine."""
