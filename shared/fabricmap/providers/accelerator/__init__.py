"""Accelerator domains from a second source."""
