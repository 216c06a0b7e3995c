"""Google Compute Engine: subblock, block and cluster, from each instance's physical host."""

from collections.abc import Iterator

from fabricmap.backends.adapters import load_adapter
from fabricmap.errors import BadInput, Transient
from fabricmap.inputs.text import Text
from fabricmap.providers.base import Scope
from fabricmap.providers.gcp.instances import COMMAND, page_of, saved_records
from fabricmap.providers.gcp.params import GcpParams
from fabricmap.providers.listings import ListingProvider, Page


class GcpProvider(ListingProvider[GcpParams]):
    """Signs in with Application Default Credentials."""

    Params = GcpParams
    api = "Compute Engine"
    id_pattern = "[0-9]{1,20}"
    save_with = COMMAND

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        compute = load_adapter(f"{__name__}.compute", "gcp")
        records = compute.list_instances(self.params, scope, self.context.deadline)
        try:
            yield page_of(records, self.params, self.placeholders)
        except BadInput as error:
            raise Transient(f"Compute Engine's answer is unusable: {error}") from None

    def read_pages(self, text: Text) -> Iterator[Page]:
        records, more = saved_records(text)
        try:
            page = page_of(records, self.params, self.placeholders)
        except BadInput as error:
            raise text.fault(str(error)) from None
        if not page.instances:
            raise text.fault(f"none of its {len(records)} instances is running and in scope")
        yield page._replace(more=more)
