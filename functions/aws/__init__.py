"""Lambda handlers: `api`, `trigger`, and `worker` for the discover and publish functions."""

import gc

# A cold start makes many objects and little garbage; the default would scan them again and again.
gc.set_threshold(100_000)
