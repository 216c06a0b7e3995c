"""The clouds that fabricmap runs on, and how a user's text names each one's services."""

import re
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from fabricmap.backends.adapters import load_adapter


class Cloud(NamedTuple):
    name: str  # also names its extra, and its modules in `secrets` and `remote`
    store_scheme: str
    store_module: str
    secret_prefix: str  # how a reference to its secret store begins
    api_domains: tuple[str, ...]  # the domains that the API function's URL can have
    kubernetes: str  # its key in `cluster`, and its module in `kubernetes`

    def load(self, module: str) -> Any:
        """Import one of this cloud's adapters, such as `store.s3`."""
        return load_adapter(f"{__package__}.{module}", self.name)


CLOUDS = (
    Cloud("aws", "s3", "s3", "arn:", (".on.aws",), "eks"),
    Cloud("gcp", "gs", "gcs", "projects/", (".run.app", ".cloudfunctions.net"), "gke"),
    Cloud("oci", "oci", "oci", "ocid1.vaultsecret.", (".oraclecloud.com",), "oke"),
)
CLOUD_NAMES = frozenset(cloud.name for cloud in CLOUDS)  # each is also the name of its provider


def aws_account_of(name: str | None) -> str | None:
    """Return the account id in an ARN, or None if the name is not an ARN."""
    arn = re.match(r"arn:[^:]+:[^:]+:[^:]*:([0-9]{12}):", name or "")
    return arn[1] if arn else None


def _check_role(arn: str) -> str:
    # Wildcards are refused, because the Terraform module copies this text into a policy.
    if not re.fullmatch(r"arn:aws[a-z-]*:iam::[0-9]{12}:role/[A-Za-z0-9_+=,.@/-]{1,576}", arn):
        raise ValueError("should be a role's ARN, such as arn:aws:iam::123456789012:role/NAME")
    return arn


RoleArn = Annotated[str, AfterValidator(_check_role)]
