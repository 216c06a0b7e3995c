"""Slurm's topology.conf and topology.yaml. `layout` and what it imports are pure."""

from fabricmap.engines.slurm.engine import SlurmEngine

__all__ = ["SlurmEngine"]
