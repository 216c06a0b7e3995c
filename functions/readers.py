"""Keeps the readers' API function read-only, on clouds whose IAM cannot tell routes apart."""

import os

REFUSAL = "this function only reads; call the module's `url`, which needs `operator_policy`\n"


def is_refused(method: str, path: str) -> bool:
    """Return whether this is the readers' function, and the call could change something."""
    only_reads = method == "GET" or path == "/v1/lookup"
    return bool(os.environ.get("FABRICMAP_READ_ONLY")) and not only_reads
