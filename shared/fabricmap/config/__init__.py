"""The configuration file and Topograph's request, and what a request asks for."""

from fabricmap.config.loading import load_config
from fabricmap.config.model import Config
from fabricmap.config.specs import Source, Target

__all__ = ["Config", "Source", "Target", "load_config"]
