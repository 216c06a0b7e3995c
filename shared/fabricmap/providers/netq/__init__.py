"""NVIDIA NetQ."""

from fabricmap.providers.netq.provider import NetqProvider

__all__ = ["NetqProvider"]
