"""Discovers a GPU cluster's wiring and keeps its scheduler told about it.

Programs that extend fabricmap import from `fabricmap.plugin`.
"""

__all__ = ["__version__"]
__version__ = "0.2.0"
