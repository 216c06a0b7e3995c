"""Which Compute Engine instances to look at."""

from typing import Annotated

from pydantic import Field

from fabricmap.inputs.params import Need, Needs
from fabricmap.providers.base import ProviderParams

REGION = r"[a-z]+(-[a-z]+)+[0-9]+"
ZONE = rf"{REGION}-[a-z0-9]+"
ANY_VALUE = "*"

# Compute Engine's own rules for labels, which also keep them from changing a filter's meaning.
LabelKey = Annotated[str, Field(pattern=r"^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$")]
LabelValue = Annotated[str, Field(pattern=r"^(\*|[\p{Ll}\p{Lo}\p{N}_-]{0,63})$")]


class GcpParams(ProviderParams):
    project_id: str | None = Field(
        None,
        alias="project_id",
        pattern=r"^[a-z0-9][a-z0-9.:-]{0,99}$",
        description="The instances' project; by default that of the credentials.",
    )
    zones: list[Annotated[str, Field(pattern=f"^{ZONE}$")]] = Field(
        [], description="Zones to list. Without these or `regions`: a request's, or else all."
    )
    regions: list[Annotated[str, Field(pattern=f"^{REGION}$")]] = Field(
        [], description="List every zone of these regions too."
    )
    labels: dict[LabelKey, LabelValue] = Field(
        {}, description="Keep only instances that have all these labels; `*` is any value."
    )
    domain_machine_types: list[str] | None = Field(
        None,
        description="Patterns such as `a4x-*`. Only on these machine types is a subblock an "
        "accelerator domain; by default it is on all.",
    )

    def needs(self) -> Needs:
        yield from super().needs()
        if not self.input:
            yield from ((Need.EXTRA, "gcp"), (Need.GCP, "compute.instances.list"))
            if self.regions or not self.zones:
                yield Need.GCP, "compute.zones.list"
