"""Finds the identity that signs OCI calls.

The SDK has no chain of credentials, so this follows the rules of the OCI CLI.
"""

import configparser
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import oci
from oci.auth import signers

from fabricmap.errors import BadInput, Permanent, Transient, unknown


class Identity(NamedTuple):
    signer: Any
    tenancy: str
    region: str
    config: dict[str, Any]  # the SDK's clients validate this when the signer is an API key


def api_key(config: dict[str, Any], origin: str) -> Identity:
    """Return the identity of an API key.

    `config` has the keys of a profile in ~/.oci/config, and may have `key_content` in place of
    `key_file`.
    """
    try:
        oci.config.validate_config(config)
        signer = oci.signer.Signer.from_config({"key_file": None} | config)
    except oci.exceptions.InvalidConfig as error:
        faults = ", ".join(f"{key} is {fault}" for key, fault in error.errors.items())
        raise BadInput(f"{origin}: {faults}") from None
    except oci.exceptions.MissingPrivateKeyPassphrase:
        raise BadInput(f"{origin}: the private key needs a passphrase") from None
    except (oci.exceptions.InvalidPrivateKey, ValueError, TypeError):
        raise BadInput(
            f"{origin}: the private key is not PEM, or the passphrase is wrong"
        ) from None
    return Identity(signer, config["tenancy"], config["region"], config)


def default_identity() -> Identity:
    """Return the identity that OCI_CLI_AUTH selects.

    Without that variable, use a function's or pod's principal, then a config file, and then the
    instance's principal.
    """
    method = os.environ.get("OCI_CLI_AUTH") or _usual_method()
    if method not in (*_FROM_FILE, *_PRINCIPALS):
        raise BadInput(unknown("OCI_CLI_AUTH", method, [*_FROM_FILE, *_PRINCIPALS]))
    try:
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("OCI_"))
        identity = _profile() if method in _FROM_FILE else _kept(method, settings)
    except (OSError, ValueError, oci.exceptions.ClientError, oci.exceptions.ServiceError) as error:
        passing = getattr(error, "status", 0) == 429 or getattr(error, "status", 0) >= 500
        raise (Transient if passing else Permanent)(
            f"cannot sign in to OCI by {method} ({type(error).__name__}); "
            "give credentials, write ~/.oci/config, or set OCI_CLI_AUTH"
        ) from None
    return identity._replace(region=os.environ.get("OCI_CLI_REGION") or identity.region)


@lru_cache(maxsize=1)
def _kept(method: str, _settings: frozenset[tuple[str, str]]) -> Identity:
    """Return a principal's identity, cached since its signer is slow to make and renews itself."""
    return _PRINCIPALS[method]()


def _config_file() -> Path:
    named = os.environ.get("OCI_CLI_CONFIG_FILE") or os.environ.get("OCI_CONFIG_FILE")
    return Path(named or oci.config.DEFAULT_LOCATION).expanduser()


def _usual_method() -> str:
    if "OCI_RESOURCE_PRINCIPAL_VERSION" in os.environ:
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        has_token = "OCI_RESOURCE_PRINCIPAL_RPST" in os.environ
        return "oke_workload_identity" if in_pod and not has_token else "resource_principal"
    return "api_key" if _config_file().exists() else "instance_principal"


def _profile() -> Identity:
    file, name = _config_file(), os.environ.get("OCI_CLI_PROFILE") or "DEFAULT"
    origin = f"{file}, profile {name}"
    try:
        config = oci.config.from_file(str(file), name)
    except oci.exceptions.InvalidKeyFilePath:
        raise BadInput(f"{origin}: key_file names no file") from None
    except (oci.exceptions.ClientError, configparser.Error, ValueError):
        raise BadInput(f"{origin}: not found, or not an OCI config file in UTF-8") from None
    if "security_token_file" not in config:
        return api_key(config, origin)
    if missing := {"key_file", "tenancy", "region"} - set(config):
        raise BadInput(f"{origin}: {min(missing)} is missing")
    token = Path(config["security_token_file"]).expanduser().read_text().strip()
    key = oci.signer.load_private_key_from_file(config["key_file"], config.get("pass_phrase"))
    return Identity(
        signers.SecurityTokenSigner(token, key), config["tenancy"], config["region"], {}
    )


def _principal(signer: Any) -> Identity:
    return Identity(signer, signer.tenancy_id, signer.region or "", {})


def _instance_principal() -> Identity:
    # The SDK's own retries take minutes to find that this is not an OCI instance.
    once = oci.retry.NoneRetryStrategy()
    return _principal(signers.InstancePrincipalsSecurityTokenSigner(retry_strategy=once))


def _workload_identity() -> Identity:
    signer = signers.get_oke_workload_identity_resource_principal_signer()
    claims = signer.security_token.get_jwt()
    return Identity(signer, claims.get("res_tenant") or claims["tenant"], signer.region or "", {})


_FROM_FILE = ("api_key", "security_token")
_PRINCIPALS: dict[str, Callable[[], Identity]] = {
    "resource_principal": lambda: _principal(signers.get_resource_principals_signer()),
    "instance_principal": _instance_principal,
    "oke_workload_identity": _workload_identity,
}
