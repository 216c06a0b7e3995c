"""Reads a secret by reference, so that configurations and the store hold only its name."""

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.clouds import CLOUDS
from fabricmap.inputs.text import Text, decode_text, read_text


def platform_of(reference: str) -> str | None:
    """Return the cloud that keeps a secret, or None if the reference is a file."""
    return next((cloud.name for cloud in CLOUDS if reference.startswith(cloud.secret_prefix)), None)


def read_secret(reference: str) -> Text:
    """Read a secret from a file, or from a cloud's secret store.

    The reference is a path, an AWS Secrets Manager ARN, a Google Secret Manager name, or an OCI
    Vault secret's OCID.
    """
    cloud = platform_of(reference)
    if cloud is None:
        return read_text(reference, limit=2**20)
    return decode_text(reference, load_adapter(f"{__name__}.{cloud}", cloud).fetch(reference))
