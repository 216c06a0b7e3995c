"""The clouds that fabricmap runs on, and how a user's text names each one's services."""

from typing import Any, NamedTuple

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
