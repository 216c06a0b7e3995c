"""What gets deployed: adapters from one platform to the library, with no topology logic."""

import gc

# A cold start makes many objects and little garbage; the default would scan them again and again.
gc.set_threshold(100_000)
