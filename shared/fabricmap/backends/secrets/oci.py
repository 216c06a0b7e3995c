"""OCI Vault: the current version of a secret, by its OCID."""

from base64 import b64decode

from oci.secrets import SecretsClient

from fabricmap.backends.oci import region_of
from fabricmap.backends.oci.identity import default_identity
from fabricmap.backends.oci.service import Service


def fetch(reference: str) -> bytes:
    region = region_of(reference, "vaultsecret")
    vault = Service(SecretsClient, default_identity(), region=region, seconds=lambda: 30)
    policy = f"read secret-bundles ({reference})"
    bundle = vault.call("get_secret_bundle", reference, policy=policy).data
    return b64decode(bundle["secretBundleContent"].get("content") or "")
