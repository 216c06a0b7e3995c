"""A package has this file at its root, where functions-framework looks for the entry points.

It holds nothing else, so that `functions/__init__.py` runs before the library is imported.
"""

from functions.gcp.handlers import api, trigger, worker

__all__ = ["api", "trigger", "worker"]
