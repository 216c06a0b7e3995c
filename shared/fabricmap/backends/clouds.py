"""The clouds that fabricmap runs on, and how a user's text names each one's services."""

import re
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from fabricmap.backends.adapters import load_adapter


class Cloud(NamedTuple):
    name: str  # also of its extra, and of its modules in `secrets` and `remote`
    store_scheme: str
    store_module: str
    secret_prefix: str  # of a reference to its secret store
    api_domains: tuple[str, ...]  # where the API function's URL is
    kubernetes: str  # its key in `cluster`, and its module in `kubernetes`

    def load(self, module: str) -> Any:
        """One of this cloud's adapters, such as `store.s3`."""
        return load_adapter(f"{__package__}.{module}", self.name)


CLOUDS = (
    Cloud("aws", "s3", "s3", "arn:", (".on.aws",), "eks"),
    Cloud("gcp", "gs", "gcs", "projects/", (".run.app", ".cloudfunctions.net"), "gke"),
    Cloud("oci", "oci", "oci", "ocid1.vaultsecret.", (".oraclecloud.com",), "oke"),
)
CLOUD_NAMES = frozenset(cloud.name for cloud in CLOUDS)  # each is also the name of its provider


def aws_account_of(name: str | None) -> str | None:
    """None for a name that is no ARN."""
    arn = re.match(r"arn:[^:]+:[^:]+:[^:]*:([0-9]{12}):", name or "")
    return arn[1] if arn else None


def _check_role(arn: str) -> str:
    # No wildcard, since a module grants the role by this text.
    if not re.fullmatch(r"arn:aws[a-z-]*:iam::[0-9]{12}:role/[A-Za-z0-9_+=,.@/-]{1,576}", arn):
        raise ValueError("should be a role's ARN, such as arn:aws:iam::123456789012:role/NAME")
    return arn


RoleArn = Annotated[str, AfterValidator(_check_role)]
