"""Recognises the values that a source gives when it does not know a switch or a domain."""

from collections.abc import Iterable

NIL_UUID = "00000000-0000-0000-0000-000000000000"
# AWS's CapacityBlockId can be the text "null", and Oracle labels nodes with "no-imds-data".
_USUAL = ("", "null", "none", "n/a", "unknown", "no-imds-data")


class Placeholders:
    """The usual placeholders, together with a site's own.

    `value in placeholders` ignores letter case, and is true of the empty string.
    """

    def __init__(self, own: Iterable[str] = ()) -> None:
        self._values = {value.strip().casefold() for value in (*_USUAL, *own)}

    def __contains__(self, value: str) -> bool:
        value = value.strip().casefold()
        return value in self._values or value.startswith(NIL_UUID)

    def domain(self, value: str) -> str:
        """Return the domain, or "" if it is a placeholder.

        In `CLUSTER.CLIQUE`, a placeholder for the cluster makes the whole value one.
        """
        cluster = value.partition(".")[0]
        return "" if value in self or (cluster and cluster in self) else value
