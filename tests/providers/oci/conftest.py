from tests.standins.oci.fixtures import oci_cloud  # noqa: F401
