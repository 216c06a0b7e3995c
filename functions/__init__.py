"""Adapts each cloud's function platform to the library. There is no topology logic here."""

import gc
import os

# Collect garbage less often: a cold start makes many objects and little garbage.
gc.set_threshold(100_000)
# pydantic would read every installed package's entry points, to look for plugins of its own.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
