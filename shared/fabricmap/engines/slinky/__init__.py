"""Slurm on Kubernetes: the `slurm` engine's layout, in a ConfigMap and in Node annotations."""

from fabricmap.engines.slinky.engine import SlinkyEngine

__all__ = ["SlinkyEngine"]
