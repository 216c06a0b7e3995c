"""Names the sources and targets that HTTP requests create."""

import re

from pydantic import SecretStr

from fabricmap.config.specs import Source, Target, fingerprint
from fabricmap.inputs.params import Params

TEXT_TARGET = "text-"  # starts the name of a request's target that writes nowhere
REQUEST_SOURCE = "request-"


def target_name(target: Target) -> str:
    """Name a request's target after its destination, so that the last request for it wins."""
    if target.destination:
        return f"{target.engine}-{fingerprint(target.destination)[:12]}"
    return TEXT_TARGET + fingerprint(target.source, target.identity)


def is_requested_name(name: str) -> bool:
    """Return whether a name has the form that `target_name` gives to a target that writes."""
    return bool(re.fullmatch(".+-[0-9a-f]{12}", name))


def source_name(source: Source, inline: Params | None = None) -> str:
    """Name a request's source after what it asks for and whose credentials it uses.

    Of inline credentials, only a key id or a user name goes into the name, and never a secret.
    """
    who = inline and {name: str(v) for name, v in inline if not isinstance(v, SecretStr)}
    suffix = "" if inline is None else "-inline"
    return f"{REQUEST_SOURCE}{fingerprint(source.identity, source.run_on, who)[:20]}{suffix}"


def has_inline_credentials(name: str) -> bool:
    return name.startswith(REQUEST_SOURCE) and name.endswith("-inline")
