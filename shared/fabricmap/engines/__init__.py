"""Outputs for schedulers: one module or package each. None knows a provider."""
