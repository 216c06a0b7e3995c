"""The `oci` provider, with its parameters and credentials."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field, SecretStr

from fabricmap.backends.oci import REGION_PATTERN
from fabricmap.plugin import Credentials, Need, Needs, ProviderParams, Scope, Text, load_adapter
from fabricmap.plugin.listings import ListingProvider, Page, one_or_more
from fabricmap.providers.oci.hosts import COMMAND, ID_PATTERN, read_hosts

LIST_HOSTS = "inspect compute-bare-metal-hosts"
READ_HOSTS = "read compute-bare-metal-hosts"
READ_INSTANCES = "read instances"
LIST_VNICS = "inspect vnic-attachments"
LIST_ADDRESSES = "inspect private-ips"

Region = Annotated[str, Field(pattern=REGION_PATTERN)]
Compartment = Annotated[str, Field(pattern=r"^ocid1\.(compartment|tenancy)\.[a-z0-9.-]{1,200}$")]


class OciParams(ProviderParams):
    regions: list[Region] = Field([], description="Regions to ask; by default the caller's own.")
    compartments: list[Compartment] = Field(
        [], description="OCIDs of the compartments whose instances count; by default all."
    )
    tags: dict[str, Annotated[str | list[str], one_or_more(str)]] = Field(
        {},
        description="Tags that an instance must have. A list means any of its values. A defined "
        "tag is `NAMESPACE.KEY`.",
    )
    addresses: bool = Field(
        True, description="Read private addresses and DNS labels, to match nodes by them."
    )
    racks: bool = Field(
        False, description="Make racks sub-domains. It takes a call for each host with a domain."
    )
    max_rack_lookups: int = Field(
        1000, ge=1, le=10_000, description="With `racks`: fail rather than make more such calls."
    )

    def needs(self) -> Needs:
        yield from super().needs()
        if not self.reads_a_file:
            yield Need.EXTRA, "oci"
            yield Need.OCI, READ_HOSTS if self.racks else LIST_HOSTS
            yield Need.OCI, READ_INSTANCES
            if self.addresses:
                yield from ((Need.OCI, LIST_VNICS), (Need.OCI, LIST_ADDRESSES))


class OciCredentials(Credentials):
    """An API key. Without one: the function's or instance's own principal, or ~/.oci/config."""

    tenancy_id: str = Field(description="OCID of the tenancy.")
    user_id: str = Field(description="OCID of the user.")
    region: Region = Field(description="The region to ask, unless others are named.")
    fingerprint: str = Field(description="Fingerprint of the key.")
    private_key: SecretStr = Field(description="The key, as PEM.")
    passphrase: SecretStr | None = Field(None, description="Its passphrase.")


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
