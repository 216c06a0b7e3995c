"""The three kinds of failure. Only the command and the API turn them into codes."""

from collections.abc import Iterable
from difflib import get_close_matches


class FabricmapError(Exception):
    """A failure whose message is fit to show to the user, and holds no secret."""


class BadInput(FabricmapError):
    """A file, request or parameter is wrong. Nothing was changed."""


class Transient(FabricmapError):
    """The same call may succeed later."""


class Permanent(FabricmapError):
    """The call will fail until somebody changes something, such as a permission."""


class Refused(Permanent):
    """A service answered with an HTTP status, or an error code, that no retry will change."""

    def __init__(self, message: str, status: int = 0, code: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    @property
    def denied(self) -> bool:
        """Return whether the status is 403 or 404, since some services hide what they deny."""
        return self.status in (403, 404)


class OutOfTime(Transient):
    """The step's deadline has passed."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Return the message for an unknown name, with the nearest match and some known names."""
    names = sorted(known)
    by_lower = {known_name.lower(): known_name for known_name in names}
    close = get_close_matches(name[:100].lower(), by_lower, n=1)
    hint = f"; did you mean {by_lower[close[0]]!r}?" if close else "."
    if not names:
        return f"unknown {what} {name[:100]!r}: there is none"
    more = f" and {len(names) - 50} more" if len(names) > 50 else ""
    return f"unknown {what} {name[:100]!r}{hint} Known: {', '.join(names[:50])}{more}"
