"""The `oci` provider."""

from collections.abc import Iterable

from fabricmap.backends.adapters import load_adapter
from fabricmap.inputs.text import Text
from fabricmap.providers.base import Scope
from fabricmap.providers.listings import ListingProvider, Page
from fabricmap.providers.oci.hosts import COMMAND, ID_PATTERN, read_hosts
from fabricmap.providers.oci.params import OciCredentials, OciParams


class OciProvider(ListingProvider[OciParams]):
    """Oracle Cloud's list of compute hosts, which needs dedicated capacity."""

    Params = OciParams
    Credentials = OciCredentials
    api = "OCI"
    id_pattern = ID_PATTERN
    save_with = COMMAND

    def fetch_pages(self, scope: Scope) -> Iterable[Page]:
        compute = load_adapter("fabricmap.providers.oci.compute", "oci")
        yield from compute.fetch_pages(self.params, self.credentials, scope, self.context.deadline)

    def read_pages(self, text: Text) -> Iterable[Page]:
        return [read_hosts(text)]
