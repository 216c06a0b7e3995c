"""Accelerator domains from a second source."""

from fabricmap.plugin.accelerator.domains import add_domains

__all__ = ["add_domains"]
