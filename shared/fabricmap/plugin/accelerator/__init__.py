"""Takes accelerator domains from a second source, for any provider's `accelerator` parameter."""

from fabricmap.plugin.accelerator.domains import add_domains

__all__ = ["add_domains"]
