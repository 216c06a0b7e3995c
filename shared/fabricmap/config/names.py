"""The names of sources and targets that the configuration does not list."""

import re

from pydantic import SecretStr

from fabricmap.config.specs import Source, Target, fingerprint
from fabricmap.inputs.params import Params

TEXT_TARGET = "text-"  # starts the name of a request's target that writes nowhere
REQUEST_SOURCE = "request-"


def target_name(target: Target) -> str:
    """By destination, so that the last request for one wins."""
    if target.destination:
        return f"{target.engine}-{fingerprint(target.destination)[:12]}"
    return TEXT_TARGET + fingerprint(target.source, target.identity)


def is_requested_name(name: str) -> bool:
    """Whether `target_name` has made it."""
    return bool(re.fullmatch(".+-[0-9a-f]{12}", name))


def source_name(source: Source, inline: Params | None = None) -> str:
    """By what is asked and who asks: a key id or a user name, never a secret."""
    who = inline and {name: str(v) for name, v in inline if not isinstance(v, SecretStr)}
    suffix = "" if inline is None else "-inline"
    return f"{REQUEST_SOURCE}{fingerprint(source.identity, source.run_on, who)[:20]}{suffix}"


def has_inline_credentials(name: str) -> bool:
    return name.startswith(REQUEST_SOURCE) and name.endswith("-inline")
