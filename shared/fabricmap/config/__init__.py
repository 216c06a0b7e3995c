"""The configuration file: its sources, its targets and its settings."""

from fabricmap.config.loading import load_config
from fabricmap.config.model import Config
from fabricmap.config.specs import Source, Target

__all__ = ["Config", "Source", "Target", "load_config"]
