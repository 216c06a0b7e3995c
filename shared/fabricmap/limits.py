"""Bounds on input, far above real use. Input past one is refused before it is expanded."""

MAX_NODES = 500_000
MAX_LISTED_NODES = 1_000_000  # in all of a target's topologies, each of which is built by itself
MAX_TIERS = 32
MAX_NAME_LENGTH = 255
MAX_INPUT_BYTES = 256 * 2**20
MAX_REQUEST_BYTES = 32 * 2**20
MAX_DOCUMENT_DEPTH = 64
MAX_DOCUMENT_VALUES = 5_000_000
MAX_PENDING_REQUESTS = 100
MAX_CABLES = 2_000_000
