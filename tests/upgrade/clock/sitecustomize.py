"""Shift the clock of any Python that has this folder on its PYTHONPATH by CLOCK_SHIFT seconds."""

import os
import time

_real_time, _shift = time.time, float(os.environ["CLOCK_SHIFT"])
time.time = lambda: _real_time() + _shift
