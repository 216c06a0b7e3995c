"""Values that a source gives where it means "I do not know"."""

from collections.abc import Iterable

NIL_UUID = "00000000-0000-0000-0000-000000000000"
# AWS's CapacityBlockId can be the text "null", and Oracle labels nodes with "no-imds-data".
_USUAL = ("", "null", "none", "n/a", "unknown", "no-imds-data")


class Placeholders:
    """`value in placeholders` is true of the empty text too, and ignores letter case."""

    def __init__(self, own: Iterable[str] = ()) -> None:
        self._values = {value.strip().casefold() for value in (*_USUAL, *own)}

    def __contains__(self, value: str) -> bool:
        value = value.strip().casefold()
        return value in self._values or value.startswith(NIL_UUID)

    def domain(self, value: str) -> str:
        """The domain, or "". A clique of an unknown cluster, `CLUSTER.CLIQUE`, is none either."""
        cluster = value.partition(".")[0]
        return "" if value in self or (cluster and cluster in self) else value
