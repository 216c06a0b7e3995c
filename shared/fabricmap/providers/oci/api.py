"""The `oci` provider."""

from fabricmap.backends.adapters import load_adapter
from fabricmap.graph import Graph
from fabricmap.inputs.text import Text
from fabricmap.providers.base import Provider, Scope
from fabricmap.providers.oci.hosts import parse_hosts
from fabricmap.providers.oci.params import OciCredentials, OciParams


class OciProvider(Provider[OciParams]):
    """Oracle Cloud's list of compute hosts, which needs dedicated capacity."""

    Params = OciParams
    Credentials = OciCredentials

    def discover(self, scope: Scope) -> Graph:
        compute = load_adapter("fabricmap.providers.oci.compute", "oci")
        graph: Graph = compute.discover(self.params, self.credentials, scope, self.context.deadline)
        return graph

    def parse(self, text: Text) -> Graph:
        return parse_hosts(text)
