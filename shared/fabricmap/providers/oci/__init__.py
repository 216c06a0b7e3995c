"""Oracle Cloud: local block, network block and HPC island; GPU memory fabrics are domains."""

from fabricmap.providers.oci.api import OciProvider
from fabricmap.providers.oci.imds import OciImdsProvider

__all__ = ["OciImdsProvider", "OciProvider"]
