"""Reads a secret by reference, so that configurations and the store hold only its name."""

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.clouds import CLOUDS
from fabricmap.inputs.text import Text, decode_text, read_text


def platform_of(reference: str) -> str | None:
    """Which cloud keeps the secret; None for a file."""
    return next((cloud.name for cloud in CLOUDS if reference.startswith(cloud.secret_prefix)), None)


def read_secret(reference: str) -> Text:
    """A Secrets Manager ARN, a Secret Manager name, a Vault secret's OCID, or a file."""
    cloud = platform_of(reference)
    if cloud is None:
        return read_text(reference, limit=2**20)
    return decode_text(reference, load_adapter(f"{__name__}.{cloud}", cloud).fetch(reference))
