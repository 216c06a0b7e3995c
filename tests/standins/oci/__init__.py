"""Oracle Cloud on loopback, for the real SDK. It checks signatures and, if given any, policies."""

from tests.standins.oci.cloud import COMPARTMENT, REGION, TENANCY, OciCloud, running_oci
from tests.standins.oci.compute import ocid

__all__ = ["COMPARTMENT", "REGION", "TENANCY", "OciCloud", "ocid", "running_oci"]
