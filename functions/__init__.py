"""What gets deployed: adapters from one platform to the library, with no topology logic."""

import gc
import os

# A cold start makes many objects and little garbage; the default would scan them again and again.
gc.set_threshold(100_000)
# pydantic would read every installed package's entry points, to look for plugins of its own.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
