"""The canonical graph and the pure functions over it. No I/O."""

from fabricmap.graph.model import Finding, Graph, Instance

__all__ = ["Finding", "Graph", "Instance"]
