"""Makes legal, distinct and stable Kubernetes names from ids that it would refuse."""

import re
from functools import lru_cache

MAX_LABEL_LENGTH = 63

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
_DNS_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")


def is_label_value(text: str) -> bool:
    return not text or bool(_LABEL_VALUE.fullmatch(text))


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(_LABEL_VALUE.fullmatch(name)) and (not slash or is_object_name(prefix))


def is_object_name(text: str) -> bool:
    return len(text) <= 253 and bool(_DNS_NAME.fullmatch(text))


def fnv1a(text: str) -> int:
    """Return the 64-bit FNV-1a hash, which Topograph also uses to shorten label values."""
    state = 0xCBF29CE484222325
    for byte in text.encode(errors="surrogatepass"):
        state = (state ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return state


@lru_cache(maxsize=4096)
def label_value(id_: str) -> str:
    """Return the id if it is a legal label value, and otherwise a legal value with its hash.

    The result depends on no other id, so it stays the same as the cluster changes.
    """
    if is_label_value(id_):
        return id_
    readable = re.sub(r"[^A-Za-z0-9_.-]+", "-", id_)[:46].strip("_.-")
    if not readable or len(id_.encode(errors="surrogatepass")) > MAX_LABEL_LENGTH:
        return f"x{fnv1a(id_):x}"
    return f"{readable}-{fnv1a(id_):016x}"
