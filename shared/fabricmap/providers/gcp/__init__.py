"""Google Compute Engine: subblock, block and cluster, from each instance's physical host."""

from fabricmap.backends.adapters import load_adapter
from fabricmap.errors import BadInput, Transient
from fabricmap.graph import Graph
from fabricmap.inputs.text import Text
from fabricmap.providers.base import Provider, Scope
from fabricmap.providers.gcp.instances import graph_of, saved_records
from fabricmap.providers.gcp.params import GcpParams


class GcpProvider(Provider[GcpParams]):
    """Signs in with Application Default Credentials."""

    Params = GcpParams

    def discover(self, scope: Scope) -> Graph:
        compute = load_adapter(f"{__name__}.compute", "gcp")
        records = compute.list_instances(self.params, scope, self.context.deadline)
        try:
            return graph_of(records, self.params)
        except BadInput as error:
            raise Transient(f"Compute Engine's answer is unusable: {error}") from None

    def parse(self, text: Text) -> Graph:
        records = saved_records(text)
        try:
            graph = graph_of(records, self.params)
        except BadInput as error:
            raise text.fault(str(error)) from None
        if not graph.instances:
            raise text.fault(f"none of its {len(records)} instances is running and in scope")
        return graph
